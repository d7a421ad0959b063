"""Count plays into the totals that `Counts.of` takes."""

import numpy as np

from seqrec_model.data.counts import BY_LISTENER, FADE_DAYS, NEVER, TOTALS
from seqrec_model.data.feedback import is_positive
from seqrec_model.runtime.arrays import Array, compiled

BY_PLAY = tuple(name for name in TOTALS if name not in BY_LISTENER)
"""What `count_plays` returns."""
COMBINED = {"first": "min", "last": "max"}
"""How the totals of different plays combine, where not by adding."""
MOST_PER_LISTENER = 100
"""So that one player left on repeat does not make a track the most popular."""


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
