"""Count the tracks played around each track, and add up such counts of several stretches of time.

Both keep only each track's strongest neighbours.
"""

import numpy as np

from seqrec_model.data.key_index import KeyIndex
from seqrec_model.data.neighbours import (
    AHEAD,
    COUNT_OF,
    KINDS,
    LATELY_DAYS,
    NEAR,
    NEAR_LATELY,
    NEXT,
    NEXT_LATELY,
    PREVIOUS,
    SPAN,
    STEPS,
    Neighbours,
)
from seqrec_model.data.vocabulary import UNKNOWN
from seqrec_model.runtime.arrays import Array, compiled, grouping, offsets_of

MOST_PLAYS = 2000
"""How many of a track's newest plays its neighbours are counted from."""
_COUNTS = ((np.arange(0x7000, dtype=np.int32) << 16) + 0x8000).view(np.float32)
_BYTE_OF = np.rint(STEPS * np.log1p(8 * _COUNTS)).clip(max=255).astype(np.uint8)
"""Undoes COUNT_OF, by a count's upper 16 bits: a logarithm would take most of the time."""
_WEAKEST = int(np.float32(0.25).view(np.int32)) >> 19
"""A float's bits from the 19th up number its steps of about 4%, by which neighbours are sorted."""


def count_neighbours(
    plays: dict[str, Array], tracks: int, most: int, most_plays: int = MOST_PLAYS
) -> Neighbours:
    """`plays` are whole sessions: `code` (the track, below `tracks`), `opens` and `age_days`.

    Only those marked `counted` are looked around.
    """
    rows, codes = np.flatnonzero(plays["counted"]), plays["code"].astype(np.int32)
    rows = rows[grouping((plays["age_days"][rows] * 1440).astype(np.int64))[1]]  # newest first
    owners, order = grouping(codes[rows])
    offsets = np.searchsorted(owners, np.arange(tracks + 1))
    counted = np.diff(offsets).clip(max=most_plays)
    lately = np.exp(-plays["age_days"] / LATELY_DAYS).astype(np.float32)
    room = int((counted * 2 * SPAN).clip(max=most).sum())
    lengths, *rest = _count(
        offsets, counted, rows[order], codes, plays["opens"], lately, most, room
    )
    return Neighbours(offsets_of(lengths), *rest)


def add_neighbours(
    rows: Neighbours, keys: Array, age_days: Array, index: KeyIndex, wanted: range, most: int
) -> Neighbours:
    """Return the sums for a range of the catalogue. Rows name tracks by key, and are of those only.

    Give the newest rows first, since only MOST_PLAYS plays count.
    """
    owners, order = grouping(index(keys) - wanted.start)
    offsets = np.searchsorted(owners, np.arange(len(wanted) + 1))
    entries = np.diff(offsets_of(np.diff(rows.offsets)[order])[offsets])
    lately = np.exp(-age_days / LATELY_DAYS).astype(np.float32)
    given = rows.offsets, rows.tracks, rows.counts, rows.plays
    lengths, found, counts, plays = _add(offsets, order, entries, *given, lately, most)
    offsets, tracks = offsets_of(lengths), index(found)
    if not (known := tracks != UNKNOWN).all():
        offsets, tracks, counts = offsets_of(known)[offsets], tracks[known], counts[known]
    return Neighbours(offsets, tracks, counts, plays)


