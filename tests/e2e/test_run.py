"""`seqrec run`, and the commands that use its model."""

import csv
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from mlflow import MlflowClient

from tests import running
from tests.calling import refusal, seqrec, text
from tests.homes import DAILY_PLAYS


def test_the_report(trained):
    _, report = trained
    funnel, systems = report["funnel"], report["systems"]
    assert (report["as_of"], report["model_version"], report["promoted"]) == ("2024-03-09", 1, True)
    assert funnel["plays"] == 8 * DAILY_PLAYS
    fates = [funnel[reason] for reason in ("too_short", "too_long", "all_skipped", "kept")]
    assert min(fates) > 0
    assert sum(fates) == funnel["sessions"]
    assert report["train"]["processes"] == 2
    assert report["metrics"]["hit_rate_20"] == systems["blend"]["hit_rate_20"]
    # A hundred cases cannot tell it from next-track counts, which generated listeners follow.
    assert systems["blend"]["ndcg_20"] > 1.5 * systems["session_knn"]["ndcg_20"]
    assert systems["network"]["mrr_20"] > 3 * systems["popularity"]["mrr_20"]


def test_mlflow_has_the_run_and_a_model_without_listeners(trained):
    home, report = trained
    client = MlflowClient(f"sqlite:///{home}/mlflow.db")
    run, version = (
        client.get_run(report["run_id"]),
        client.get_model_version_by_alias("seqrec", "champion"),
    )
    assert version.run_id == report["run_id"]
    assert (run.info.status, run.data.params["train.epochs"]) == ("FINISHED", "3")
    assert run.data.metrics["funnel.kept"] == report["funnel"]["kept"]
    assert run.data.metrics["mrr_20"] == report["metrics"]["mrr_20"]
    assert run.inputs.dataset_inputs[0].dataset.digest == version.tags["dataset"]
    for part in ("positive", "negative"):
        history = client.get_metric_history(run.info.run_id, f"epoch.{part}_loss")
        assert len(history) == report["train"]["older_epochs"]
    assert len(client.list_artifacts(run.info.run_id, "plots")) == 4
    [bundle] = home.glob("artifacts/models/*/artifacts/artifacts/bundle")
    assert {path.suffix for path in bundle.rglob("*.*")} == {".npy", ".json", ".arrow", ".txt"}
    assert b"u10" not in (bundle / "tracks.arrow").read_bytes()


def test_recommend_in_bulk_equals_one_by_one_and_python(trained, recommender, tmp_path):
    requests = [
        {"user_id": "u3", "plays": [{"track_id": "t0"}, {"track_id": "t1", "skipped": True}]},
        {"plays": [{"track_id": "nothing"}], "k": 2},
        {"plays": []},
    ]
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(request) + "\n" for request in requests))
    home = "--home", trained[0]
    seqrec(
        "recommend",
        *home,
        "--requests",
        tmp_path / "in.jsonl",
        "--output",
        tmp_path / "out.jsonl",
        "-k",
        5,
    )
    answers = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert answers == list(recommender.answer_all(requests, k=5))
    assert [len(answer["tracks"]) for answer in answers] == [5, 2, 5]
    assert answers[0] == seqrec(
        "recommend", *home, "t0", "--skipped", "t1", "--user", "u3", "-k", 5
    )

    (tmp_path / "in.jsonl").write_text('{"plays": []}\n{"plays": [], "k": 0}\n')
    message = refusal(
        "recommend", *home, "--requests", tmp_path / "in.jsonl", "--output", tmp_path / "out.jsonl"
    )
    assert "Request 2: k:" in message
    assert (
        len((tmp_path / "out.jsonl").read_text().splitlines()) == 3
    )  # the earlier output is whole


def test_a_playlist_as_csv(trained, recommender):
    output = text(
        "playlist",
        "--home",
        trained[0],
        "artist 0 - album 0, no. 1",
        "--length",
        8,
        "--seed",
        3,
        "--csv",
    )
    rows, expected = (
        list(csv.DictReader(io.StringIO(output))),
        recommender.playlist(["t0"], 8, temperature=0.7, seed=3),
    )
    assert [(r["track_id"], r["title"]) for r in rows] == [
        (t["track_id"], t["title"]) for t in expected["tracks"]
    ]


def test_every_active_listener_is_published(trained):
    rows = pq.read_table(trained[1]["published"]).to_pylist()
    assert sorted(row["user_id"] for row in rows) == sorted(
        pq.read_table(trained[0].parent / "plays")["user_id"].unique().to_pylist()
    )
    assert {(len(row["tracks"]), len(row["playlist"]), row["model_version"]) for row in rows} == {
        (20, 3, 1)
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "No input"),
        (["run", "--input", "nowhere.csv"], "nowhere.csv"),
        (["run", "--set", "model.layer=1"], "Did you mean model.layers?"),
        (["run", "--as-of", "yesterday"], "is not a date"),
        (["train", "--as-of", "2024-01-01"], "Stage dataset has not run"),
        (["recommend", "t1"], "has no model yet"),
    ],
)
def test_mistakes_get_a_message(tmp_path, arguments, message):
    assert message in refusal(*arguments, "--home", tmp_path)


def test_a_mistake_ends_the_process_with_its_message_alone(tmp_path):
    assert "No input" in running.refusal("wait", "--as-of=2024-01-01", "--home", tmp_path)


def test_a_diverging_run_registers_nothing(tmp_path, logs):
    plays, home = logs / "plays/date=2024-03-12", ("--home", tmp_path)
    assert "diverged" in refusal(
        "run", *home, "--input", plays, "--set", "train.table_learning_rate=1e6"
    )
    assert seqrec("status", *home)["versions"] == []


@pytest.mark.parametrize("arguments", [["--help"], ["status"], ["recommend", "t1"]], ids=str)
def test_light_commands_import_no_spark_or_airflow(trained, arguments):
    call = [sys.executable, "-v", "-m", "seqrec_jobs", *arguments, "--home", trained[0]]
    trace = subprocess.run(call, capture_output=True, text=True, check=True).stderr
    imported = set(re.findall(r"^import '(\w+)", trace, re.MULTILINE))
    assert "seqrec_jobs" in imported
    assert not imported & {"pyspark", "airflow", "py4j"}
    assert ("torch" in imported) == (arguments[0] == "recommend")


def test_the_settings_page_is_current(tmp_path):
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    assert text("settings", "--markdown", "--home", tmp_path) in page, "run `make docs`"
