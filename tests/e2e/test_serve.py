"""`seqrec serve` and `seqrec export`."""

import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest
from prometheus_client.parser import text_string_to_metric_families

import seqrec
from seqrec_jobs.serving.live import Live
from tests import calling
from tests.e2e.serving import served
from tests.e2e.stack import until

TOKEN = "0123456789abcdef"


@pytest.fixture(scope="module")
def home(two_nights, tmp_path_factory):
    return two_nights[0].copy(tmp_path_factory.mktemp("served") / "service").home


@pytest.fixture(scope="module")
def client(home):
    with served(home) as client:
        yield client


def metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}


@pytest.mark.parametrize(
    ("path", "body", "arguments"),
    [
        (
            "recommend",
            {"plays": ["t0", {"track_id": "t1", "skipped": True}], "user_id": "u3", "k": 7},
            "t0 --skipped t1 --user u3 -k 7",
        ),
        ("recommend", {"plays": [], "user_id": "u3", "explain": True}, "--user u3 --explain"),
        ("playlist", {"plays": ["t0", "zz"], "exclude": ["t1"]}, "t0 zz --exclude t1"),
        ("similar", {"track_id": "t0", "k": 5}, "t0 -k 5"),
    ],
)
def test_it_answers_as_the_command_line_does(client, home, path, body, arguments):
    answer = client.post(f"/{path}", json=body).json()
    assert answer == calling.seqrec(path, *arguments.split(), "--home", home)
    assert (answer["model_version"], answer["personalized"]) == (2, True)


def test_a_listener_is_looked_up_as_their_row_would_be_read(client, home):
    model = seqrec.load(home=home)
    for user in ("u1", "u3", "u8", "nobody"):
        by_row = model.recommend(["t0"], profile=model.profiles(user))
        assert client.post("/recommend", json={"plays": ["t0"], "user_id": user}).json() == by_row
        assert (by_row == model.recommend(["t0"])) == (user == "nobody")


@pytest.mark.parametrize(
    ("content", "status", "cause"),
    [
        ('{"plays": ["t0"], "excludes": ["t1"]}', 400, "excludes: Extra inputs"),
        ('{"plays": ["t0"], "k": 5000}', 400, "k: Input should be less"),
        ('{"plays": ["t0"], "genre": "polka"}', 400, "No track has the genre"),
        ('{"plays": [{"track_id": "t0", "ms_played": NaN}]}', 400, "finite"),
        ('[{"plays": []}]', 400, "valid dictionary"),
        ("{", 400, "not JSON"),
        ("[" * 10_000, 400, "not JSON"),
        (f'{{"plays": {[1] * 1000}, "k": 1000, "playlist": true}}', 400, "Ask for less"),
        (
            f'{{"plays": [], "k": 300, "playlist": true, "exclude": {[1] * 9000}}}',
            400,
            "Ask for less",
        ),
        (" " * 5_000_000, 413, "bytes at most"),
    ],
    ids=range(10),
)
def test_a_bad_request_is_refused_with_its_cause(client, content, status, cause):
    reply = client.post("/recommend", content=content)
    assert reply.status_code == status
    assert cause in reply.json()["detail"]


def test_overload_is_turned_away_and_health_still_answers(client):
    def ask(_):
        return client.post("/playlist", json={"plays": ["t0"], "k": 400, "max_per_artist": 0})

    with ThreadPoolExecutor(12) as pool:
        replies = pool.map(ask, range(12))
        assert client.get("/health").json()["status"] == "ok"
        replies = list(replies)
    assert {reply.status_code for reply in replies} == {200, 503}
    assert {r.headers["Retry-After"] for r in replies if r.status_code == 503} == {"1"}


def test_metrics_count_answers_errors_and_unknown_tracks_and_logs_name_nobody(client):
    before = metrics(client)
    client.post("/recommend", json={"plays": ["t0", "secret-track"], "user_id": "secret-user"})
    client.post("/recommend?user=secret", json={"plays": "secret-track"})
    after = metrics(client)
    for key, rise in {
        ("seqrec_requests_total", "/recommend", "200"): 1,
        ("seqrec_requests_total", "/recommend", "400"): 1,
        ("seqrec_request_seconds_count", "/recommend"): 2,
        ("seqrec_unknown_tracks_total",): 1,
    }.items():
        assert after[key] - before.get(key, 0) == rise
    assert after["seqrec_model_version",] == 2
    assert after["seqrec_model_age_seconds",] == pytest.approx(time.time() - 1710028800, abs=60)
    assert "secret" not in client.log.read_text()


