"""Several nights in one home: warm starts, promotion, rollback, pruning."""

import shutil
from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow.parquet as pq
import pytest

import seqrec
from seqrec_jobs.config.loading import load_config
from seqrec_jobs.registry.client import Registry
from seqrec_jobs.stages.data_check import data_problems
from seqrec_jobs.stages.pipeline import run_stage, run_stages
from seqrec_jobs.stages.prune import prune
from seqrec_jobs.storage.datasets import Dataset
from seqrec_jobs.storage.leases import lease
from seqrec_jobs.storage.records import (
    DatasetRecord,
    EvaluateRecord,
    IngestRecord,
    PromoteRecord,
    RegisterRecord,
    SessionizeRecord,
    TrainRecord,
)
from seqrec_jobs.storage.runs import Options
from seqrec_model.errors import SeqrecError
from tests import homes, running

WORSE = (
    "train.table_learning_rate=1e-9",
    "train.learning_rate=1e-9",
    "blend.enabled=false",
    "model.shortcut=false",
)


class Service:
    """A home and its logs, in one folder."""

    def __init__(self, folder):
        self.folder, self.home, self.plays = folder, folder / "home", folder / "plays"

    def night(self, day, *overrides, last="promote", **options):
        config = load_config(self.home, None, overrides)
        return run_stages(config, date(2024, 3, day), Options(**options), last)

    def file(self, day):
        return self.plays / f"date=2024-03-{day:02}/part-0.parquet"

    @property
    def registry(self):
        return Registry(load_config(self.home))

    def champion(self):
        return self.registry.get("champion").number


@pytest.fixture(scope="module")
def two_nights(tmp_path_factory, logs):
    """A service after the nights of the 8th and 9th, and those runs. Do not change it."""
    service = Service(tmp_path_factory.mktemp("service"))
    shutil.copytree(logs / "plays", service.plays)
    service.home.mkdir()
    (service.home / "seqrec.toml").write_text(
        f"[input]\npath = '{service.plays}'\n[train]\nepochs = 2\nfresh_epochs = 1\n"
        "[model]\nhidden_size = 32\n[promote]\nsample_share = 0.3\n"
        "[dataset]\nholdout_share = 0.15\n"
    )
    return service, service.night(8), service.night(9)


@pytest.fixture
def service(two_nights, tmp_path):
    return Service(homes.copied(two_nights[0].folder, tmp_path / "copy"))


def sessions(run, role):
    ids = Dataset.of(run).catalogue.labels["track_id"].to_pylist()
    rows = (
        row
        for path in Dataset.of(run).sequences(role)
        for row in pq.read_table(path)["tracks"].to_pylist()
    )
    return {tuple(ids[track] for track in row) for row in rows if len(row) > 12}


def test_the_next_night_continues_on_new_sessions_and_is_compared_on_unseen_ones(two_nights):
    service, first, second = two_nights
    assert (second.record(DatasetRecord).parent, second.record(SessionizeRecord).days_done) == (
        1,
        1,
    )
    assert second.record(TrainRecord).events < first.record(TrainRecord).events / 3
    assert second.record(TrainRecord).tracks > first.record(TrainRecord).tracks
    assert second.record(EvaluateRecord).blend == "carried over from version 1"
    assert "not clearly worse than version 1" in second.record(PromoteRecord).reason
    assert service.champion() == 2
    assert sessions(second, "older") <= sessions(first, "older") | sessions(first, "fresh")


def test_a_retry_registers_no_second_version(service):
    again = service.night(9)
    assert again.record(RegisterRecord).version == 2
    assert again.record(EvaluateRecord).run_id == service.registry.get(2).run_id
    assert len(service.registry.versions()) == 2


def test_late_rows_and_last_nights_sample_are_trained_on(service, two_nights):
    late = (
        pq.read_table(service.file(3))
        .to_pandas()
        .assign(
            user_id=lambda rows: rows.user_id + "-late",
            track_id=lambda rows: rows.track_id + "-late",
        )
    )
    late.head(400).to_parquet(service.plays / "late.parquet")
    run = service.night(10)
    assert (run.record(DatasetRecord).parent, run.record(SessionizeRecord).days_done) == (2, 2)
    assert any(session[0].endswith("-late") for session in sessions(run, "fresh"))
    before = sessions(two_nights[2], "older") | sessions(two_nights[2], "fresh")
    assert sessions(run, "older") <= before
    assert seqrec.load(home=service.home).recommend([late.track_id[0]])["personalized"]


def test_a_clearly_worse_challenger_loses(service):
    run = service.night(10, *WORSE)
    assert run.record(DatasetRecord).reason == "settings changed: model.shortcut, blend.enabled"
    assert "departs from the champion; add --promote" in run.record(PromoteRecord).reason
    verdict = run_stage(replace(run, options=Options(promote=True)), "promote")
    assert "is clearly worse" in verdict.reason
    assert service.champion() == 2


def test_an_earlier_date_sees_only_earlier_models_and_is_not_promoted(service):
    run = service.night(8, "train.seed=5", promote=True)
    assert run.record(DatasetRecord).parent is None
    assert "later date" in run.record(PromoteRecord).reason
    assert service.champion() == 2


