"""The figure that early stopping watches."""

import numpy as np
import torch

from seqrec_model.network import Network
from seqrec_model.settings import FitSettings
from seqrec_model.training.step import prepare
from seqrec_model.training.stream import Source
from seqrec_model.training.team import Team

PLAYS = 50_000


@torch.no_grad()
def holdout_loss(network: Network, holdout: Source, device: torch.device) -> float | None:
    """Return the mean -log P of a fixed sample of positive plays of known tracks, if any."""
    rng, team = np.random.default_rng(0), Team(device)
    total = count = 0.0
    for sessions in holdout.sample(PLAYS, rng).batches(network.vocabulary, 4096, rng):
        batch = prepare(network, sessions, FitSettings(), team, rng)
        states, _ = network.encoder(network.embedding.weight[batch.tracks], batch.feedback)
        log_probs, _ = network.output.score(states.flatten(0, 1)[batch.places], batch.plan)
        total -= float(log_probs @ batch.kinds[0])
        count += float(batch.kinds[0].sum())
    return total / count if count else None