def test_it_leaves_alone_the_store_of_a_home_that_is_mounted_elsewhere_too(service):
    home, live = service.home, Live(service.config, "champion")
    live.look()
    assert (live.recommender.version, live.problem) == (2, "")
    with closing(sqlite3.connect(home / "mlflow.db")) as store:
        [(place,)] = store.execute("SELECT artifact_location FROM experiments WHERE name='seqrec'")
    assert str(home) not in place


def test_openapi_has_the_request_types(client):
    api = client.get("/openapi.json").json()
    for path in ("/recommend", "/playlist", "/similar"):
        name = api["paths"][path]["post"]["requestBody"]["content"]["application/json"]["schema"]
        schema = api["components"]["schemas"][name["$ref"].rpartition("/")[2]]
        assert schema["additionalProperties"] is False
    assert "model_version" in api["components"]["schemas"]["Answer"]["required"]


def test_without_a_token_it_is_for_loopback_alone(client, home):
    sockets = psutil.Process(client.process.pid).net_connections()
    assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    rebound = client.post("/recommend", json={"plays": []}, headers={"Host": "example.com"})
    assert rebound.status_code == 403
    assert "SEQREC_TOKEN" in calling.refusal("serve", "--home", home, "--host", "0.0.0.0")
    assert "in use" in calling.refusal("serve", "--home", home, "--port", client.base_url.port)


def test_32_clients_through_a_rollback_a_promotion_a_broken_version_a_block_and_a_forget(service):
    def request(number):
        return {"plays": [f"t{number * 17}"], "user_id": f"u{number}", "k": 3 + number}

    def expected(version):
        model = seqrec.load(version, home=service.home)
        return [model.answer(request(number)) for number in range(32)]

    answers, seen, done = {1: expected(1), 2: expected(2)}, [0] * 32, threading.Event()

    def keep_asking(number):
        while not done.wait(0.3):
            reply = client.post("/recommend", json=request(number))
            assert reply.status_code == 200
            seen[number] = reply.json()["model_version"]
            assert reply.json() == answers[seen[number]][number]

    def everyone_gets(version):
        seen[:] = [0] * 32
        until(lambda: set(seen) == {version} or any(asker.done() for asker in askers), 60)

    def soon(body, condition):
        """Each worker follows for itself, so ask often enough to meet both."""
        replies = lambda: (client.post("/recommend", json=body).json() for _ in range(20))  # noqa: E731
        until(lambda: all(map(condition, replies())), 60)

    with served(service.home, "--workers=2", SEQREC_TOKEN=TOKEN) as client:
        for wrong in ({}, {"Authorization": f"Bearer {TOKEN}x"}):
            assert client.post("/recommend", json=request(0), headers=wrong).status_code == 401
            assert client.get("/metrics", headers=wrong).status_code == 401
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        with ThreadPoolExecutor(32) as pool:
            askers = [pool.submit(keep_asking, number) for number in range(32)]
            try:
                everyone_gets(2)
                service.call("promote", "previous")
                everyone_gets(1)
                service.call("promote", "2")
                everyone_gets(2)

                broken = next(service.bundle(1).glob("network/embedding.weight*"))
                broken.with_suffix(".new").write_bytes(bytes(broken.stat().st_size))
                broken.with_suffix(".new").replace(broken)
                service.registry.client.set_registered_model_alias("seqrec", "champion", "1")
                until(lambda: client.log.read_text().count("Version 1 is damaged") == 2, 60)
                everyone_gets(2)
                assert metrics(client)["seqrec_model_behind",] == 1
                service.registry.client.set_registered_model_alias("seqrec", "champion", "2")

                store = (service.home / "mlflow.db").rename(service.home / "away")
                until(lambda: client.log.read_text().count("has no model") == 2, 60)
                everyone_gets(2)
                store.rename(service.home / "mlflow.db")
            finally:
                done.set()
            for asker in askers:
                asker.result()

        best = answers[2][3]["tracks"][0]["track_id"]
        service.call("block", best)
        soon(request(3), lambda answer: best not in [t["track_id"] for t in answer["tracks"]])
        soon({"plays": [], "user_id": "u3"}, lambda answer: answer["personalized"])
        service.call("forget", "u3")
        soon({"plays": [], "user_id": "u3"}, lambda answer: not answer["personalized"])


def test_exported_vectors_rank_as_similar_does(home, tmp_path):
    done = calling.seqrec("export", "--home", home, "--output", tmp_path / "vectors.parquet")
    table = pq.read_table(done["output"])
    ids, vectors = table["track_id"].to_pylist(), np.stack(table["vector"].to_numpy())
    assert sorted(ids) == sorted(f"t{number}" for number in range(600))
    nearest = np.argsort(-vectors @ vectors[ids.index("t7")])[1:6]
    similar = seqrec.load(home=home).similar("t7", 5)["tracks"]
    assert [ids[row] for row in nearest] == [track["track_id"] for track in similar]
