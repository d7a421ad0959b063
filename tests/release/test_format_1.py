"""What the first release stored opens, answers as it did, and takes another night."""

import json
import subprocess
import sys
from datetime import date
from pathlib import Path

import mlflow
import pyarrow.parquet as pq
import pytest

import seqrec
from seqrec_jobs.config.loading import load_config
from seqrec_jobs.local.airflow_home import AirflowHome
from seqrec_jobs.stages.pipeline import run_stages
from seqrec_jobs.storage.facts import TABLES, WeekFacts
from seqrec_jobs.storage.records import RECORDS, DatasetRecord, PromoteRecord
from seqrec_jobs.storage.runs import Options
from seqrec_jobs.storage.tables import Store
from seqrec_model.evaluation.obedience import disobedience
from tests import homes, running
from tests.release.make import UNFINISHED

THEN_DEFAULT = ["blend.fit_cases=100000", "dataset.max_holdout_plays=500000"]
"""With today's default instead, a night is a full build."""


@pytest.fixture
def home(tmp_path):
    return homes.released(tmp_path)


@pytest.fixture
def pinned(home):
    return json.loads((home.parent / "answers.json").read_text())


def assert_same(answers, expected):
    """Scores may differ in their last digits from one processor to another."""
    for answer, pinned in zip(answers, expected, strict=True):
        tracks = [t | {"score": pytest.approx(t["score"], rel=1e-3)} for t in pinned["tracks"]]
        assert {name: answer[name] for name in pinned} == pinned | {"tracks": tracks}


@pytest.mark.parametrize("version", ["1", "2"])
def test_a_version_answers_as_it_did_but_heeds_feedback(home, pinned, version):
    model = seqrec.load(version, home=home)
    for request, expected in zip(pinned["requests"], pinned["answers"][version], strict=True):
        answer = model.answer(request)
        profile = model.profiles(request.get("user_id", "")) or {"feedback": []}
        if all(isinstance(play, str) for play in request["plays"]) and 4 not in profile["feedback"]:
            assert_same([answer], [expected])
        else:
            assert len(answer["tracks"]) == len(expected["tracks"])
    assert disobedience(model) is None


def test_the_champion_has_the_same_similar_tracks(home, pinned):
    assert_same([seqrec.load(home=home).similar("t0", 5)], [pinned["similar"]])


def test_mlflow_loads_a_version_with_its_own_code_or_beside_ours(home, pinned, monkeypatch):
    folder = next(home.glob("artifacts/models/*/artifacts"))
    request = {"plays": ["t0"], "k": 5}
    expected = [seqrec.load(folder).answer(request)]
    program = (
        "import json, mlflow, sys; model = mlflow.pyfunc.load_model(sys.argv[1]); "
        f"print(json.dumps(model.predict([{request}])))"
    )
    alone = subprocess.check_output([sys.executable, "-c", program, folder], cwd=home)
    assert_same(expected, json.loads(alone))
    monkeypatch.setattr(sys, "path", list(sys.path))  # loading puts the model's code first
    assert_same(mlflow.pyfunc.load_model(str(folder)).predict([request]), expected)


def test_every_table_and_record_opens(home):
    store = Store.of(load_config(home))
    for kind in set(TABLES) - {WeekFacts}:
        keys = [path.name for path in (home / "tables" / kind.stage).iterdir()]
        assert keys
        for key in keys:
            for file in Path(store.get(kind, key).folder).rglob("*.parquet"):
                assert pq.read_table(file).num_columns
    records = list(home.glob("tables/runs/*/*.json"))
    assert len(records) == 20
    for path in records:
        stored = json.loads(path.read_text())
        opened = RECORDS[path.stem].model_validate(stored).to_json()
        assert {name: opened[name] for name in stored} == stored


def test_the_next_night_continues_from_the_champion_on_the_new_days_alone(home):
    run = run_stages(load_config(home, None, THEN_DEFAULT), date(2024, 3, 9), Options(), "promote")
    assert run.record(DatasetRecord).reason == "days changed since version 2: 2"
    assert run.record(DatasetRecord).parent == 2
    assert run.record(PromoteRecord).promoted
    assert seqrec.load(home=home).recommend(["t0"], user_id="u3")["personalized"]


def test_an_unfinished_training_resumes_from_its_checkpoint(home):
    command = running.command(
        "train", "--home", home, *UNFINISHED, *(f"--set={given}" for given in THEN_DEFAULT)
    )
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Resuming at epoch 2" in done.stderr


def test_its_airflow_gets_the_new_module_and_keeps_the_users_lines(home):
    path = home / "airflow/config/airflow_local_settings.py"
    path.write_text(path.read_text() + "print('mine')\n")
    AirflowHome(load_config(home)).write()
    assert subprocess.check_output([sys.executable, path], text=True) == "mine\n"
