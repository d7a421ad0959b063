"""A home that is copied, moved, damaged and pruned."""

import json
import shutil
import stat
from pathlib import Path

import pytest

import seqrec
from seqrec_jobs.stages.pipeline import run_stage
from seqrec_jobs.storage.datasets import Dataset
from seqrec_jobs.storage.leases import working
from seqrec_jobs.storage.records import DatasetRecord, IngestRecord, SessionizeRecord
from seqrec_jobs.storage.tables import Store
from seqrec_model.errors import SeqrecError
from tests import calling, homes
from tests.e2e import services


def answer(home, model="champion"):
    return seqrec.load(model, home=home).recommend(["t0"], user_id="u3")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def zero(path):
    with path.open("r+b") as stream:
        stream.seek(path.stat().st_size // 2)
        stream.write(bytes(64))


def truncate(path):
    path.write_bytes(path.read_bytes()[:200])


def weights(service, version):
    return max(
        (service.bundle(version) / "network").glob("embedding*"), key=lambda p: p.stat().st_size
    )


def test_nothing_done_to_a_copy_touches_the_original(service):
    service.registry.client.delete_registered_model_alias("seqrec", "previous")
    copy = shutil.copytree(service.home, service.folder / "a copy", symlinks=True)
    before = contents(service.home)
    assert calling.seqrec("prune", "--keep=0", "--home", copy)["versions"] == [1]
    calling.seqrec("block", "t1", "--home", copy)
    calling.seqrec("forget", "u5", "--home", copy)
    for shared in (
        f"storage.root={service.home}/tables",
        f"mlflow.tracking_uri={service.config.tracking_uri}",
    ):
        assert contents(service.home) == before
        message = calling.refusal("prune", "--keep=0", "--home", copy, "--set", shared)
        assert f"a copy of {service.home}" in message
        before = contents(service.home) if "mlflow" in shared else before
    assert answer(service.home, 1)["personalized"]


def test_a_moved_home_answers_and_takes_the_next_night(service):
    before, moved = answer(service.home), service.folder / "moved é"
    service.home = service.home.rename(moved)
    assert answer(moved) == before
    service.deliver(10)
    report = service.call("run")
    assert (report["promoted"], report["train"]["parent_version"]) == (True, 2)
    assert service.call("status")["published"] == {f"{moved}/published/2024-03-10-v2": 2}
    assert not (service.folder / "home").exists()
    run = service.registry.client.get_run(service.registry.get(1).run_id)
    assert service.registry.client.list_artifacts(run.info.run_id, "plots")


@pytest.mark.parametrize("damage", [zero, truncate, Path.unlink])
def test_a_damaged_model_is_never_served_or_promoted(service, damage):
    damage(weights(service, 1))
    for command in (["recommend", "t0", "--model=previous"], ["promote", "previous"]):
        assert "Version 1 is damaged" in service.refusal(*command)
    with pytest.raises(SeqrecError, match=r"damaged|incomplete"):
        seqrec.load(service.bundle(1))
    assert [v["damaged"] for v in service.call("status")["versions"]] == [False, True]


@pytest.mark.parametrize("days", [[10], pytest.param([], marks=pytest.mark.slow)], ids=str)
def test_a_damaged_champion_is_replaced_by_a_full_build(service, days):
    zero(weights(service, 2))
    for day in days:
        service.deliver(day)
    report = service.call("run")
    assert (report["train"]["why"], report["promoted"]) == ("version 2 is damaged", True)
    assert "not clearly worse than version 1" in report["promotion"]
    assert service.registry.aliases() == {"champion": 3, "previous": 1}


def test_damaged_tables_and_records_are_made_again(service):
    first = service.night(10, last="dataset")
    before, tables = answer(service.home), service.home / "tables"
    days = [tables / "sessionize" / key for key in first.record(SessionizeRecord).days.values()]
    shutil.rmtree(next(days[0].glob("*/")))
    (days[1] / "manifest.json").write_text("")
    zero(next(days[2].glob("*/*.parquet")))
    truncate(next(tables.glob(f"ingest/{first.record(IngestRecord).cache_keys[0]}/*/plays/*")))
    next(tables.glob(f"dataset/{service.registry.get(2).dataset}/*/profiles/all/*")).unlink()
    for record in tables.glob("runs/*/dataset.json"):
        record.write_text("")
    assert "missing or damaged" in service.refusal("recommend", "t0", "--user=u3")

    again = service.night(10, last="dataset")
    assert (again.record(IngestRecord).files_read, again.record(SessionizeRecord).days_done) == (
        1,
        3,
    )
    assert answer(service.home) == before
    assert service.call("prune")["bytes"] > 0


@pytest.mark.slow
def test_without_any_table_a_bad_night_still_fails_and_a_good_one_goes_live(service):
    service.call("block", "t1")
    shutil.rmtree(service.home / "tables")
    service.deliver(10, lambda rows: rows.tail(60))
    assert "has shrunk" in service.refusal("run", "--input", service.file(10))
    service.deliver(10)
    assert service.call("run")["promoted"]
    assert "t1" not in [track["track_id"] for track in answer(service.home)["tracks"]]


def test_the_home_is_private_and_its_lineage_names_no_file(trained, service):
    def closed(path):
        return not stat.S_IMODE(path.stat().st_mode) & 0o077

    assert all(closed(trained[0] / name) for name in (".", "tables", "artifacts", "mlflow.db"))
    for path in trained[0].glob("artifacts/*/artifacts/lineage.json"):
        assert len(json.loads(path.read_text())["files"]) == 8
        assert ".parquet" not in path.read_text()
    service.home.chmod(0o755)
    service.call("status", "--set=storage.private=false")
    assert not closed(service.home)
    service.call("status")
    assert closed(service.home)


def test_prune_leaves_what_aliases_loaded_models_running_jobs_and_the_next_night_need(service):
    service.deliver(10)
    waiting, registry = service.night(11, last="train"), service.registry
    before, loaded = {v: answer(service.home, v) for v in (1, 2)}, seqrec.load(1, home=service.home)
    registry.client.delete_registered_model_alias("seqrec", "previous")
    with working(service.config, "train"):
        assert "train is running" in service.refusal("prune", "--keep=0")
        assert service.call("prune", "--nightly")["folders"] == 0
    planned = service.call("prune", "--keep=0", "--dry-run")
    assert service.call("prune", "--keep=0") == planned
    assert (planned["versions"], planned["bytes"] > 0) == ([1], True)
    assert len(list(service.home.glob("artifacts/models/*"))) == 1
    assert sorted(path.name for path in service.published.iterdir()) == ["2024-03-10-v2", "current"]
    assert answer(service.home) == before[2]
    assert loaded.recommend(["t0"], user_id="u3") == before[1]

    for stage in ("evaluate", "register", "promote"):
        run_stage(waiting, stage)
    service.call("prune", "--keep=0")
    weeks = Dataset.of(waiting).table.facts.weeks
    assert sorted(path.name for path in service.home.glob("tables/week/*")) == sorted(weeks)
    service.deliver(11)
    following = service.night(12, last="dataset")
    read = following.record(IngestRecord).files_read, following.record(SessionizeRecord).days_done
    assert (read, following.record(DatasetRecord).parent) == ((1, 1), 3)
    Store.of(service.config).claim("another")
    assert "The model another has tables" in service.refusal("prune")


def test_a_run_ends_by_pruning_unless_told_not_to(two_nights, service):
    assert len(list(two_nights[0].home.glob("tables/train/*"))) == 1
    service.deliver(10)
    for keep, left in ((0, [3, 2, 1]), (1, [3, 2])):
        service.call("run", f"--set=schedule.keep_versions={keep}")
        assert [version.number for version in service.registry.versions()] == left


def test_what_the_first_release_stored_is_pruned_only_when_asked(tmp_path, monkeypatch):
    home = homes.released(tmp_path)
    monkeypatch.setattr("seqrec_jobs.stages.prune.KEEP_VERSIONS", 1)
    homes.Service(tmp_path, None).registry.client.delete_registered_model_alias(
        "seqrec", "previous"
    )
    before = set(home.rglob("*"))
    calling.seqrec("prune", "--nightly", "--home", home)
    assert before <= set(home.rglob("*"))
    assert calling.seqrec("prune", "--keep=1", "--home", home)["folders"] > 0


@pytest.mark.slow
def test_a_home_on_postgresql_can_move_and_a_copy_of_it_prunes_nothing(logs, tmp_path):
    with services.postgres("a-password", "mlflow") as [url]:
        settings = f"{homes.SMALL}[mlflow]\ntracking_uri = '{url}'"
        service = homes.Service.new(tmp_path / "service", logs, 4, settings)
        service.call("run")
        before, copy = answer(service.home), shutil.copytree(service.home, tmp_path / "copy")
        service.registry.client.delete_registered_model_alias("seqrec", "champion")
        assert "a copy of" in calling.refusal("prune", "--keep=0", "--home", copy)
        shutil.rmtree(service.home)
        assert answer(copy, 1) == before
