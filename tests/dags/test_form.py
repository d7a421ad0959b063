from datetime import date

import pytest
from airflow.sdk.definitions.param import ParamsDict
from airflow.sdk.exceptions import AirflowFailException, ParamValidationError

from seqrec_dags import form
from seqrec_dags.turns import place_in_line
from tests.dags.runs import run_of


def request(run, **answers):
    params = ParamsDict(form.fields())
    params.update(answers)
    return form.RunForm.of({"dag_run": run, "params": params.validate()})


@pytest.mark.parametrize(
    ("run", "answer", "day"),
    [
        pytest.param(run_of(), None, 11, id="a-night-learns-from-the-days-before-it"),
        pytest.param(run_of("manual", logical_date=None), None, 11, id="no-logical-date"),
        pytest.param(run_of("manual", "2024-12-11T20:00:00-08:00"), None, 12, id="dates-are-utc"),
        pytest.param(run_of("manual"), "2024-12-01", 1, id="the-form-names-a-date"),
        pytest.param(run_of("backfill"), None, 11, id="a-backfill-keeps-its-dates"),
    ],
)
def test_the_date_of_a_run(run, answer, day):
    assert request(run, as_of=answer).as_of == date(2024, 12, day)


def test_a_date_for_a_backfill_is_refused_and_not_dropped():
    with pytest.raises(AirflowFailException, match="As of"):
        request(run_of("backfill"), as_of="2024-12-01")


@pytest.mark.parametrize(
    "answers", [{"as_of": "yesterday"}, {"overrides": "a=1"}, {"train": "some"}, {"promote": "yes"}]
)
def test_the_form_refuses(answers):
    with pytest.raises(ParamValidationError):
        request(run_of("manual"), **answers)


def test_an_override_is_one_argument_whatever_it_holds():
    text = "input.path=a b'; $(c) {{ 1 + 1 }}"
    arguments = request(run_of("manual"), overrides=[text, " ", "--home=x"]).arguments("train")
    assert arguments[2:] == [f"--set={text}", "--set=--home=x"]


@pytest.mark.parametrize("key", ["train.nodes", "storage.root", "spark.master", "publish.path"])
def test_one_run_cannot_move_the_pipeline(key):
    for spelling in (f" {key}", key.title()):
        with pytest.raises(AirflowFailException, match=f"cannot change {key}"):
            request(run_of("manual"), overrides=[f"{spelling}=2"])


@pytest.mark.parametrize(
    ("run_type", "command", "flags"),
    [
        ("scheduled", "promote", ["--promote"]),
        ("manual", "promote", ["--promote"]),
        ("backfill", "promote", ["--promote"]),
        ("manual", "ingest", ["--reprocess"]),
        ("manual", "sessionize", ["--reprocess"]),
        ("scheduled", "train", []),
    ],
)
def test_each_flag_reaches_only_its_stage(run_type, command, flags):
    run = run_of(run_type)
    arguments = request(run, promote=True, reprocess=True).arguments(command)
    assert arguments == ["--as-of=2024-12-11", f"--run-id={run.run_id}", *flags]


def test_the_night_goes_first_and_a_backfill_last_oldest_date_first():
    line = [
        run_of("scheduled"),
        run_of("manual", "2024-12-10T09:00:00+00:00", logical_date=None),
        run_of("backfill", "2024-11-01T02:00:00+00:00"),
        run_of("backfill", "2024-11-02T02:00:00+00:00"),
    ]
    places = [place_in_line(run) for run in line]
    assert places == sorted(places)
