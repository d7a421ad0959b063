"""A person's choice of champion, on the command line or in MLflow."""

import shutil

import pyarrow.parquet as pq
import pytest

import seqrec
from seqrec_jobs.stages.pipeline import run_stage
from seqrec_jobs.storage.records import DatasetRecord, PromoteRecord
from tests import calling, homes


def in_mlflow(service, version):
    service.registry.client.set_registered_model_alias("seqrec", "champion", str(version))


def on_the_command_line(service, version):
    service.call("promote", version)


def published(service):
    """Return the version of the current batch, and the batches that are marked as whole."""
    [version] = pq.read_table(service.published / "current")["model_version"].unique().to_pylist()
    return version, sorted(path.parent.name for path in service.published.glob("2*/_SUCCESS"))


@pytest.mark.parametrize("choose", [in_mlflow, on_the_command_line])
def test_going_back_holds_and_restores_the_batch_and_going_on_undoes_that(service, choose):
    assert published(service) == (2, ["2024-03-09-v1", "2024-03-10-v2"])
    choose(service, 1)
    status = service.call("status")
    assert (status["champion"]["version"], status["hold"]) == (1, "rolled back from version 2 to 1")
    newer, older = status["versions"]
    assert (newer["aliases"], newer["promotion"]) == ([], "rolled back to version 1")
    assert older["promotion"].startswith("promoted by hand")
    assert published(service) == (1, ["2024-03-09-v1"])

    choose(service, 2)
    assert seqrec.load("previous", home=service.home).model.about.as_of == "2024-03-09"
    assert service.call("status")["hold"] is None
    assert published(service) == (2, ["2024-03-09-v1", "2024-03-10-v2"])


def test_a_night_leaves_a_move_made_in_mlflow_until_it_is_released(service):
    in_mlflow(service, 1)
    service.deliver(10)
    run = service.night(11)
    assert run.record(DatasetRecord).parent == 1
    assert "held" in run.record(PromoteRecord).reason
    service.call("promote", "--release")
    assert run_stage(run, "promote").promoted
    assert service.registry.aliases() == {"champion": 3, "previous": 1}


def test_rolling_back_twice_never_brings_the_bad_version_back(service):
    assert service.call("promote", "previous")["champion"] == 1
    assert "No earlier champion" in service.refusal("promote", "previous")
    status = service.call("status")
    assert (status["champion"]["version"], bool(status["hold"])) == (1, True)
    service.call("promote", "--release")
    assert service.call("run")["promotion"] == "version 2 was rolled back"


def test_a_rollback_writes_the_batch_if_that_is_gone(service):
    shutil.rmtree(service.published / "2024-03-09-v1")
    service.call("promote", "previous")
    assert published(service) == (1, ["2024-03-09-v1"])


def test_an_experiment_that_is_chosen_is_not_replaced_by_the_usual_settings(service):
    experiment = service.call("run", "--set=train.seed=1")
    assert not experiment["promoted"]
    in_mlflow(service, experiment["model_version"])
    status = service.call("status")
    assert status["champion"]["promotion"] == "promoted by hand, in MLflow"
    assert service.registry.aliases() == {"champion": 3, "previous": 2}
    service.deliver(10)
    assert "train.seed departs" in service.call("run")["promotion"]


def test_a_move_made_in_mlflow_before_the_upgrade_holds_too(tmp_path):
    home = homes.released(tmp_path)
    in_mlflow(homes.Service(tmp_path, None), 1)
    assert calling.seqrec("status", "--home", home)["hold"] == "rolled back from version 2 to 1"
