from datetime import timedelta
from pathlib import Path

import pytest
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk.definitions.param import ParamsDict
from airflow.serialization.serialized_objects import DagSerialization

from seqrec_dags import form
from seqrec_dags.launch import command_line
from seqrec_dags.nightly import nightly_dag
from seqrec_jobs.cli.main import build_parser
from seqrec_model.errors import SeqrecError
from tests.dags.runs import run_of

EXAMPLES = Path(__file__).parents[2] / "infra" / "settings"


@pytest.fixture
def dag_for(tmp_path):
    def build(settings="", **default_args):
        (tmp_path / "seqrec.toml").write_text(settings)
        return nightly_dag(home=tmp_path, settings=tmp_path / "seqrec.toml", **default_args)

    return build


@pytest.fixture
def cluster(dag_for):
    return dag_for((EXAMPLES / "cluster.toml").read_text())


def test_the_stages_run_in_order_at_two_utc(dag_for):
    dag = dag_for()
    order = "wait ingest sessionize take_turn dataset tree train evaluate register promote prune"
    assert [task.task_id for task in dag.topological_sort()] == order.split()
    assert (dag.dag_id, dag.timetable.expression) == ("seqrec_nightly", "0 2 * * *")
    assert not dag.catchup


def test_spark_stages_are_submitted_through_the_connection(cluster):
    spark = {t.task_id: t._conn_id for t in cluster.tasks if isinstance(t, SparkSubmitOperator)}
    assert spark == dict.fromkeys(["ingest", "sessionize", "dataset", "publish"], "spark_default")


def test_only_training_goes_to_the_gpu_queues_and_its_nodes_start_together(cluster):
    queues = {task.task_id: task.queue for task in cluster.tasks if task.queue != "default"}
    assert queues == {"train": "gpu-a", "train_1": "gpu-b"}
    assert cluster.get_task("tree").downstream_task_ids == set(queues)
    assert cluster.get_task("evaluate").upstream_task_ids == set(queues)


def test_every_task_retries_times_out_and_tells_someone(dag_for):
    dag = dag_for('[schedule]\nemail = "a@example.com, b@example.com"', on_failure_callback=print)
    for task in dag.tasks:
        assert (task.retries, task.execution_timeout) == (2, timedelta(hours=12))
        own, email = task.on_failure_callback
        assert (own, email.to) == (print, ["a@example.com", "b@example.com"])


def test_prune_follows_a_failed_night_without_hiding_the_failure(dag_for):
    prune = dag_for().get_task("prune")
    assert (prune.is_teardown, prune.on_failure_fail_dagrun) == (True, False)
    assert "prune" not in dag_for("[schedule]\nkeep_versions = 0").task_ids


def test_waiting_holds_no_worker_and_ends(dag_for):
    wait = dag_for("[schedule]\nwait_hours = 2").get_task("wait")
    assert (wait.mode, wait.timeout) == ("reschedule", 7200)


def test_the_notes_for_on_call_cover_every_task(cluster):
    names = {task.task_id.removesuffix("_1") for task in cluster.tasks}
    assert {name for name in names if f"`{name}`" not in cluster.doc_md} == set()


def test_every_task_launches_a_command_that_exists(cluster):
    answers = {"overrides": ["model.layers=1"], "promote": True, "reprocess": True}
    context = {"dag_run": run_of(), "params": ParamsDict(form.fields()).validate() | answers}
    for task in cluster.tasks:
        if task.task_id != "take_turn":
            line = command_line(task.config, task.command, context)
            args = build_parser().parse_args([*line, *getattr(task, "options", ())])
            assert args.command.name == task.task_id.removesuffix("_1")


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.stem)
def test_example_settings_make_a_dag_that_airflow_can_store(example, tmp_path):
    dag = nightly_dag(home=tmp_path, settings=example)
    assert DagSerialization.from_dict(DagSerialization.to_dict(dag)).task_ids == dag.task_ids


def test_the_dag_reads_settings_as_the_commands_do(dag_for):
    dag = dag_for('[Publish]\nPath = "/out"\n[schedule]\nkeep-versions = 3')
    assert {"publish", "prune"} <= set(dag.task_ids)
    with pytest.raises(SeqrecError, match=r"Did you mean schedule\.retries"):
        dag_for("[schedule]\nretry = 1")


def test_training_alone_can_ask_an_executor_for_gpus(dag_for):
    dag = dag_for(train={"executor_config": {"gpus": 8}})
    assert [task.task_id for task in dag.tasks if task.executor_config] == ["train"]
