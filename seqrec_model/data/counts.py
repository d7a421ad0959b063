"""What all listeners together have done with each track."""

from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from seqrec_model.data.catalogue import Catalogue
from seqrec_model.data.feedback import is_positive
from seqrec_model.data.folders import stored_as
from seqrec_model.runtime.arrays import Array, compiled, grouping

DAY_MS = 86_400_000
FADE_DAYS = (3, 21)
BY_LISTENER = ("capped", "listeners")
"""What `count_listeners` returns. Unlike the other totals, these do not add up over time."""
TOTALS = (
    *("plays", "positive", "kept", "kept_positive", *BY_LISTENER),
    *(f"faded_{days}" for days in FADE_DAYS),
    *("first", "last"),
)
BY_PLAY = tuple(name for name in TOTALS if name not in BY_LISTENER)
"""What `count_plays` returns."""
COMBINED = {"first": "min", "last": "max"}
"""How the totals of different plays combine, where not by adding."""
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
    """[tracks, 10] For the ranker. Format 1 has the first 8."""
    popular: Array
    """The played tracks, most positive plays first."""
    artist_offsets: Array
    artist_tracks: Array
    """Each artist's played tracks, the most played of late first."""
    unplayed_offsets: Array = field(default_factory=lambda: np.zeros(1, np.int64))
    unplayed_tracks: Array = field(default_factory=lambda: np.empty(0, np.int32))
    """Each artist's available tracks that nobody has played, albums' first tracks first."""

    FILES: ClassVar = stored_as(
        *("plays", "positive", "features", "popular", "artist_offsets", "artist_tracks"),
        *("unplayed_offsets", "unplayed_tracks"),
    )

    @classmethod
    def of(cls, totals: dict[str, Array], catalogue: Catalogue) -> Self:
        plays, positive, artists = (
            totals["plays"].copy(),
            totals["capped"].copy(),
            catalogue.artists,
        )
        faded = [totals[f"faded_{days}"] for days in FADE_DAYS]
        lately = np.argsort(-(faded[1] + 0.02 * plays), kind="stable")
        offsets, by_artist = _by_artist(lately[plays[lately] > 0], artists)
        sizes = np.append(np.diff(offsets), 0)[artists]
        places = sizes.copy()  # an unplayed track comes after all the others
        places[by_artist] = np.arange(len(by_artist)) - offsets[artists[by_artist]]
        features = np.column_stack(
            [
                np.log1p(plays),
                np.log1p(totals["listeners"]),
                np.log((totals["positive"] + 1) / (plays + 2)),
                *(np.log(count + 0.01) for count in faded),
                np.log1p(faded[1]),
                np.log1p(-totals["first"]),
                np.log1p(-totals["last"]) * (plays > 0),
                np.log1p(sizes),
                np.log1p(places),
            ]
        ).astype(np.float32)
        popular = np.argsort(-positive, kind="stable")
        played = popular[plays[popular] > 0].astype(np.int32)
        unplayed = np.flatnonzero((plays == 0) & catalogue.available)
        unplayed = unplayed[np.argsort(catalogue.album_places()[unplayed], kind="stable")]
        return cls(
            plays, positive, features, played, offsets, by_artist, *_by_artist(unplayed, artists)
        )

    def of_artist(self, artist: int) -> Array:
        return _span(self.artist_tracks, self.artist_offsets, artist)

    def unplayed_of(self, artist: int) -> Array:
        return _span(self.unplayed_tracks, self.unplayed_offsets, artist)


def _by_artist(tracks: Array, artists: Array) -> tuple[Array, Array]:
    """Group the tracks that have an artist, keeping their order. Return offsets and tracks."""
    tracks = tracks[artists[tracks] >= 0]
    codes, order = grouping(artists[tracks])
    return np.searchsorted(codes, np.arange(artists.max() + 2)), tracks[order].astype(np.int32)


def _span(tracks: Array, offsets: Array, artist: int) -> Array:
    return (
        tracks[offsets[artist] : offsets[artist + 1]]
        if 0 <= artist < len(offsets) - 1
        else tracks[:0]
    )


def count_plays(plays: dict[str, Array], tracks: int) -> dict[str, Array]:
    """`plays` has `code` (the track, below `tracks`), `age_days`, `feedback` and `kept`."""
    codes, positive = plays["code"].astype(np.intp), is_positive(plays["feedback"])
    age = plays["age_days"].astype(np.float32)
    sums = {
        "plays": np.bincount(codes, minlength=tracks),
        "positive": np.bincount(codes[positive], minlength=tracks),
        "kept": np.bincount(codes[plays["kept"]], minlength=tracks),
        "kept_positive": np.bincount(codes[plays["kept"] & positive], minlength=tracks),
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


def aged(totals: dict[str, Array], days: Array) -> dict[str, Array]:
    """Return what `count_plays` would give for played tracks, this much later."""
    faded = {f"faded_{n}": totals[f"faded_{n}"] * np.exp(-days / n) for n in FADE_DAYS}
    return totals | faded | {name: totals[name] - days for name in COMBINED}


def count_listeners(plays: dict[str, Array], tracks: int) -> dict[str, Array]:
    """`plays` has `user`, by which it is sorted, `code` and `feedback`."""
    found = _count_listeners(plays["user"], plays["code"], is_positive(plays["feedback"]), tracks)
    return {name: found[:, column] for column, name in enumerate(BY_LISTENER)}


@compiled
def _count_listeners(users: Array, codes: Array, positive: Array, tracks: int) -> Array:
    found, listener = np.zeros((tracks, 4), np.int32), 0
    capped, listeners, latest, theirs = 0, 1, 2, 3
    for play, code in enumerate(codes):
        listener += play == 0 or users[play] != users[play - 1]
        if found[code, latest] != listener:
            found[code, latest], found[code, theirs] = listener, 0
            found[code, listeners] += 1
        found[code, theirs] += positive[play]
        found[code, capped] += positive[play] and found[code, theirs] <= MOST_PER_LISTENER
    return found
