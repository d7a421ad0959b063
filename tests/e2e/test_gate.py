"""Nights that must not go live, and the nights after them. tests/jobs/gate has the rules."""

import shutil

import pandas as pd
import pytest

import seqrec
from seqrec_jobs.gate.changes import changes_since
from seqrec_jobs.gate.data_check import check_data
from seqrec_jobs.stages.pipeline import RefusedError, run_stage
from seqrec_jobs.storage.facts import DayFacts
from seqrec_jobs.storage.records import DatasetRecord, IngestRecord, SessionizeRecord
from seqrec_jobs.storage.runs import Run
from seqrec_model.errors import TransientError
from tests import changes
from tests.homes import DAILY_PLAYS, Service, generate, march


def checked(service, day, *overrides):
    """Return what the `dataset` stage would find, without building the dataset."""
    run = service.night(day, *overrides, last="sessionize")
    days = {d: run.store.get(DayFacts, key) for d, key in run.record(SessionizeRecord).days.items()}
    return check_data(run, service.registry, days, changes_since(run, days))


def test_a_bad_day_fails_its_night_and_is_left_out_until_it_is_mended_or_accepted(service):
    service.deliver(10, changes.bad_join)
    message = service.refusal("run")
    for words in ("2024-03-10 is unusual", "bad join", "Version 2 stays", "seqrec promote 3"):
        assert words in message
    assert service.refusal("run") == message  # however it is run again
    assert "data check failed" in service.call("status")["versions"][0]["promotion"]

    service.deliver(11)
    report = service.call("run")
    assert (report["promoted"], report["train"]["parent_version"]) == (True, 2)
    assert (list(report["left_out"]), report["funnel"]["plays"]) == (
        ["2024-03-10"],
        10 * DAILY_PLAYS,
    )
    assert seqrec.load(home=service.home).recommend(["xt0"])["unknown_tracks"] == ["xt0"]
    assert "It leaves out 2024-03-10" in service.text("status")

    service.deliver(12)
    assert list(checked(service, 13).left_out) == [march(10)]
    assert checked(service, 13, "promote.accept_days=2024-03-10").left_out == {}
    service.deliver(10)
    mended = service.night(13, last="dataset").record(DatasetRecord)
    assert (mended.check.left_out, mended.parent) == ({}, 4)


def test_a_folder_that_shows_only_the_last_plays_fails_and_is_not_continued_from(service):
    shutil.rmtree(service.plays)
    service.deliver(10, lambda rows: rows.tail(60))
    assert "the window has shrunk" in service.refusal("run")
    insisted = service.call("run", "--promote")
    assert "clearly worse than version 2" in insisted["promotion"]
    assert service.champion() == 2
    for day in range(1, 11):
        service.deliver(day)
    assert service.night(11, last="dataset").record(DatasetRecord).parent == 2


def test_a_rerun_of_the_first_date_on_one_day_is_held_against_the_first_model(
    trained, logs, tmp_path
):
    service = Service(trained[0].parent, logs).copy(tmp_path / "service")
    check = checked(service, 9, f"input.path={service.file(8)}")
    assert "8 days, and the input has 1" in check.differences[0]
    check = checked(service, 2, f"input.path={service.file(1)}")
    assert (
        "ends on 2024-03-01, but the champion has learnt up to 2024-03-08" in check.differences[0]
    )


def test_a_run_that_a_later_night_overtook_raises_no_alarm(trained, logs, tmp_path):
    service = Service(trained[0].parent, logs).copy(tmp_path / "service")
    run = service.night(9, last="sessionize")
    service.deliver(9)
    service.night(10)
    assert run_stage(run, "dataset").check.differences == []


def test_findings_on_the_nights_data(service, tmp_path):
    def findings(day, *overrides):
        check = checked(service, day, *overrides)
        return " ".join(check.faults + check.differences)

    assert "listening ends on 2024-03-09" in findings(11)
    generate(tmp_path / "other", days=10, seed=1)
    assert "100% of the plays that the champion" in findings(
        11, f"input.path={tmp_path}/other/plays"
    )
    service.deliver(9, lambda rows: rows.head(100))
    assert "most plays of 2024-03-09 have left" in findings(10)
    service.deliver(9)
    service.deliver(10, lambda rows: rows.head(100))
    assert "only 100 plays are new" in findings(11)
    service.deliver(10, changes.in_seconds)
    assert "of its plays are negative" in findings(11)
    service.deliver(10, lambda rows: rows.assign(track_id=rows.track_id.where(rows.index % 5 > 0)))
    assert "20.0% of the newest files' rows were rejected" in findings(11)


