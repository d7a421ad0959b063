"""Expiry against loss, stray rows against listening, and chance against a worse model."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqrec_jobs.config.settings import PromoteSettings
from seqrec_jobs.gate.calendar import early_end, listening_days, quiet_day, too_few
from seqrec_jobs.gate.comparison import Comparison
from seqrec_jobs.gate.window import DayChange, day_change, expired, lost_plays, shrinkage

SAME, GONE = DayChange(1000, 1000), DayChange(1000, 0, lost=1000)


def shrunken(changes, new_days=1):
    days = [day for day, change in enumerate(changes) if change.now]
    days += range(len(changes), len(changes) + new_days)
    return shrinkage(dict(enumerate(changes)), days, PromoteSettings())


@pytest.mark.parametrize(
    ("changes", "new_days", "cause"),
    [
        pytest.param([GONE] * 22, 1, "22 days, and the input has 1", id="only-the-new-day"),
        pytest.param([GONE] * 22 + [SAME], 0, "23 days, and the input has 1", id="one-day-of-23"),
        pytest.param([GONE] * 6 + [SAME] * 6, 1, "has shrunk", id="the-older-half"),
        pytest.param([SAME] * 5 + [GONE] * 3 + [SAME] * 9, 1, "18% of the plays", id="a-hole"),
        pytest.param([DayChange(1000, 750, 250)] * 9, 1, "25% of the plays", id="a-shard"),
        pytest.param([DayChange(1000, 300, 700)] * 9, 1, "has shrunk", id="most-shards"),
        pytest.param([DayChange(1000, 1000, 1000, 1000)] * 9, 1, "100% of", id="other-input"),
    ],
)
def test_input_that_falls_short_is_named(changes, new_days, cause):
    assert cause in shrunken(changes, new_days)


@pytest.mark.parametrize(
    ("changes", "rebuilt"),
    [
        pytest.param([GONE] * 7 + [SAME] * 23, [], id="a-week-expires-at-once"),
        pytest.param([DayChange(1000, 700, 300, cut=True), SAME, SAME], [], id="by-the-hour"),
        pytest.param([DayChange(1, 1), GONE] + [SAME] * 6, [], id="after-an-old-stray-row"),
        pytest.param([DayChange(1000, 999, 1), SAME, SAME], [0], id="one-play-is-deleted"),
        pytest.param([DayChange(1000, 950, 50)] * 3, [0, 1, 2], id="a-listener-is-deleted"),
        pytest.param([SAME, SAME, GONE, SAME], [2], id="one-day-is-missing"),
    ],
)
def test_ordinary_change_passes_and_only_deletion_needs_a_rebuild(changes, rebuilt):
    assert shrunken(changes) is None
    assert list(lost_plays(dict(enumerate(changes)))) == rebuilt


@given(st.lists(st.integers(1, 10**6), min_size=1, max_size=40), st.integers(0, 40))
def test_logs_that_expire_as_fast_as_they_come_are_never_a_loss(volumes, nights):
    changes = [
        DayChange(plays, 0, plays) if day < nights else DayChange(plays, plays)
        for day, plays in enumerate(volumes)
    ]
    assert shrunken(changes, nights) is None
    assert lost_plays(dict(enumerate(changes))) == {}
    assert expired(dict(enumerate(changes))) >= set(range(min(nights, len(volumes))))


def test_a_day_is_compared_play_by_play():
    def day(starts, ms=1):
        same = np.zeros(len(starts), np.int64)
        return {
            "user": same,
            "track": same,
            "start": np.array(starts),
            "ms": same + ms,
            "flags": same,
        }

    assert day_change(day([1, 2, 3]), day([2, 3, 4, 5])) == (3, 4, 1, 2, True)
    assert day_change(day([1, 2, 3]), day([1, 3])) == (3, 2, 1, 0, False)
    assert day_change(day([1, 2]), day([1, 2], ms=7)) == (2, 2, 0, 2, False)


USUAL = dict.fromkeys(range(20), 3000)


@pytest.mark.parametrize(
    ("plays", "newest"),
    [
        pytest.param(USUAL | {385: 1}, 19, id="a-row-a-year-later"),
        pytest.param(USUAL | {20: 2}, 19, id="two-rows-the-next-day"),
        pytest.param(USUAL | {385: 90, 386: 70}, 19, id="a-device-with-a-wrong-clock"),
        pytest.param(USUAL | {20: 60}, 20, id="a-day-that-has-begun"),
        pytest.param(USUAL | {60: 2000}, 60, id="after-an-outage"),
        pytest.param(USUAL | dict.fromkeys(range(20, 27), 5), 26, id="a-lasting-fall"),
        pytest.param({-400: 1} | USUAL, 19, id="a-row-a-year-before"),
        pytest.param({0: 6, 1: 9, 3: 1}, 3, id="a-tiny-log"),
    ],
)
def test_the_newest_day_of_real_listening(plays, newest):
    assert listening_days(plays)[-1] == newest


def test_a_date_needs_listening_up_to_it_unless_the_service_is_often_silent():
    assert early_end(USUAL, 20) is None
    assert "use --as-of 1970-01-21" in early_end(USUAL, 21)
    assert "ends on 1970-01-20" in early_end(USUAL | {384: 1}, 385)
    sporadic = {0: 40, 1: 15, 5: 60, 6: 20}
    assert (early_end(sporadic, 11), bool(early_end(sporadic, 30))) == (None, True)


@pytest.mark.parametrize(
    ("plays", "new", "enough"),
    [
        pytest.param(USUAL, 200, False, id="a-few-plays"),
        pytest.param(USUAL | {15: 60}, 200, False, id="soon-after-an-outage"),
        pytest.param(USUAL, 1200, True, id="a-quiet-day"),
        pytest.param(USUAL | {19: 30_000}, 3000, True, id="after-a-busy-day"),
        pytest.param(USUAL | {6: 500, 13: 500}, 400, True, id="every-sunday"),
        pytest.param(dict.fromkeys(range(20), 150), 12, True, id="a-small-service"),
    ],
)
def test_new_plays_are_too_few_only_for_this_service(plays, new, enough):
    assert (too_few(new, quiet_day(plays, 20), 3.0) is None) == enough


@pytest.mark.parametrize(
    ("ours", "theirs", "cases", "worse"),
    [
        pytest.param(0.6, 0.7, 5000, True, id="worse"),
        pytest.param(0.6, 0.7, 40, False, id="within-chance"),
        pytest.param(0.0, 1.0, 15, False, id="three-sessions"),
        pytest.param(0.695, 0.7, 500_000, False, id="certain-but-slight"),
    ],
)
def test_a_challenger_loses_by_a_margin_that_is_real_and_matters(ours, theirs, cases, worse):
    hits = np.random.default_rng(0).random((2, cases)) < [[ours], [theirs]]
    assert Comparison(*hits.astype(float), np.arange(cases) // 5).clearly_below(0.97) == worse
