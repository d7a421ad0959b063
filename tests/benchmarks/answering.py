"""Answers on one core, through each interface, with the model that `nightly` left."""

import json
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
import torch

import seqrec
from seqrec_jobs.config import load_config
from seqrec_jobs.training.registry import Registry
from tests import running
from tests.benchmarks.measuring import report, seconds
from tests.benchmarks.nightly import HOME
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
    states = np.stack([s.query.hidden for s in sessions if s.query.hidden is not None])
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
        ("no listener", [r | {"user_id": None} for r in requests]),
    ):
        blended = milliseconds(recommender.answer, some)
        report(f"Blended answer, {label}", **blended, times_alone=alone / blended["p50_ms"])
    report(
        "Playlist of 30", **milliseconds(lambda r: recommender.playlist(r["plays"]), requests[:50])
    )


def on_the_command_line(requests, folder):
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
        imports = best([sys.executable, "-c", needs])
        report(
            f"seqrec {arguments[0]}",
            seconds=best(running.command(*arguments, "--home", HOME)),
            imports=imports,
        )
    (folder / "in").write_text("".join(json.dumps(request) + "\n" for request in requests * 10))
    bulk = "recommend", "--home", HOME, "--requests", folder / "in", "--output", folder / "out"
    report(
        "seqrec recommend --requests",
        per_second=10 * len(requests) / seconds(lambda: running.text(*bulk)),
    )


def main():
    torch.set_num_threads(1)
    recommender = seqrec.load(home=HOME)
    requests, registry = requests_of(recommender, 1000), Registry(load_config(HOME))
    in_python(recommender, requests)
    with tempfile.TemporaryDirectory() as folder:
        on_the_command_line(requests, Path(folder))
        for address in serve(registry.folder(registry.get("champion")), Path(folder)):
            report(
                "HTTP", **milliseconds(lambda r, to=address: post(to, {"inputs": [r]}), requests)
            )
            report(
                "HTTP, 1,000 at once",
                seconds=seconds(lambda to=address: post(to, {"inputs": requests})),
            )


if __name__ == "__main__":
    main()
