"""`mlflow models serve` on a copy of the registered model, away from its home."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mlflow
import psutil
import pytest

from tests.calling import seqrec


def post(address, body):
    request = urllib.request.Request(
        f"{address}/invocations", json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            request, timeout=60
        ) as reply:
            return reply.status, json.load(reply)
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def serve(model, folder):
    """Yield the address of a server of the model's folder."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [
        "mlflow",
        "models",
        "serve",
        "-m",
        str(model),
        "-p",
        str(port),
        "--env-manager",
        "local",
    ]
    with (folder / "server.log").open("w") as log:
        process = subprocess.Popen(
            command, cwd=folder, env=os.environ | {"PATH": path}, stdout=log, stderr=log
        )
    try:
        for _ in range(360):
            assert process.poll() is None, (folder / "server.log").read_text()
            try:
                post(f"http://127.0.0.1:{port}", {"plays": []})
                break
            except OSError:
                time.sleep(0.5)
        yield f"http://127.0.0.1:{port}"
    finally:
        for each in [*psutil.Process(process.pid).children(recursive=True), process]:
            each.kill()
        process.wait()


@pytest.fixture(scope="module")
def server(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    home = shutil.copytree(trained[0], folder / "home", symlinks=True)
    seqrec("status", "--home", home)  # makes the store name the copy's own files
    mlflow.set_tracking_uri(f"sqlite:///{home}/mlflow.db")
    source = mlflow.artifacts.download_artifacts(
        "models:/seqrec@champion", dst_path=folder / "model"
    )
    shutil.rmtree(home)
    serving = serve(source, folder)
    address = next(serving)
    yield address
    serving.close()


def test_the_server_answers_as_the_command_line_does(server, trained, recommender):
    request = {"plays": [{"track_id": "t0"}, {"track_id": "t1", "skipped": True}], "k": 7}
    expected = seqrec(
        "recommend", "--home", trained[0], "t0", "--skipped", "t1", "--user", "u3", "-k", 7
    )
    request |= {"user_id": "u3", "profile": recommender.profiles("u3")}
    for body in ({"inputs": [request]}, {"inputs": request}, {"dataframe_records": [request]}):
        assert post(server, body) == (200, {"predictions": [expected]})


def test_a_mixed_batch_is_answered_request_by_request(server, recommender):
    requests = [
        {"plays": [{"track_id": "t3", "ms_played": 4000}, {"track_id": "007"}], "k": 3},
        {"plays": []},
        {
            "plays": ["t9", {"track_id": 7}],
            "user_id": None,
            "exclude": ["t0", "t1"],
            "genre": "rock",
        },
        {
            "plays": ["t9"],
            "playlist": True,
            "temperature": 0.5,
            "seed": 4,
            "profile": recommender.profiles("u5"),
        },
    ]
    assert post(server, {"inputs": requests}) == (
        200,
        {"predictions": list(recommender.answer_all(requests))},
    )


def test_a_listener_that_it_cannot_look_up_is_not_called_personalised(server):
    _, reply = post(server, {"inputs": [{"plays": ["t0"], "user_id": "u3"}, {"plays": ["t0"]}]})
    assert [answer["personalized"] for answer in reply["predictions"]] == [False, True]


@pytest.mark.parametrize(
    ("requests", "cause"),
    [
        ([{"k": 3}], "plays"),
        ([{"plays": [], "k": 5000}], "k: Input should be less than or equal to 1000"),
        ([{"plays": []}, {"plays": [{"id": "t1"}]}], "Request 2: plays.0.track_id: Field required"),
        ([{"plays": ["t1"] * 1001}], "at most 1000 items"),
        ([{"plays": []}] * 1001, "at most 1000 requests"),
        ([{"plays": ["t0"], "excludes": ["t1"]}], "excludes: Extra inputs are not permitted"),
        ([{"plays": ["t0"], "k": 1000, "playlist": True}] * 1000, "Ask for less at once"),
    ],
)
def test_bad_requests_get_a_400_with_the_cause(server, requests, cause):
    status, message = post(server, {"inputs": requests})
    assert status == 400
    assert cause in message


@pytest.mark.parametrize("seconds", [1, pytest.param(60, marks=pytest.mark.slow)])
def test_concurrent_clients_get_their_own_answers(server, recommender, seconds):
    def client(number):
        request = {
            "plays": [f"t{number * 31}"],
            "k": number + 1,
            "profile": recommender.profiles(f"u{number}"),
        }
        expected, answers, end = recommender.answer(request), 0, time.monotonic() + seconds
        while time.monotonic() < end:
            assert post(server, {"inputs": [request]}) == (200, {"predictions": [expected]})
            answers += 1
        return answers

    with ThreadPoolExecutor(16) as pool:
        assert min(pool.map(client, range(16))) > 0
