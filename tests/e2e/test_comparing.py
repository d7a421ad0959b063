"""Figures that say which plays they are on, and MLflow's pages and buttons."""

import json
from datetime import datetime

import mlflow
import pytest

import seqrec
from seqrec_jobs.storage.story import story
from tests.homes import march


def run_of(service, version):
    return service.registry.client.get_run(service.registry.get(version).run_id)


def hit_rate(model, rows):
    """By the public API. Generated sessions are hours apart."""
    hits, rows = [], rows.sort_values(["user_id", "played_at"], kind="stable")
    silence = rows.groupby("user_id").played_at.diff().dt.total_seconds().fillna(1e9)
    for (user, _), plays in rows.groupby([rows.user_id, (silence > 2100).cumsum()]):
        session = model.session(user_id=user)
        for place, play in enumerate(plays.drop(columns="played_at").to_dict("records")):
            if place and not play["skipped"]:
                offered = [track["track_id"] for track in session.recommend()["tracks"]]
                hits.append(play["track_id"] in offered)
            session.play(play)
    return sum(hits) / len(hits)


def test_a_warm_start_reports_its_own_accuracy_and_its_parent_gets_the_next_days(
    service, two_nights
):
    first, second = (run_of(service, version).data for version in (1, 2))
    assert second.tags["scored"] == "sessions since 2024-03-09 that were kept from it"
    assert second.metrics["hit_rate_20"] == two_nights[1]["metrics"]["hit_rate_20"]
    assert "next_day.hit_rate_20" not in second.metrics
    again = service.call("score", "--input", service.file(9), "--model", 1)
    assert first.metrics["next_day.hit_rate_20"] == again["model"]["hit_rate_20"]
    shown = service.text("status")
    assert f"{again['model']['hit_rate_20']:.3f} on {again['cases']} plays" in shown
    assert "plays of the holdout from 2024-03-0" in shown
    plots = service.registry.client.list_artifacts(run_of(service, 2).info.run_id, "plots")
    assert "plots/nights.png" in [plot.path for plot in plots]


def test_score_compares_two_versions_on_the_same_plays(service):
    rows = service.rows(11).groupby("user_id").head(40)  # so that no session is cut
    rows.to_csv(log := service.folder / "later.csv", index=False)
    tables = sorted(service.home.glob("tables/*/*"))
    done = service.call("score", "--input", log, "--against", 1, "--set=evaluate.cases=9999")
    rates = [hit_rate(seqrec.load(version, home=service.home), rows) for version in (2, 1)]
    assert [done[side]["hit_rate_20"] for side in ("model", "against")] == pytest.approx(
        rates, abs=0.003
    )
    gain, own = done["difference"], done["model"]
    assert gain["hit_rate_20"] == pytest.approx(own["hit_rate_20"] - done["against"]["hit_rate_20"])
    assert (
        0
        < gain["hit_rate_20_high"] - gain["hit_rate_20"]
        < own["hit_rate_20_high"] - own["hit_rate_20"]
    )
    assert done["warnings"] == []
    logged = service.registry.client.get_run(done["run_id"]).data.metrics
    assert logged["score.difference.hit_rate_20_low"] == gain["hit_rate_20_low"]
    assert sorted(service.home.glob("tables/*/*")) == tables


def test_score_warns_of_plays_that_a_version_has_learnt(service):
    done = service.call("score", "--input", service.file(9), "--against", 1)
    assert (done["model"]["trained_on"], done["against"]["trained_on"]) == (done["cases"], 0)
    [warning] = done["warnings"]
    assert "version 2 has learnt" in warning
    assert "no session" in service.refusal(
        "score", "--input", service.file(9), "--since", march(10)
    )


def test_a_run_and_its_version_explain_themselves(service, trained):
    run, client, report = run_of(service, 1), service.registry.client, trained[1]
    note = run.data.tags["mlflow.note.content"]
    for words in (
        f"{report['funnel']['kept']:,} kept",
        "version 1, for 2024-03-09",
        "`hit_rate_20`",
    ):
        assert words in note
    assert "is the champion" in client.get_model_version("seqrec", "1").description
    seconds = (run.info.end_time - run.info.start_time) / 1000
    assert seconds > 0.9 * (
        sum(report["stage_seconds"].values()) - report["stage_seconds"]["publish"]
    )
    older = client.get_metric_history(run.info.run_id, "epoch.positive_loss")
    newest = client.get_metric_history(run.info.run_id, "newest_pass.positive_loss")
    assert (len(older) + 1, len(newest)) == (len(report["train"]["curves"]), 1)
    model = client.get_logged_model(service.registry.get(1).source.removeprefix("models:/"))
    assert json.loads(model.tags["mlflow.modelVersions"]) == [{"name": "seqrec", "version": 1}]


def test_the_register_and_promote_buttons_leave_it_working(service):
    client, first = service.registry.client, service.registry.get(1)
    mlflow.set_tracking_uri(service.registry.uri)  # its registry looks the model up there
    client.create_model_version("seqrec", first.source, first.run_id)
    client.create_model_version("seqrec", str(service.folder))  # someone else's model
    client.copy_model_version("models:/seqrec/2", "elsewhere")
    assert [v["version"] for v in service.call("status")["versions"]] == [3, 2, 1]
    assert "that seqrec made" in service.refusal("promote", 4)
    service.call("promote", 3)
    assert service.call("prune", "--keep=0")["versions"] == []
    assert service.call("recommend", "t0", "--user=u3")["model_version"] == 3
    assert mlflow.pyfunc.load_model("models:/elsewhere/1").predict({"plays": ["t0"]})


def test_the_delete_buttons_leave_it_working(service):
    registry, second = service.registry, service.registry.get(2)
    registry.client.delete_logged_model(registry.get(1).source.removeprefix("models:/"))
    registry.client.delete_run(second.run_id)
    assert service.call("status")["champion"]["hit_rate_20"] is None
    registry.client.delete_experiment(registry.experiment_id)
    run = service.night(10, f"publish.path={service.published}", link="http://127.0.0.1:1/run")
    assert "version 2, for 2024-03-10, is the champion" in story(run)[-1]
    assert registry.run(second.run_id)
    registry.client.delete_run(second.run_id)
    service.deliver(10)
    started = datetime.now().astimezone().timestamp()
    assert (
        "version 3, for 2024-03-11, is the champion"
        in story(service.night(11, link="http://127.0.0.1:1/a b"))[-1]
    )
    third = run_of(service, 3)
    assert third.info.start_time / 1000 == pytest.approx(started, abs=2)
    assert (
        "[This run in Airflow](http://127.0.0.1:1/a%20b)" in third.data.tags["mlflow.note.content"]
    )
    assert service.call("prune", "--keep=0")["versions"] == [1]
