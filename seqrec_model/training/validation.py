"""The figures that training reports after each epoch. Early stopping watches the loss.

On real logs that is lowest after an epoch or two. Rankings go on improving for several more, but
only as the network memorises pairs of tracks, which counts already hold.
"""

import copy

import numpy as np

from seqrec_model.data.feedback import is_positive
from seqrec_model.evaluation.metrics import K, per_case, rank_of
from seqrec_model.network.network import Network
from seqrec_model.training.distributed import CPU
from seqrec_model.training.stream import Source

PLAYS, CASES = 40_000, 3000


def validate(network: Network, holdout: Source) -> dict[str, float]:
    """Score a fixed sample of the holdout's positive plays of known tracks, if there are any."""
    rng = np.random.default_rng(0)
    sessions = next(holdout.subsample(PLAYS, rng).buffers(network.vocabulary, rng), None)
    if sessions is None:
        return {}
    is_case = is_positive(sessions.feedback)
    is_case[sessions.offsets[:-1]] = False
    cases = rng.permutation(np.flatnonzero(is_case))[:CASES]
    if not len(cases):
        return {}
    if network.embedding.weight.is_cuda:  # the search runs on the CPU
        network = _copy_on_cpu(network)
    states, ranks, loss = network.hidden_states(sessions), [], 0.0
    starts = np.repeat(sessions.offsets[:-1], sessions.lengths)
    for play in cases:
        before, target = slice(starts[play], play), sessions.tracks[play : play + 1]
        coming = network.next_track(
            states[play - 1], sessions.tracks[before], sessions.feedback[before]
        )
        ranks.append(rank_of(target[0], coming.top(K)[0]))
        loss -= coming.log_probs(target)[0] / len(cases)
    means = {f"holdout_{name}": float(v.mean()) for name, v in per_case(np.array(ranks)).items()}
    return {"holdout_loss": float(loss)} | means


def _copy_on_cpu(network: Network) -> Network:
    tables = {id(table): copy.copy(table) for table in network.tables.values()}
    shared = {id(part): part for part in (network.tree, network.vocabulary, network.popularity)}
    twin = copy.deepcopy(network, tables | shared)
    twin.move(CPU)
    return twin
