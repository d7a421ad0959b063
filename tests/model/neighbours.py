"""Neighbours in plain Python, to check the fast code against."""

from collections import defaultdict
from math import exp

import numpy as np

from seqrec_model.data.neighbours import COUNT_OF


def counted(sessions):
    """A session is a list of (track, age in days). Return the six counts of each pair."""
    sums = defaultdict(lambda: np.zeros(6))
    for session in sessions:
        for at, (track, age) in enumerate(session):
            for other_at in range(max(at - 8, 0), min(at + 9, len(session))):
                other, gap, lately = session[other_at][0], other_at - at, exp(-age / 14)
                if other != track or gap == 1:
                    near, ahead = 1 - (abs(gap) - 1) / 12, 2 / gap if gap > 1 else 0
                    counts = gap == 1, gap == -1, ahead, near, (gap == 1) * lately, near * lately
                    sums[track, other] += counts
    return dict(sums)


def as_pairs(neighbours, names):
    owners = np.repeat(np.arange(len(neighbours.plays)), np.diff(neighbours.offsets))
    entries = zip(owners, neighbours.tracks, COUNT_OF[neighbours.counts], strict=True)
    return {(names[track], names[other]): counts for track, other, counts in entries}


def assert_close(found, expected):
    """Each is rounded to a byte twice."""
    assert found.keys() == expected.keys()
    ours, theirs = (np.array([pairs[pair] for pair in found]) for pairs in (found, expected))
    np.testing.assert_allclose(ours, theirs, rtol=0.05, atol=0.01)
