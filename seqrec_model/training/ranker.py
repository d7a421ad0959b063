"""Fit the ranker on holdout cases, with a network and counts that have not seen the holdout.

An example keeps a few of its pool's candidates: the target, those that a first rough ranker finds
hardest, and a draw from the rest that is weighted to stand for them all. That makes a fit several
times cheaper, which buys more cases.

Shapes: N examples, R candidates kept of each, F features, S kinds of steering.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw

from seqrec_model.blend.names import FEATURES
from seqrec_model.blend.ranker import Ranker
from seqrec_model.evaluation.cases import Case, Holdout
from seqrec_model.evaluation.scoring import without_profile
from seqrec_model.inference.bundle import Bundle, ProfileLookup
from seqrec_model.inference.ranking import find_candidates, pool_of
from seqrec_model.runtime.arrays import Array
from seqrec_model.runtime.memory import reuse_freed_memory
from seqrec_model.runtime.threads import at_most_threads
from seqrec_model.runtime.workers import in_processes
from seqrec_model.settings import FitSettings
from seqrec_model.training.distributed import device_type
from seqrec_model.training.loss import two_part_loss

MIN_EXAMPLES = 300
ANONYMOUS_SHARE = 0.15
"""Cases fitted without their profile, so that the ranker also serves unknown listeners."""
ROUGH_CASES = 4000
HARDEST, KEPT = 28, 40
EPOCHS, LEAST_STEPS, BATCH, LEARNING_RATE, WEIGHT_DECAY = 4, 200, 128, 0.008, 0.15
MOST_THREADS = 4
CEILING = 0.005
"""About the probability of the twentieth track in a pool."""


class Example(NamedTuple):
    """In half precision, to save memory. The target is the first candidate."""

    features: Array
    """[R, F]"""
    steering: Array
    """[R, S]"""
    log_weights: Array
    """[R] How many candidates each stands for; none, for padding."""
    rivals: Array
    """[1, F]"""
    positive: bool


def fit_ranker(
    model: Bundle,
    holdout: Holdout,
    profiles: ProfileLookup,
    features: Sequence[str],
    settings: FitSettings,
) -> Ranker | None:
    """Return None if there is too little to fit on."""

    def examples(some: Holdout, rough: Ranker | None) -> list[Example]:
        cases = chain(some.cases(model, profiles), some.starts(model, profiles))
        return examples_of(model, cases, features, rough, settings.seed)

    first, rest = holdout.split(ROUGH_CASES, settings.seed)
    found = examples(first, None)
    if len(rest):
        found += examples(rest, _fit(found, features, settings))
    return _fit(found, features, settings)


def examples_of(
    model: Bundle, cases: Iterable[Case], features: Sequence[str], rough: Ranker | None, seed: int
) -> list[Example]:
    """Keep the cases whose pool holds the target: the others say nothing about order."""
    columns = np.array([FEATURES.index(name) for name in features])
    groups = {name.partition(".")[0] for name in features}

    def example(numbered: tuple[int, Case]) -> Example | None:
        number, (query, track, positive, *_) = numbered
        rng = np.random.default_rng([seed, number])
        if not query.is_start and rng.random() < ANONYMOUS_SHARE:
            query = without_profile(query)
        found = find_candidates(model, query, groups)
        if not len(target := np.flatnonzero(found.tracks == track)):
            return None
        pool, hardest = pool_of(model, query, found), HARDEST if rough else 1
        ease = (
            -np.add(*rough.scores(pool.features, pool.steering))
            if rough
            else np.zeros(len(pool.tracks))
        )
        ease[target] = -np.inf
        order = np.argsort(ease)
        rng.shuffle(order[hardest:])
        count, log_weights = min(len(order), KEPT), np.full(KEPT, -np.inf, np.float16)
        log_weights[:count] = 0
        if len(order) > KEPT:
            log_weights[hardest:] = np.log((len(order) - hardest) / (KEPT - hardest))
        kept = np.resize(order, KEPT)
        own, rivals = pool.features[kept][:, columns], pool.features.max(0)[None, columns]
        return Example(_half(own), _half(pool.steering[kept]), log_weights, _half(rivals), positive)

    usable = (case for case in cases if case.target >= 0 and len(case.query.tracks))
    return list(filter(None, in_processes(example, enumerate(usable))))


def _half(values: Array) -> Array:
    return torch.from_numpy(values).half().numpy()  # far faster than NumPy's cast


@at_most_threads(MOST_THREADS)
def _fit(examples: list[Example], features: Sequence[str], settings: FitSettings) -> Ranker | None:
    if sum(example.positive for example in examples) < MIN_EXAMPLES:
        return None
    reuse_freed_memory()
    rng, device = np.random.default_rng(settings.seed), device_type(settings)

    def batch(places: Iterable[int]) -> list[Tensor]:
        parts = zip(*(examples[place] for place in places), strict=True)
        return [torch.from_numpy(np.array(part)).to(device).float() for part in parts]

    some = batch(range(0, len(examples), 1 + len(examples) // 4000))[0].flatten(0, 1)
    ranker = Ranker.untrained(features, some.cpu(), settings.seed).to(device)
    adam = _AdamW([*ranker.parameters()])
    size = BATCH if EPOCHS * len(examples) > 4 * LEAST_STEPS * BATCH else BATCH // 2
    steps = max(EPOCHS * len(examples) // size, LEAST_STEPS)
    passes = [rng.permutation(len(examples)) for _ in range(1 + steps * size // len(examples))]
    for step, places in enumerate(np.concatenate(passes)[: steps * size].reshape(steps, size)):
        own, steering, log_weights, rivals, positive = batch(places)
        logits, shifts = ranker(own, rivals, steering)
        log_probs = (logits + shifts + log_weights).log_softmax(1)[:, 0]
        kinds = torch.stack([positive, 1 - positive])
        loss = (
            two_part_loss(log_probs, kinds, settings.negative_weight, ceiling=CEILING).sum() / size
        )
        adam.step(loss, LEARNING_RATE * min((step + 1) / 20, 1 - step / steps))
    return ranker.cpu()


class _AdamW:
    """torch's own update. Its optimiser classes would take seconds to import the compiler."""

    def __init__(self, weights: list[Tensor]) -> None:
        self.weights, self.steps = weights, [each.new_zeros(()) for each in weights]
        self.means, self.squares = (list(map(torch.zeros_like, weights)) for _ in range(2))

    def step(self, loss: Tensor, rate: float) -> None:
        gradients = [each.contiguous() for each in torch.autograd.grad(loss, self.weights)]
        with torch.no_grad():
            adamw(
                *(self.weights, gradients, self.means, self.squares, [], self.steps),
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=rate,
                weight_decay=WEIGHT_DECAY,
                eps=1e-8,
                maximize=False,
            )