@compiled
def _count(
    offsets: Array,
    counted: Array,
    rows: Array,
    codes: Array,
    opens: Array,
    lately: Array,
    most: int,
    room: int,
) -> tuple[Array, Array, Array, Array]:
    owners, filled = len(counted), 0
    lengths, plays = np.zeros(owners, np.int64), np.zeros((owners, 2), np.float32)
    tracks, counts = np.empty(room, np.int32), np.empty((room, KINDS), np.uint8)
    slot_of, seen = np.full(owners, -1, np.int32), np.empty(owners, np.int32)
    sums = np.zeros((owners, KINDS), np.float32)
    for owner in range(owners):
        found = 0
        for play in rows[offsets[owner] : offsets[owner] + counted[owner]]:
            plays[owner, 0] += 1
            plays[owner, 1] += lately[play]
            first, last = play, play
            while first > play - SPAN and not opens[first]:
                first -= 1
            while last < min(play + SPAN, len(codes) - 1) and not opens[last + 1]:
                last += 1
            for other in range(first, last + 1):
                track, distance = codes[other], other - play
                if track == owner and distance != 1:
                    continue
                if slot_of[track] < 0:
                    slot_of[track], seen[found] = found, track
                    found += 1
                slot, closeness = slot_of[track], 1 - (abs(distance) - 1) / (1.5 * SPAN)
                sums[slot, NEAR] += closeness
                sums[slot, NEAR_LATELY] += closeness * lately[play]
                if distance == 1:
                    sums[slot, NEXT] += 1
                    sums[slot, NEXT_LATELY] += lately[play]
                elif distance > 1:
                    sums[slot, AHEAD] += 2 / distance
                elif distance == -1:
                    sums[slot, PREVIOUS] += 1
        for track in seen[:found]:
            slot_of[track] = -1
        lengths[owner] = _keep(seen[:found], sums, most, tracks[filled:], counts[filled:])
        filled += lengths[owner]
    return lengths, tracks[:filled], counts[:filled], plays


@compiled
def _add(
    offsets: Array,
    rows: Array,
    entries: Array,
    starts: Array,
    given: Array,
    given_counts: Array,
    given_plays: Array,
    lately: Array,
    most: int,
) -> tuple[Array, Array, Array, Array]:
    owners, filled, room = len(entries), 0, np.minimum(entries, most).sum()
    lengths, plays = np.zeros(owners, np.int64), np.zeros((owners, 2), np.float32)
    tracks, counts = np.empty(room, np.int64), np.empty((room, KINDS), np.uint8)
    widest = entries.max() if owners else 0
    seen, sums = np.empty(widest, np.int64), np.zeros((widest, KINDS), np.float32)
    slot_of = np.full(16 * widest + 1, -1, np.int32)  # a hash table, as keys are hashes
    for owner in range(owners):
        found, size = 0, 1
        while size < 8 * entries[owner]:
            size *= 2
        for row in rows[offsets[owner] : offsets[owner + 1]]:
            share = np.float32(min(1, (MOST_PLAYS - plays[owner, 0]) / given_plays[row, 0]))
            faded = share * lately[row]
            plays[owner, 0] += share * given_plays[row, 0]
            plays[owner, 1] += faded * given_plays[row, 1]
            for entry in range(starts[row], starts[row + 1]):
                key = given[entry]
                place = key & (size - 1)
                while slot_of[place] >= 0 and seen[slot_of[place]] != key:
                    place = (place + 1) & (size - 1)
                if slot_of[place] < 0:
                    slot_of[place], seen[found] = found, key
                    found += 1
                slot = slot_of[place]
                for kind in range(KINDS):
                    weight = share if kind < NEXT_LATELY else faded
                    sums[slot, kind] += weight * COUNT_OF[given_counts[entry, kind]]
            if plays[owner, 0] > MOST_PLAYS - 0.5:
                break
        slot_of[:size] = -1
        lengths[owner] = _keep(seen[:found], sums, most, tracks[filled:], counts[filled:])
        filled += lengths[owner]
    return lengths, tracks[:filled], counts[:filled], plays


@compiled
def _keep(seen: Array, sums: Array, most: int, tracks: Array, counts: Array) -> int:
    """Write the strongest of one track's sums, in order, and clear them. Return how many."""
    found = len(seen)
    strength = np.empty(found, np.float32)
    for slot in range(found):
        strength[slot] = sums[slot, NEAR] + 2 * (sums[slot, NEXT] + sums[slot, NEAR_LATELY])
    steps, places, bits = strength.view(np.int32), np.zeros(257, np.int32), sums.view(np.int32)
    for slot in range(found):
        steps[slot] = 255 - min(max((steps[slot] >> 19) - _WEAKEST, 0), 255)
        places[steps[slot] + 1] += 1
    for step in range(256):
        places[step + 1] += places[step]
    for slot in range(found):
        place = places[steps[slot]]
        places[steps[slot]] += 1
        if place < most:
            tracks[place] = seen[slot]
            for kind in range(KINDS):
                counts[place, kind] = _BYTE_OF[bits[slot, kind] >> 16]
    sums[:found] = 0
    return min(found, most)