@pytest.mark.parametrize("fault", ["no ids", "cut off"])
def test_a_bad_file_stops_its_own_night_only(service, fault):
    service.deliver(10, lambda rows: rows.assign(track_id=""))
    if fault == "cut off":
        service.file(10).write_bytes(service.file(10).read_bytes()[:999])
    for _ in range(2):
        assert service.file(10).name in service.refusal("ingest", "--as-of=2024-03-11")
    service.deliver(11)
    run = service.night(12, last="dataset")
    assert list(run.record(IngestRecord).excused) == [str(service.file(10))]
    assert run.record(DatasetRecord).check.faults == []


@pytest.fixture(scope="module")
def awaiting(two_nights, tmp_path_factory):
    """A service whose sound version 3 is yet to be judged."""
    service = two_nights[0].copy(tmp_path_factory.mktemp("awaiting") / "service")
    service.deliver(10)
    return service, service.night(11, last="register").id


@pytest.fixture
def judge(awaiting, tmp_path):
    service = awaiting[0].copy(tmp_path / "service")

    def judge(*overrides):
        run = Run(service.configured(*overrides), march(11), awaiting[1])
        return run_stage(run, "promote")

    return service, judge


def test_a_champion_that_cannot_be_read_is_not_replaced_uncompared(judge):
    service, judge = judge
    weights = next((service.bundle(2) / "network").glob("embedding*.npy"))
    aside = weights.rename(service.folder / "weights")
    weights.symlink_to(weights.name)  # reading it is an OSError, as on a failing disk
    with pytest.raises(TransientError, match=r"could not be checked.*levels of symbolic links"):
        judge()
    assert service.champion() == 2
    aside.replace(weights)
    assert judge().promoted


def test_too_little_evidence_keeps_the_champion(judge):
    service, judge = judge
    with pytest.raises(RefusedError, match="too little evidence"):
        judge("promote.min_cases=5000")
    assert service.champion() == 2


def test_input_given_as_an_override_needs_promote(judge):
    service, judge = judge
    assert "input.path departs" in judge(f"input.path={service.plays}").reason


def test_the_tracks_file_may_withdraw_the_hits_but_not_half_the_catalogue(service):
    path, tracks = service.folder / "t.parquet", pd.read_parquet(service.logs / "tracks.parquet")
    service.deliver(10)
    tracks.assign(available=tracks.index % 2 == 0).to_parquet(path)
    assert "the catalogue has shrunk" in service.refusal("run", "--tracks", path)
    hits = service.rows(9).track_id.value_counts().index[:60]
    tracks.assign(available=~tracks.track_id.isin(hits)).to_parquet(path)
    assert service.call("run", "--tracks", path)["promoted"]


@pytest.mark.slow
@pytest.mark.parametrize("change", [changes.shuffled("track_id"), changes.in_seconds])
def test_three_bad_nights_all_fail_and_the_fourth_goes_live(service, change):
    for day in (10, 11, 12):
        service.deliver(day, change)
        assert f"{march(day)} is unusual" in service.refusal("run")
    service.deliver(13)
    report = service.call("run")
    assert (report["promoted"], len(report["left_out"])) == (True, 3)


@pytest.mark.slow
def test_a_lasting_change_is_accepted_by_promoting_one_version(service):
    service.deliver(10, changes.in_seconds)
    assert "seqrec promote 3" in service.refusal("run")
    service.call("promote", 3)
    service.deliver(11, changes.in_seconds)
    assert service.call("run")["promoted"]


@pytest.mark.slow
def test_a_very_quiet_service_goes_live_every_night_with_default_settings(tmp_path):
    generate(tmp_path / "logs", days=16, daily_plays=90, tracks=200)
    service = Service.new(tmp_path / "quiet", tmp_path / "logs", 8, "input.path = '{0}/plays'")
    for day in range(9, 17):
        assert service.call("run")["promoted"]
        service.deliver(day)


@pytest.mark.slow
def test_a_first_model_dated_by_a_stray_row_gives_way_to_the_right_one(logs, tmp_path):
    service = Service.new(tmp_path / "service", logs, days=8)
    stray = service.rows(8).head(1)
    stray.assign(played_at=stray.played_at + (march(99) - march(0))).to_parquet(
        service.plays / "stray.parquet"
    )
    assert service.call("run", f"--as-of={march(108)}")["promoted"]
    service.deliver(9)
    report = service.call("run")
    assert (report["as_of"], report["promoted"]) == ("2024-03-10", True)
