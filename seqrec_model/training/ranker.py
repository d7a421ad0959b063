"""Fit the ranker on holdout cases, with a network and counts that have not seen the holdout."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seqrec_model.blend.evidence import NO_HISTORY
from seqrec_model.blend.ranker import Ranker
from seqrec_model.evaluation.cases import Case
from seqrec_model.inference.bundle import Bundle
from seqrec_model.runtime.arrays import Array
from seqrec_model.runtime.memory import reuse_freed_memory
from seqrec_model.runtime.threads import at_most_threads
from seqrec_model.runtime.workers import in_processes
from seqrec_model.training.loss import two_part_loss

MIN_EXAMPLES = 300
ANONYMOUS_SHARE = 0.15
"""Cases fitted without their profile, so that the ranker also serves unknown listeners."""
EPOCHS, BATCH, LEARNING_RATE, WEIGHT_DECAY = 4, 64, 0.008, 0.3
MOST_THREADS = 8


@dataclass(frozen=True)
class Example:
    features: Array
    """[candidates, FEATURES], in half precision to save memory."""
    target: int
    positive: bool


def examples_of(model: Bundle, cases: Iterable[Case], seed: int) -> list[Example]:
    """Keep the cases whose pool holds the target: the others say nothing about order."""
    rng = np.random.default_rng(seed)

    def sometimes_anonymous(case: Case) -> Case:
        anonymous = rng.random() < ANONYMOUS_SHARE
        return case._replace(query=case.query._replace(history=NO_HISTORY)) if anonymous else case

    def example(case: Case) -> Example | None:
        pool = model.pool(case.query)
        if not len(places := np.flatnonzero(pool.tracks == case.target)):
            return None
        features = torch.from_numpy(pool.features).half().numpy()  # far faster than NumPy's cast
        return Example(features, int(places[0]), bool(case.positive))

    usable = (case for case in cases if case.target >= 0 and len(case.query.tracks))
    return list(filter(None, in_processes(example, map(sometimes_anonymous, usable))))


@at_most_threads(MOST_THREADS)
def fit_ranker(examples: list[Example], negative_weight: float, seed: int) -> Ranker | None:
    """Return None if there is too little to fit on."""
    if sum(example.positive for example in examples) < MIN_EXAMPLES:
        return None
    reuse_freed_memory()
    rng = np.random.default_rng(seed)
    some = examples[:: 1 + len(examples) // 2000]
    ranker = Ranker.untrained(_features(some), seed)
    optimizer = torch.optim.AdamW(
        ranker.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True
    )
    steps = max(EPOCHS * len(examples) // BATCH, 200)
    order = np.concatenate(
        [rng.permutation(len(examples)) for _ in range(1 + steps * BATCH // len(examples))]
    )
    for step in range(steps):
        batch = [examples[place] for place in order[step * BATCH : (step + 1) * BATCH]]
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min((step + 1) / 20, 1 - step / steps)
        sizes = torch.tensor([len(example.features) for example in batch])
        logits = ranker(_features(batch), sizes)
        real = torch.arange(int(sizes.max())) < sizes[:, None]
        padded = torch.full(real.shape, -torch.inf).masked_scatter(real, logits)
        targets = torch.tensor([example.target for example in batch])
        positive = torch.tensor([example.positive for example in batch])
        log_probs = -F.cross_entropy(padded, targets, reduction="none")
        losses = two_part_loss(log_probs, torch.stack([positive, ~positive]), negative_weight)
        optimizer.zero_grad()
        (losses.sum() / BATCH).backward()
        optimizer.step()
    return ranker


def _features(examples: list[Example]) -> Tensor:
    return torch.from_numpy(np.concatenate([example.features for example in examples])).float()