def test_a_rollback_holds_until_released(service):
    assert running.seqrec("promote", "previous", "--home", service.home)["champion"] == 1
    run = service.night(10)
    assert run.record(DatasetRecord).parent == 1
    assert "held" in run.record(PromoteRecord).reason
    status = running.seqrec("status", "--home", service.home)
    assert (status["champion"]["version"], status["hold"]) == (1, "rolled back from version 2 to 1")
    running.seqrec("promote", "--release", "--home", service.home)
    assert run_stage(run, "promote").promoted


@pytest.mark.parametrize(
    ("override", "reason"),
    [
        ("train.rebuild_days=3", "the last full build was for 2024-03-08"),
        ("train.max_drift=0", "drifted"),
        ("train.warm_start=false", "is off"),
    ],
)
def test_reasons_to_rebuild(service, override, reason):
    record = service.night(12, override, last="dataset").record(DatasetRecord)
    assert record.parent is None
    assert reason in record.reason


def test_removed_plays_force_a_rebuild(service):
    whole = pq.read_table(service.file(4), partitioning=None)
    pq.write_table(whole.slice(1), service.file(4))
    assert "2024-03-04 have left" in service.night(12, last="dataset").record(DatasetRecord).reason


def test_the_data_check_keeps_a_broken_night_from_promotion(service):
    whole, champion = pq.read_table(service.file(11), partitioning=None), service.champion()
    ids = np.where(np.arange(len(whole)) % 5, whole["track_id"].to_numpy(), None)
    for broken, problem in (
        (whole, None),
        (whole.drop_columns(["ms_played", "skipped", "deleted"]), "0% of the plays of 2024-03-11"),
        (whole.set_column(1, "track_id", [ids]), "20.0% of the newest files' rows were rejected"),
    ):
        pq.write_table(broken, service.file(11))
        found = data_problems(service.night(12, last="sessionize"), None)
        assert [problem in text for text in found] == ([True] if problem else [])
    pq.write_table(whole.slice(0, 200), service.file(11))
    with pytest.raises(SeqrecError, match="data check failed: 2024-03-11 has 200 plays"):
        service.night(12, scheduled=True)
    assert service.champion() == champion


def test_a_day_that_would_teach_something_wrong_fails_the_next_nights_check_too(service):
    whole = pq.read_table(service.file(10), partitioning=None)
    champion = service.registry.get(2)
    for broken, problems in ((whole.slice(0, 200), 0), (whole.select(whole.column_names[:3]), 1)):
        pq.write_table(broken, service.file(10))
        assert len(data_problems(service.night(12, last="sessionize"), champion)) == problems


def test_a_date_in_the_future_is_refused(service):
    with pytest.raises(SeqrecError, match="2999-01-01 is in the future"):
        run_stages(load_config(service.home), date(2999, 1, 1), Options(), "promote")


def test_a_sweep_shares_the_spark_outputs_and_registers_nothing(service):
    registry = service.registry
    versions, tables = len(registry.versions()), set(service.home.glob("tables/dataset/*"))
    result = running.seqrec(
        "sweep",
        "--home",
        service.home,
        "--as-of",
        "2024-03-08",
        "--grid",
        "model.layers=1",
        "--variant",
        "model.output=sampled",
    )
    assert [run["variant"] for run in result["runs"]] == [
        "model.layers=1",
        "model.layers=1 model.output=sampled",
    ]
    assert len(registry.client.search_runs([registry.experiment_id], "tags.sweep = 'sweep'")) == 2
    assert len(registry.versions()) == versions
    assert set(service.home.glob("tables/dataset/*")) == tables


def test_prune_leaves_what_aliases_running_jobs_and_the_next_night_need(service):
    service.night(10)
    waiting = service.night(12, last="train")
    config, registry = waiting.config, service.registry
    answers = {
        alias: seqrec.load(alias, home=service.home).recommend(["t0"], user_id="u3")
        for alias in registry.aliases()
    }
    with lease(waiting.store, "train"), pytest.raises(SeqrecError, match="train is running"):
        prune(config, 0, dry_run=False)
    planned = prune(config, 0, dry_run=True)
    assert prune(config, 0, dry_run=False) == planned
    assert planned.bytes > 0
    assert {v.number for v in registry.versions()} == {2, 3}
    assert len(list(service.home.glob("artifacts/models/*/artifacts/MLmodel"))) == 2
    for alias, answer in answers.items():
        assert seqrec.load(alias, home=service.home).recommend(["t0"], user_id="u3") == answer
    for stage in ("evaluate", "register", "promote"):
        run_stage(waiting, stage)
    following = service.night(13, last="dataset")
    assert (
        following.record(IngestRecord).files_read,
        following.record(SessionizeRecord).days_done,
    ) == (0, 1)
    assert following.record(DatasetRecord).parent == service.champion()
    waiting.store.claim("another")
    with pytest.raises(SeqrecError, match="The model another has tables"):
        prune(config, 0, dry_run=False)


def test_a_rerun_of_the_champions_date_is_compared_with_it(service):
    champion = service.champion()
    run = service.night(9, *WORSE, promote=True)
    assert f"is clearly worse than version {champion}" in run.record(PromoteRecord).reason
