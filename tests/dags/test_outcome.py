"""What a task makes of its command's end. The commands are the real ones."""

import re
import shlex
import subprocess

import pytest
from airflow.sdk.definitions.param import ParamsDict
from airflow.sdk.exceptions import AirflowException, AirflowFailException

from seqrec_dags import form
from seqrec_dags.nightly import nightly_dag
from seqrec_dags.plugin import note_of
from seqrec_jobs.cli.main import build_parser
from seqrec_jobs.local.server import free_port
from tests.dags.runs import run_of


def dag_with(folder, settings):
    (folder / "it's.toml").write_text(settings)
    return nightly_dag(home=folder / "a home", settings=folder / "it's.toml")


def context(**answers):
    return {"dag_run": run_of("manual"), "params": ParamsDict(form.fields()).validate() | answers}


def test_a_mistake_fails_at_once_with_its_whole_message(tmp_path):
    wait = dag_with(tmp_path, "").get_task("wait")
    with pytest.raises(AirflowFailException) as failure:
        wait.poke(context(overrides=["model.layers=0", "model.celll=gru"]))
    assert [line.split()[:3] for line in str(failure.value).splitlines()] == [
        ["Setting", "model.layers:", "Input"],
        ["Unknown", "setting", "model.celll."],
    ]


def test_a_store_that_is_away_is_tried_again(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    away = f"[mlflow]\ntracking_uri = 'http://me:hidden@127.0.0.1:{free_port()}'"
    with pytest.raises(AirflowException, match="MLflow at") as failure:
        dag_with(tmp_path, away).get_task("register").execute(context())
    assert not isinstance(failure.value, AirflowFailException)
    assert "hidden" not in str(failure.value)


def test_the_commands_in_the_notes_work_as_pasted(tmp_path):
    (tmp_path / "plays.csv").write_text("user_id,track_id,played_at\nann,t1,2024-03-01T10:00Z\n")
    notes = dag_with(tmp_path, f"[input]\npath = '{tmp_path}/plays.csv'").doc_md
    commands = re.findall(r"^    (\S.*)", notes, re.MULTILINE)
    assert len(commands) == 5
    for command in commands:
        assert build_parser().parse_args(shlex.split(command)[1:]).home == str(tmp_path / "a home")
    shown = subprocess.check_output(commands[1], shell=True, text=True, cwd="/", env={})
    assert "1  plays" in shown


def test_a_users_text_stays_text_in_a_note():
    note = note_of({"story": ["Columns that went unused: ![x](http://a/b), <img src=c>."]}, [])
    assert not re.search(r"[][<>]|://", note)
