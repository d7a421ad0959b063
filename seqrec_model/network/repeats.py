"""The repeat head: the odds that the next track is one of the session's own.

The output layer is poor at naming one exact track of a million, and a listener who has begun to
repeat tracks goes on. So the next track is either drawn by the output layer, at odds of 1, or
copied from an earlier play, at the odds given here. The two are trained as one mixture.

Shapes: B sessions, T plays.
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

    def forward(self, tracks: Tensor, feedback: Tensor) -> tuple[Tensor, Tensor]:
        """Return the odds, after each play, that each play so far comes next.

        They are the product of the two results, [B, T] and [B, T, T], kept apart to save work.
        """
        places = torch.arange(tracks.shape[1], device=tracks.device)
        ages = places[:, None] - places
        same = tracks[:, :, None] == tracks[:, None, :]
        again = (same & (ages > 0)).any(2).float()
        length = (places + 1.0).log().expand_as(again)
        habit = ((again.cumsum(1) + 0.3) / (places + 6.0)).log()
        session = torch.stack([torch.ones_like(again), again, habit, length], 2)
        now = (session * (self.by_session * PACE)).sum(2) + habit - length

        kinds = _one_hot(feedback * self.with_feedback, len(Feedback))
        then = (torch.cat([kinds, again[..., None]], 2) * (self.by_play * PACE)).sum(2).exp()
        age = (_one_hot(ages.clamp(0, OLDEST), OLDEST + 1) * (self.by_age * PACE)).sum(2).exp()
        followed_this_track = F.pad(same[:, :, :-1], (1, 0))
        order = torch.where(followed_this_track, (self.by_order * PACE).exp(), 1.0)
        return now.exp(), then[:, None, :] * (age * ((ages >= 0) & (ages < AGES))) * order

    def mix(self, drawn: Tensor, tracks: Tensor, feedback: Tensor, targets: Tensor) -> Tensor:
        """Turn the output layer's log probabilities [B, T] of the targets into the network's."""
        scale, odds = self(tracks, feedback)
        is_target = targets[:, :, None] == tracks[:, None, :]
        right, total = (part.sum(2) * scale for part in (odds * is_target, odds))
        copied = torch.where(right > 0, right.clamp(min=1e-30).log(), -1e30)
        mixed: Tensor = torch.logaddexp(drawn, copied) - total.log1p()
        return mixed


def _one_hot(values: Tensor, count: int) -> Tensor:
    """Looking weights up instead would make the host wait for a GPU, on the way back."""
    return values[..., None] == torch.arange(count, device=values.device)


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
        scale, odds = head(torch.from_numpy(places)[None], torch.tensor(feedback[-AGES:])[None])
        return cls(
            output, hidden, played, np.bincount(places, (scale[0, -1] * odds[0, -1]).numpy())
        )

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
