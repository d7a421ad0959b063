"""Counts of tracks and of their neighbours, against plain Python."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqrec_model.data.key_index import KeyIndex
from seqrec_model.data.neighbour_counts import add_neighbours, count_neighbours
from seqrec_model.data.neighbours import COUNT_OF, NEAR, NEAR_LATELY, NEXT, Neighbours
from seqrec_model.data.track_counts import count_listeners
from seqrec_model.data.vocabulary import Vocabulary
from seqrec_model.runtime.arrays import offsets_of
from tests.model.neighbours import as_pairs, assert_close, counted

TRACKS = 12
KEYS = (np.arange(TRACKS) - 6) << 40
"""Their low bits are the same, so they all collide in a hash table."""
SESSIONS = st.lists(
    st.lists(st.tuples(st.integers(0, TRACKS - 1), st.floats(0, 7)), min_size=2, max_size=25),
    min_size=1,
    max_size=6,
)


def neighbours_of(sessions, most=100):
    codes, ages = map(np.array, zip(*(play for plays in sessions for play in plays), strict=True))
    opens = np.array([at == 0 for plays in sessions for at in range(len(plays))])
    plays = {"code": codes, "age_days": ages, "opens": opens, "counted": opens | True}
    return count_neighbours(plays, TRACKS, most)


def added(weeks):
    """`weeks` are newest first, seven days apart."""
    found = list(map(neighbours_of, weeks))
    tracks, counts, plays = (
        np.concatenate([getattr(week, name) for week in found])
        for name in ("tracks", "counts", "plays")
    )
    lengths = np.concatenate([np.diff(week.offsets) for week in found])
    rows = np.flatnonzero(plays[:, 0] > 0)
    given = Neighbours(offsets_of(lengths[rows]), KEYS[tracks], counts, plays[rows])
    return add_neighbours(
        given, KEYS[rows % TRACKS], rows // TRACKS * 7.0, KeyIndex(KEYS), range(TRACKS), 100
    )


@given(st.lists(SESSIONS, min_size=1, max_size=4))
def test_the_neighbours_of_weeks_add_up_to_those_of_all_their_plays(weeks):
    sessions = [
        [(track, age + 7 * back) for track, age in plays]
        for back, week in enumerate(weeks)
        for plays in week
    ]
    assert_close(as_pairs(added(weeks), range(TRACKS)), counted(sessions))


@given(SESSIONS)
def test_the_strongest_are_kept_in_order(sessions):
    every, few = neighbours_of(sessions), neighbours_of(sessions, most=3)
    strength = COUNT_OF[every.counts[:, [NEAR, NEXT, NEAR_LATELY]]] @ [1, 2, 2]
    for track, own in enumerate(np.split(strength, every.offsets[1:-1])):
        assert few.of(track).tolist() == every.of(track)[:3].tolist()
        assert (own[1:] <= 1.12 * own[:-1]).all()


def test_only_a_tracks_newest_plays_count():
    weeks = [[[(0, 0), (follower, 0)]] * 1500 for follower in (1, 2, 3)]
    found = added(weeks)
    pairs = as_pairs(found, range(TRACKS))
    assert {other: counts[NEXT] for (track, other), counts in pairs.items() if track == 0} == {
        1: pytest.approx(1500, rel=0.05),
        2: pytest.approx(500, rel=0.05),
    }
    assert found.plays[0, 0] == 2000


def test_a_neighbour_that_the_catalogue_lacks_is_left_out():
    rows = neighbours_of([[(0, 0), (5, 0), (1, 0)]])
    own = replace(rows, offsets=rows.offsets[:3], tracks=KEYS[rows.tracks], plays=rows.plays[:2])
    found = add_neighbours(own, KEYS[:2], np.zeros(2), KeyIndex(KEYS[:2]), range(2), 100)
    assert as_pairs(found, range(2)).keys() == {(0, 1), (1, 0)}


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2), st.sampled_from([0, 3]))))
def test_listeners_are_counted_once_and_their_plays_up_to_a_limit(plays):
    plays = sorted(plays * 40, key=lambda play: play[0])
    users, codes, feedback = np.array(plays, np.int64).reshape(-1, 3).T
    found = count_listeners({"user": users, "code": codes, "feedback": feedback}, 3)
    liking = Counter((user, code) for user, code, kind in plays if kind == 0)
    for track in range(3):
        assert found["listeners"][track] == len({p[0] for p in plays if p[1] == track})
        assert found["capped"][track] == sum(min(liking[user, track], 100) for user in range(4))


KEY = st.integers(-(2**63), 2**63 - 1)


@given(st.sets(KEY, min_size=1), st.lists(KEY))
def test_both_look_ups_of_keys_agree(known, others):
    vocabulary, keys = Vocabulary(np.array(sorted(known))), np.array([*known, *others])
    assert KeyIndex(vocabulary.keys)(keys).tolist() == vocabulary.index(keys).tolist()
