"""Which days the data check fails, on generated listens."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from seqrec_jobs.config.settings import Settings
from seqrec_jobs.gate.days import DayCheck
from seqrec_jobs.transforms.sessions import sessionize
from seqrec_jobs.transforms.synth import World
from seqrec_model.data.feedback import NO_DURATION, Flag
from seqrec_model.data.vocabulary import keys_of
from tests import changes

SERVICES = {
    "usual": (1200, 200),
    "few-tracks": (100, 200),
    "sparse": (50_000, 200),
    "small": (600, 20),
}
"""Tracks, and sessions a day."""
EARLIER = range(10)


@cache
def listens(tracks, sessions, day):
    drawn = pd.DataFrame(World(tracks, sessions, seed=0).sessions(day, sessions))
    ids = {"user_id": "u" + drawn.user.astype(str), "track_id": "t" + drawn.track.astype(str)}
    return drawn.assign(**ids, played_at=drawn.start)


def table(rows):
    count = len(rows)
    plays = {
        "user": keys_of(rows.user_id),
        "track": keys_of(rows.track_id),
        "start": rows.played_at.to_numpy(),
        "ms": np.array(rows.get("ms_played", np.full(count, NO_DURATION))),
        "flags": np.array(rows.get("skipped", np.zeros(count)), np.uint8) * np.uint8(Flag.skipped),
    }
    return sessionize(plays, 1_800_000)


def bad_days(service, changed, trusted=EARLIER, listed=None):
    def read(day):
        return table(changed.get(day, lambda rows: rows)(listens(*service, day)))

    check = DayCheck(Settings(), read, listed and (lambda: keys_of(listed)))
    return check.bad_days(trusted, set(changed) - set(trusted))


@pytest.mark.parametrize("service", SERVICES)
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        pytest.param(changes.bad_join, "only 0% of its plays are of known", id="bad-join"),
        pytest.param(changes.wrong_join, "cannot predict it", id="wrong-join"),
        pytest.param(changes.shuffled("track_id"), "cannot predict it", id="shuffled-tracks"),
        pytest.param(changes.shuffled("played_at"), "cannot predict it", id="shuffled-times"),
        pytest.param(changes.in_seconds, "100% of its plays are negative", id="seconds"),
    ],
)
def test_a_fault_is_named(service, change, cause):
    assert cause in bad_days(SERVICES[service], {10: change})[10]


@pytest.mark.parametrize(
    "change",
    [changes.half_shuffled, changes.no_feedback, changes.one_listener, changes.shuffled("user_id")],
)
def test_a_subtler_fault_is_seen_in_a_day_of_some_size(change):
    assert list(bad_days(SERVICES["usual"], {10: change})) == [10]


@pytest.mark.parametrize("service", SERVICES)
def test_honest_days_pass(service):
    honest = [changes.busy(4), changes.quiet(0.2), changes.quiet(0), changes.releases(5)]
    honest += [lambda rows: rows] * 4
    assert bad_days(SERVICES[service], dict(enumerate(honest, 10))) == {}


@pytest.mark.parametrize("sessions", [2, 4, 8])
def test_chance_fails_no_day_of_a_very_quiet_service(sessions):
    assert bad_days((600, sessions), dict.fromkeys(range(10, 70), lambda rows: rows)) == {}


def test_the_tracks_file_tells_releases_from_a_bad_join():
    known = [f"t{track}" for track in range(1200)]
    listed = known + [f"new-{track}" for track in known]
    changed = {10: changes.half_bad_join, 11: changes.releases(6)}
    assert list(bad_days(SERVICES["usual"], changed, listed=listed)) == [10]


def test_bad_days_on_end_do_not_become_usual_nor_fail_the_next():
    changed = dict.fromkeys(range(10, 30), changes.bad_join) | {30: lambda rows: rows}
    assert list(bad_days(SERVICES["small"], changed)) == list(range(10, 30))


def test_a_lasting_change_needs_accepting_once_and_excuses_no_other_fault():
    changed = dict.fromkeys([10, 11, 12], changes.in_seconds) | {13: changes.wrong_join}
    assert list(bad_days(SERVICES["usual"], changed, trusted=[*EARLIER, 11])) == [13]
