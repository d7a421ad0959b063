"""What all listeners together have done with each track."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from seqrec_model.data.feedback import is_positive
from seqrec_model.data.folders import stored_as
from seqrec_model.runtime.arrays import Array, grouping, run_starts

DAY_MS = 86_400_000
FADE_DAYS = (3, 21)
TOTALS = (
    *("plays", "positive", "kept", "kept_positive", "capped", "listeners"),
    *(f"faded_{days}" for days in FADE_DAYS),
    *("first", "last"),
)
"""What `count_tracks` returns."""
NEVER = -1e5
"""The day of the last play of a track that has none."""
MOST_PER_LISTENER = 100
"""So that one player left on repeat does not make a track the most popular."""


@dataclass(frozen=True, eq=False)
class Counts:
    plays: Array
    """Zero for a track that was not played in the period."""
    positive: Array
    """Positive plays, with at most MOST_PER_LISTENER of each listener's."""
    features: Array
    """[tracks, 8] For the ranker."""
    popular: Array
    """The known tracks, most positive plays first."""
    artist_offsets: Array
    artist_tracks: Array
    """Each artist's tracks, the most played of late first."""

    FILES: ClassVar = stored_as(
        "plays", "positive", "features", "popular", "artist_offsets", "artist_tracks"
    )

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


def count_tracks(plays: dict[str, Array], tracks: int, end_ms: int) -> dict[str, Array]:
    """Return the totals that `Counts.of` takes, from plays that are sorted by listener.

    `plays` has `user`, `code` (the track, below `tracks`), `start`, `feedback` and `kept`.
    """
    codes, positive = plays["code"].astype(np.intp), is_positive(plays["feedback"])
    age = ((end_ms - plays["start"]).clip(min=0) / DAY_MS).astype(np.float32)
    pairs = np.sort(np.cumsum(run_starts(plays["user"])) << 33 | codes << 1 | positive)
    firsts = np.flatnonzero(run_starts(pairs >> 1))
    heard, liking = pairs[firsts] >> 1 & 0xFFFFFFFF, np.add.reduceat(pairs & 1, firsts)
    sums = {
        "plays": np.bincount(codes, minlength=tracks),
        "positive": np.bincount(codes[positive], minlength=tracks),
        "kept": np.bincount(codes[plays["kept"]], minlength=tracks),
        "kept_positive": np.bincount(codes[plays["kept"] & positive], minlength=tracks),
        "capped": np.bincount(heard, liking.clip(max=MOST_PER_LISTENER), tracks),
        "listeners": np.bincount(heard, minlength=tracks),
    }
    counts = {name: column.astype(np.int32) for name, column in sums.items()}
    for days in FADE_DAYS:
        counts[f"faded_{days}"] = np.bincount(codes, np.exp(-age / days), tracks).astype(np.float32)
    # Days relative to the period's end, so negative.
    counts["first"], counts["last"] = (
        np.zeros(tracks, np.float32),
        np.full(tracks, NEVER, np.float32),
    )
    np.minimum.at(counts["first"], codes, -age)
    np.maximum.at(counts["last"], codes, -age)
    return counts
