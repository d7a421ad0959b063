"""What all listeners together have done with each track."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from seqrec_model.arrays import Array, grouping

FADE_DAYS = (3, 21)
MOST_PER_LISTENER = 100
"""So that one player left on repeat does not make a track the most popular."""


@dataclass(frozen=True, eq=False)
class Counts:
    plays: Array
    """Zero for a track that was not played in the period, which is then unknown."""
    positive: Array
    """Positive plays, with at most MOST_PER_LISTENER of each listener's."""
    features: Array
    """[tracks, 8] For the ranker."""
    popular: Array
    """The known tracks, most positive plays first."""
    artist_offsets: Array
    artist_tracks: Array
    """Each artist's tracks, the most played of late first."""

    @classmethod
    def of(cls, totals: dict[str, Array], artists: Array) -> Self:
        plays, positive = totals["plays"].copy(), totals["capped"].copy()
        faded = [totals[f"faded_{days}"] for days in FADE_DAYS]
        features = np.column_stack(
            [
                np.log1p(plays),
                np.log1p(totals["listeners"]),
                np.log((totals["positive"] + 1) / (plays + 2)),
                *(np.log(count + 0.01) for count in faded),
                np.log1p(faded[1]),
                np.log1p(-totals["first"]),
                np.log1p(-totals["last"]),
            ]
        ).astype(np.float32)
        popular = np.argsort(-positive, kind="stable")
        lately = np.argsort(-(faded[1] + 0.02 * plays), kind="stable")
        lately = lately[(artists[lately] >= 0) & (plays[lately] > 0)]
        codes, order = grouping(artists[lately])
        offsets = np.searchsorted(codes, np.arange(artists.max() + 2))
        known = popular[plays[popular] > 0].astype(np.int32)
        return cls(plays, positive, features, known, offsets, lately[order].astype(np.int32))
