"""Ordinary nights in one home: warm starts, reruns, experiments, and logs that change."""

from dataclasses import replace
from datetime import date

import pyarrow.parquet as pq
import pytest

import seqrec
from seqrec_jobs.stages.pipeline import run_stage, run_stages
from seqrec_jobs.storage.datasets import Dataset
from seqrec_jobs.storage.facts import DatasetFacts
from seqrec_jobs.storage.records import DatasetRecord, PromoteRecord
from seqrec_jobs.storage.runs import Options, Run
from seqrec_jobs.storage.tables import Store
from seqrec_model.errors import SeqrecError
from tests import changes
from tests.homes import Service, march

WORSE = (
    "train.table_learning_rate=1e-9",
    "train.learning_rate=1e-9",
    "train.epochs=1",
    "blend.enabled=false",
    "model.shortcut=false",
)


def sessions(service, key, *subsets):
    table = Store.of(service.config).get(DatasetFacts, key)
    dataset = Dataset(Run(service.config, march(1)), table)
    catalogue = dataset.catalogue
    ids = dict(zip(catalogue.keys.tolist(), catalogue.labels["track_id"].to_pylist(), strict=True))
    paths = [path for subset in subsets for path in dataset.sequences(subset)]
    rows = (row for path in paths for row in pq.read_table(path)["tracks"].to_pylist())
    return {tuple(ids[track] for track in row) for row in rows if len(row) > 12}


def test_the_next_night_continues_on_new_sessions_and_is_compared(trained, two_nights):
    (service, second), first = two_nights, trained[1]
    assert (second["train"]["parent_version"], second["input"]["days_done"]) == (1, 1)
    assert second["train"]["events"] < first["train"]["events"] / 3
    assert second["train"]["tracks"] > first["train"]["tracks"]
    assert second["blend"] == "carried over from version 1"
    for words in ("not clearly worse than version 1", "new to both", "known to be good"):
        assert words in second["promotion"]
    earlier = Service(trained[0].parent, service.logs)
    learnt = sessions(earlier, service.registry.get(1).dataset, "older", "fresh")
    assert sessions(service, service.registry.get(2).dataset, "older") <= learnt


def test_a_night_of_honest_change_is_a_warm_start_that_goes_live(service):
    """The oldest day expires, rows come late, and the new day is busy and full of releases."""
    learnt = sessions(service, service.registry.get(2).dataset, "older", "fresh")
    service.file(1).unlink()
    late = changes.bad_join(service.rows(3)).assign(user_id=lambda rows: rows.user_id + "-late")
    late.head(200).to_parquet(service.plays / "late.parquet")
    service.deliver(10, lambda rows: changes.busy(4)(changes.releases(2)(rows)))
    report = service.call("run")
    assert (report["promoted"], report["train"]["parent_version"]) == (True, 2)
    assert (report["input"]["days_done"], report["left_out"]) == (2, {})
    now = service.registry.get(3).dataset
    assert any(session[0].startswith("x") for session in sessions(service, now, "fresh"))
    ends = {session[start:] for session in learnt for start in range(len(session))}  # by expiry
    assert sessions(service, now, "older") <= ends
    assert seqrec.load(home=service.home).recommend([late.track_id[0]])["personalized"]

    service.deliver(11)
    following = service.night(12, last="dataset").record(DatasetRecord)
    assert (following.parent, following.check.faults, following.check.differences) == (3, [], [])


def test_a_stray_row_sets_no_date_and_a_retry_registers_no_second_version(service):
    stray = service.rows(9).head(1)
    stray.assign(played_at=stray.played_at + (march(366) - march(1))).to_parquet(
        service.plays / "stray.parquet"
    )
    again = service.call("run")
    assert (again["as_of"], again["model_version"], again["promoted"]) == ("2024-03-10", 2, True)
    assert again["run_id"] == service.registry.get(2).run_id
    assert len(service.registry.versions()) == 2


def test_a_rerun_with_overrides_needs_promote_and_loses_if_it_is_worse(service):
    service.deliver(10)
    sessions_enough = "promote.sample_share=0.4"  # of the usual nine, hardly any gap is clear
    assert service.night(11, sessions_enough).record(PromoteRecord).promoted
    run = service.night(11, sessions_enough, *WORSE)
    assert run.record(DatasetRecord).reason == "settings changed: model.shortcut, blend.enabled"
    assert "departs from the champion; add --promote" in run.record(PromoteRecord).reason
    verdict = run_stage(replace(run, options=Options(promote=True)), "promote")
    assert "is clearly worse than version 3" in verdict.reason
    assert service.champion() == 3


@pytest.mark.slow
@pytest.mark.parametrize("override", ["model.layers=1", "dataset.window_days=6"])
def test_other_settings_that_are_as_good_go_live_with_promote(service, override):
    assert service.call("run", "--set", override, "--promote")["promoted"]


@pytest.mark.slow
def test_reruns_of_the_first_date_are_compared_although_no_play_is_new(logs, tmp_path):
    service = Service.new(tmp_path / "service", logs, 8, "input.path = '{0}/plays'")
    service.call("run")
    assert (
        "clearly worse"
        in service.call(
            "run", "--promote", "--input", service.file(8), *(f"--set={s}" for s in WORSE)
        )["promotion"]
    )
    for override in ("model.cell=gru", "train.epochs=1", "model.hidden_size=32"):
        report = service.call("run", "--set", override, "--promote")
        assert report["promoted"], report["promotion"]
        assert "known to be good" in report["promotion"]


@pytest.mark.slow
def test_an_earlier_date_sees_only_earlier_models_and_is_not_promoted(service):
    run = service.night(8)
    assert run.record(DatasetRecord).parent is None
    assert "later date" in run.record(PromoteRecord).reason
    assert service.champion() == 2


def test_reasons_to_rebuild(service):
    def reason(*overrides):
        record = service.night(11, *overrides, last="dataset").record(DatasetRecord)
        assert (record.parent, record.check.differences) == (None, [])
        return record.reason

    service.deliver(10)
    assert reason("train.rebuild_days=2") == "the last full build was for 2024-03-09"
    assert "drifted" in reason("train.max_drift=0")
    assert "is off" in reason("train.warm_start=false")
    service.deliver(4, lambda rows: rows[1:])
    assert "2024-03-04 have left" in reason()


def test_a_date_in_the_future_is_refused(two_nights):
    with pytest.raises(SeqrecError, match="2999-01-01 is in the future"):
        run_stages(two_nights[0].config, date(2999, 1, 1), Options(), "promote")


def test_a_sweep_shares_the_spark_outputs_and_registers_nothing(service):
    registry, tables = service.registry, set(service.home.glob("tables/dataset/*"))
    small = "--set=train.epochs=1", "--set=blend.enabled=false", "--set=evaluate.cases=20"
    grid = "--grid=model.layers=1", "--variant=model.output=sampled"
    result = service.call("sweep", "--as-of=2024-03-09", *small, *grid)
    assert [run["variant"] for run in result["runs"]] == [
        "model.layers=1",
        "model.layers=1 model.output=sampled",
    ]
    assert len(registry.client.search_runs([registry.experiment_id], "tags.sweep = 'sweep'")) == 2
    assert len(registry.versions()) == 2
    assert len(set(service.home.glob("tables/dataset/*")) - tables) <= 1
