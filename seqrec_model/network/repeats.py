"""The repeat head: the odds that the next track is one of the session's own.

The output layer is poor at naming one exact track of a million, and a listener who has begun to
repeat tracks goes on. So the next track is either drawn by the output layer, at odds of 1, or
copied from an earlier play, at the odds given here. The two are trained as one mixture.

Shapes: B sessions, T plays, N targets.
"""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqrec_model.data.feedback import Feedback
from seqrec_model.network.output import Output
from seqrec_model.runtime.arrays import Array

AGES = 64
"""Plays that the head looks back over."""
OLDEST = 48
"""Older plays share this age's weight, as sessions of 50 plays would never train their own."""
PACE = 5.0
"""The weights are stored smaller by this factor, so that Adam moves them faster."""


class RepeatHead(nn.Module):
    def __init__(self, *, with_feedback: bool) -> None:
        super().__init__()
        self.with_feedback = with_feedback
        self.by_age = nn.Parameter(torch.zeros(OLDEST + 1))
        self.by_play = nn.Parameter(torch.zeros(len(Feedback) + 1))
        self.by_session = nn.Parameter(torch.zeros(4))
        self.by_order = nn.Parameter(torch.zeros(()))

    def forward(self, tracks: Tensor, feedback: Tensor) -> Tensor:
        """Return [B, T, T]: after each play, the odds that each play so far comes next."""
        places = torch.arange(tracks.shape[1], device=tracks.device)
        ages = places[:, None] - places
        same = (tracks[:, :, None] == tracks[:, None, :]).float()
        again = same.tril(-1).amax(2)
        length = (places + 1.0).log().expand_as(again)
        habit = ((again.cumsum(1) + 0.3) / (places + 6.0)).log()
        feedback = feedback * self.with_feedback
        kinds = feedback[..., None] == torch.arange(len(Feedback), device=tracks.device)

        session = torch.stack([torch.ones_like(again), again, habit, length], 2)
        now = session @ (self.by_session * PACE) + habit - length
        then = torch.cat([kinds, again[..., None]], 2) @ (self.by_play * PACE)
        age = F.embedding(ages.clamp(0, OLDEST), self.by_age[:, None] * PACE)[..., 0]
        followed_this_track = F.pad(same[:, :, :-1], (1, 0))
        logits = now[:, :, None] + then[:, None, :] + age
        logits = torch.addcmul(logits, followed_this_track, self.by_order * PACE)
        return logits.exp() * ((ages >= 0) & (ages < AGES))


def mixture(
    drawn: Tensor, odds: Tensor, tracks: Tensor, following: Tensor, places: Tensor
) -> Tensor:
    """Turn the output layer's log probabilities of the targets, `drawn` [N], into the network's.

    `following` [B, T] is the track after each play, and `places` are the targets' places in it.
    """
    is_target = following[:, :, None] == tracks[:, None, :]
    right, total = (
        part.sum(2).flatten().index_select(0, places) for part in (odds * is_target, odds)
    )
    copied = torch.where(right > 0, right.clamp(min=1e-30).log(), -1e30)
    return torch.logaddexp(drawn, copied) - total.log1p()


@dataclass(frozen=True, eq=False)
class NextTrack:
    """The network's probabilities after one session."""

    output: Output
    hidden: Array
    played: Array
    """The tracks that may be copied, sorted."""
    odds: Array

    @classmethod
    @torch.inference_mode()
    def of(
        cls, output: Output, head: RepeatHead | None, hidden: Array, tracks: Array, feedback: Array
    ) -> "NextTrack":
        played, places = np.unique(tracks[-AGES:], return_inverse=True)
        if head is None or not len(played):
            return cls(output, hidden, played, np.zeros(len(played)))
        odds = head(torch.from_numpy(places)[None], torch.tensor(feedback[-AGES:])[None])
        return cls(output, hidden, played, np.bincount(places, odds[0, -1].numpy()))

    def log_probs(self, tracks: Array) -> Array:
        return self._mixed(tracks, self.output.log_probs(self.hidden, tracks))

    def top(self, k: int) -> tuple[Array, Array]:
        """Exact: a track outside the output layer's best k can rise only by being copied."""
        tracks, drawn = self.output.top(self.hidden, k)
        others = self.played[~np.isin(self.played, tracks)].astype(tracks.dtype)
        tracks = np.append(tracks, others)
        mixed = self._mixed(tracks, np.append(drawn, self.output.log_probs(self.hidden, others)))
        best = np.argsort(-mixed, kind="stable")[:k]
        return tracks[best], mixed[best]

    def _mixed(self, tracks: Array, drawn: Array) -> Array:
        if not len(self.played):
            return drawn
        places = np.searchsorted(self.played, tracks).clip(max=len(self.played) - 1)
        with np.errstate(divide="ignore"):
            copied = np.log(self.odds[places] * (self.played[places] == tracks))
        mixed: Array = np.logaddexp(drawn, copied) - np.log1p(self.odds.sum())
        return mixed
