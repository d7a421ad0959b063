"""What all listeners together have done with each track. `track_counts` makes the totals."""

from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from seqrec_model.data.catalogue import Catalogue
from seqrec_model.data.folders import stored_as
from seqrec_model.runtime.arrays import Array, grouping

DAY_MS = 86_400_000
FADE_DAYS = (3, 21)
BY_LISTENER = ("capped", "listeners")
"""Unlike the other totals, these do not add up over time."""
TOTALS = (
    *("plays", "positive", "kept", "kept_positive", *BY_LISTENER),
    *(f"faded_{days}" for days in FADE_DAYS),
    *("first", "last"),
)
NEVER = -1e5
"""The day of the last play of a track that has none."""


@dataclass(frozen=True, eq=False)
class Counts:
    plays: Array
    """Zero for a track that was not played in the period."""
    positive: Array
    """Positive plays, with a limit on each listener's."""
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
