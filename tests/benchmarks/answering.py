"""Answers on one core, through each interface, with the models that `nightly` left.

Arguments: the names of its sizes.
"""

import json
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
import psutil
import torch

import seqrec
from seqrec_jobs.config.loading import load_config
from seqrec_jobs.registry.client import Registry
from tests import running
from tests.benchmarks.measuring import measured, report, seconds
from tests.benchmarks.nightly import SIZES, home_of
from tests.e2e.test_serving import post, serve


def milliseconds(work, items):
    times = [seconds(lambda item=item: work(item)) * 1000 for item in items]
    return {
        "p50_ms": np.median(times),
        "p99_ms": np.percentile(times, 99),
        "mean_ms": np.mean(times),
    }


def requests_of(recommender, count):
    """Listeners' newest plays, 1 to 20 of them."""
    profiles = filter(None, (recommender.profiles(f"u{n}") for n in range(10 * count)))
    return [
        {"user_id": row["user_id"], "plays": row["track_ids"][-1 - n % 20 :]}
        for n, row in enumerate(islice(profiles, count))
    ]


def in_python(recommender, requests):
    network, sessions = recommender.model.network, [recommender.session() for _ in requests]
    for session, request in zip(sessions, requests, strict=True):
        session.play(*request["plays"])
    states = np.stack([s.query.states[0] for s in sessions if s.query.states is not None])
    table, queries = torch.randn(network.embedding.weight.shape), torch.from_numpy(states)
    alone = milliseconds(lambda state: (table @ state).topk(20), queries[:30])["p50_ms"]
    batched = (
        min(seconds(lambda: (queries[:128] @ table.T).topk(20)) for _ in range(3)) * 1000 / 128
    )
    report(f"Scoring {len(table):,} tracks", alone_ms=alone, batched_ms=batched)
    for request in requests:  # bring the mapped pages in
        recommender.answer(request)
    exact = milliseconds(lambda state: network.output.top(state, 20), states)
    report("Exact top 20", **exact, times_batched=batched / exact["mean_ms"])
    for label, some in (
        ("new listener each time", requests),
        ("listeners seen before", requests[-100:] * 10),
        ("no listener", [r | {"user_id": None} for r in requests]),
    ):
        blended = milliseconds(recommender.answer, some)
        report(f"Blended answer, {label}", **blended, times_alone=alone / blended["p50_ms"])
    users = [request["user_id"] for request in requests]
    report("  of a new listener: reading the row", **milliseconds(recommender.profiles, users))
    rows = list(map(recommender.profiles, users))
    report("  and making arrays of it", **milliseconds(recommender.model.history, rows))
    report(
        "Playlist of 30", **milliseconds(lambda r: recommender.playlist(r["plays"]), requests[:50])
    )


def on_the_command_line(home, requests, folder):
    def best(command):
        return min(
            seconds(lambda: subprocess.run(command, capture_output=True, check=True))
            for _ in range(3)
        )

    store = "import mlflow.store.tracking.sqlalchemy_store"
    store += ", mlflow.store.model_registry.sqlalchemy_store"
    for arguments, needs in (
        (["--help"], "import pydantic"),
        (["status"], store),
        (["recommend", "t1"], f"{store}, torch, numba"),
    ):
        imports, command = (
            best([sys.executable, "-c", needs]),
            running.command(*arguments, "--home", home),
        )
        report(
            f"seqrec {arguments[0]}",
            seconds=best(command),
            imports=imports,
            GiB=measured(command)[2],
        )
    (folder / "in").write_text("".join(json.dumps(request) + "\n" for request in requests * 10))
    bulk = "recommend", "--home", home, "--requests", folder / "in", "--output", folder / "out"
    _, wall, peak = measured(running.command(*bulk))
    report("seqrec recommend --requests", per_second=10 * len(requests) / wall, GiB=peak)


def every_interface(home):
    torch.set_num_threads(1)
    recommender = seqrec.load(home=home)
    requests, registry = requests_of(recommender, 1000), Registry(load_config(home))
    in_python(recommender, requests)
    with tempfile.TemporaryDirectory() as folder:
        on_the_command_line(home, requests, Path(folder))
        for address in serve(registry.folder(registry.get("champion")), Path(folder)):
            report(
                "HTTP", **milliseconds(lambda r, to=address: post(to, {"inputs": [r]}), requests)
            )
            report(
                f"HTTP, {len(requests):,} at once",
                seconds=seconds(lambda to=address: post(to, {"inputs": requests})),
                GiB=sum(c.memory_full_info().pss for c in psutil.Process().children(True)) / 2**30,
            )


if __name__ == "__main__":
    for name in sys.argv[1:] or SIZES:
        print(name, flush=True)
        every_interface(home_of(name))
