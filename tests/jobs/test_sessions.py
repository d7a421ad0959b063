from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqrec_jobs.config.settings import FilterSettings
from seqrec_jobs.storage.columns import take
from seqrec_jobs.storage.facts import Sample
from seqrec_jobs.transforms import sessions
from seqrec_jobs.transforms.split import in_sample
from seqrec_model.data.counts import DAY_MS
from seqrec_model.data.feedback import Flag
from tests.jobs.reference import Play, fate, sessions_of

GAP, HOUR = 1_800_000, 3_600_000
TYPES = {"user": np.int64, "track": np.int64, "start": np.int64, "ms": np.int32, "flags": np.uint8}
STARTS = st.builds(
    lambda day, offset: day * DAY_MS + offset,
    st.integers(1, 4),
    st.sampled_from([-HOUR, -GAP, -1, 0, 1, 5000, GAP, GAP + 1, HOUR, 12 * HOUR]),
)
DURATIONS = st.sampled_from([-1, 0, 5000, 5001, GAP, 23 * HOUR])
PLAYS = st.lists(
    st.builds(Play, st.integers(-1, 1), st.integers(0, 2), STARTS, DURATIONS, st.integers(0, 15)),
    min_size=1,
    max_size=60,
)


def columns(plays):
    return {
        name: np.array([getattr(play, name) for play in plays], kind)
        for name, kind in TYPES.items()
    }


def listed(table):
    plays = [Play(*row) for row in zip(*(table[name].tolist() for name in TYPES), strict=True)]
    bounds = [*np.flatnonzero(table["opens"]), len(plays)]
    return [plays[start:end] for start, end in pairwise(bounds)]


@pytest.mark.parametrize(
    ("plays", "starts"),
    [
        pytest.param([(0, 0), (1800, 0)], [[0, 1800]], id="gap-at-the-limit-continues"),
        pytest.param([(0, 0), (1801, 0)], [[0], [1801]], id="longer-gap-splits"),
        pytest.param([(0, 200), (2000, 0)], [[0, 2000]], id="gap-counts-from-the-end"),
        pytest.param(
            [(9000, 0), (0, 0), (10, 0)], [[0, 10], [9000]], id="arrival-order-is-ignored"
        ),
    ],
)
def test_session_boundaries(plays, starts):
    table = columns([Play(1, 1, start * 1000, seconds * 1000) for start, seconds in plays])
    assert [[p.start // 1000 for p in s] for s in listed(sessions.sessionize(table, GAP))] == starts


def test_plays_whose_ends_are_rounded_alike_keep_the_files_order():
    plays = [
        Play(1, track, 600_000 - ms, ms) for track, ms in enumerate([4000, 50_000, 2000, 4000])
    ]
    assert listed(sessions.sessionize(columns([*plays, plays[0]]), GAP, by_end=True)) == [plays]


@given(PLAYS)
def test_sessionizing_equals_plain_python(plays):
    assert listed(sessions.sessionize(columns(plays), GAP)) == sessions_of(plays, GAP)


@given(PLAYS, st.sampled_from([GAP, 2 * DAY_MS]))
def test_day_by_day_equals_one_pass(plays, gap):
    days = sorted({play.start // DAY_MS for play in plays})
    apart = [
        sessions.sessionize(columns([p for p in plays if p.start // DAY_MS == day]), gap)
        for day in days
    ]
    assert listed(sessions.stitch(apart, gap)) == sessions_of(plays, gap)


@given(PLAYS)
def test_a_session_is_dropped_for_its_first_reason(plays):
    table, rules = (
        sessions.sessionize(columns(plays), GAP),
        FilterSettings(min_plays=2, max_plays=4),
    )
    reasons = sessions.drop_reasons(table, table["opens"], np.zeros_like(table["opens"]), rules)
    assert [sessions.REASONS[r] for r in reasons] == [
        fate(s, 2, 4) for s in sessions_of(plays, GAP)
    ]


@given(st.lists(st.integers(1, 400), min_size=1), st.integers(2, 60))
def test_long_sessions_are_cut_into_the_fewest_equal_pieces(lengths, most):
    opens = np.concatenate([np.arange(length) == 0 for length in lengths])
    for length, marks in zip(
        lengths, np.split(sessions.cut(opens, most), np.cumsum(lengths)), strict=False
    ):
        pieces = np.diff([*np.flatnonzero(marks), length])
        assert marks[0]
        assert len(pieces) == -(-length // most)
        assert pieces.min() + 1 >= pieces.max() <= most


EVENTS = st.lists(
    st.tuples(
        st.integers(-1, 1),
        st.integers(0, 2),
        STARTS,
        st.sampled_from([Flag.liked, Flag.deleted]),
        st.booleans(),
    ),
    min_size=1,
)


@given(PLAYS, EVENTS)
def test_events_apply_from_their_own_time_on(plays, events):
    def expected(play):
        state = {}
        for user, track, at, flag, value in sorted(events, key=lambda event: event[2]):
            if (user, track) == play[:2] and (at <= play.start or at < play.start + play.ms):
                state[flag] = value
        return play.flags | sum(flag for flag, value in state.items() if value)

    names, kinds = ("user", "track", "start", "flag", "value"), (int, int, int, np.uint8, bool)
    table = {
        n: np.array(c, k) for n, c, k in zip(names, zip(*events, strict=True), kinds, strict=True)
    }
    assert sessions.apply_events(columns(plays), table).tolist() == [
        expected(play) for play in plays
    ]


def test_a_listener_with_one_inhuman_day_is_marked_on_every_day():
    plays = (
        [Play(1, 0, n, 0) for n in range(4)]
        + [Play(1, 0, DAY_MS, 0)]
        + [Play(2, 0, n, 0) for n in range(3)]
    )
    assert sessions.automated(columns(plays), 3).tolist() == [True] * 5 + [False] * 3


def test_the_promotion_sample_is_its_share_of_the_newer_sessions_of_one_listener():
    starts = np.arange(40_000) * 60_000
    held = in_sample(Sample(since_ms=starts[20_000], share=0.1), np.full(40_000, 7), starts)
    assert not held[:20_000].any()
    assert held[20_000:].mean() == pytest.approx(0.1, abs=0.01)


@given(
    st.lists(
        st.tuples(
            st.integers(0, 1),
            st.integers(0, 2),
            st.sampled_from(list(Flag)),
            st.sampled_from([None, True, False]),
        )
    )
)
def test_a_dislike_stands_until_it_is_taken_back_or_the_track_is_liked(rows):
    """A row is a play with a flag if its value is None, and else an event."""
    standing = {}
    for user, track, flag, value in rows:
        if flag == Flag.deleted or (flag != Flag.skipped and value is not False):
            standing.pop((user, track), None)
            standing[user, track] = flag == Flag.deleted and value is not False
    columns = {"start": np.arange(len(rows))} | {
        name: np.array([row[place] for row in rows], kind)
        for place, (name, kind) in enumerate(
            {"user": int, "track": int, "flag": np.uint8, "value": bool}.items()
        )
    }
    is_play = np.array([value is None or flag == Flag.skipped for *_, flag, value in rows], bool)
    plays, events = take(columns | {"flags": columns["flag"]}, is_play), take(columns, ~is_play)
    found = sessions.dislikes(plays, events, len(rows))
    expected = sorted((pair for pair in standing if standing[pair]), key=lambda pair: pair[0])
    assert list(zip(*found.values(), strict=True)) == expected
