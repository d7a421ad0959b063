"""Answers at about 1M tracks, beside the release's, for listeners that are not cached.

Each code builds its own model from the same plays, once. A rate is per second of CPU time, so it is
per core and leaves the client out.
"""

import json
import resource
import subprocess
import sys
from pathlib import Path

import httpx
import psutil

from tests import running
from tests.benchmarks.measuring import WORK, generated, report
from tests.benchmarks.release import released
from tests.e2e.serving import served
from tests.e2e.test_serving import serve

SHORT = ("train.epochs=1", "train.fresh_epochs=0", "blend.fit_cases=6000", "evaluate.cases=800")
"""Less fitting changes which tracks an answer has, and not what it costs."""


def built(name, code):
    logs, home = generated(5_000_000, 2_000_000), WORK / f"serving-{name}"
    if not list(home.glob("tables/runs/*/promote.json")):
        files = "--input", logs / "plays", "--tracks", logs / "tracks.parquet"
        command = running.command("run", "--home", home, *files, *(f"--set={s}" for s in SHORT))
        subprocess.run(command, check=True, **code)
    return home


def in_bulk(home, code, requests):
    """A run of one request is taken off, as the cost of starting."""

    def cpu_seconds(some):
        (home / "in").write_text("".join(json.dumps(request) + "\n" for request in some))
        files = "--requests", home / "in", "--output", home / "out"
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.check_output(running.command("recommend", "--home", home, *files), **code)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    return 4 * len(requests) / (cpu_seconds(4 * requests) - cpu_seconds(requests[:1]))


def over_http(address, bodies):
    def cpu_seconds():
        return sum(sum(each.cpu_times()[:2]) for each in psutil.Process().children(True))

    with httpx.Client(timeout=120, trust_env=False) as client:
        for _ in range(2):  # the first round brings the mapped pages in
            before = cpu_seconds()
            for body in bodies:
                client.post(address, json=body).raise_for_status()
    return len(bodies) / (cpu_seconds() - before)


def measured(name, code, home):
    script = [sys.executable, Path(__file__).with_name("one_answer.py"), home, home / "asked"]
    figures = json.loads(subprocess.check_output(script, **code).splitlines()[-1])
    requests, rows = json.loads((home / "asked").read_text())
    figures["bulk_per_s"] = in_bulk(home, code, requests)
    if name == "today":
        with served(home) as client:
            figures["http_per_s"] = over_http(f"{client.base_url}/recommend", requests)
    else:
        bodies = [{"inputs": [r | {"profile": row}]} for r, row in zip(requests, rows, strict=True)]
        for address in serve(next(home.glob("artifacts/models/*/artifacts")), home):
            figures["http_per_s"] = over_http(f"{address}/invocations", bodies)
    report(name, **figures)
    return figures


if __name__ == "__main__":
    codes = {"release": released(), "today": {}}
    homes = {name: built(name, code) for name, code in codes.items()}
    before, now = (measured(name, code, homes[name]) for name, code in codes.items())
    report(
        "Times the release's speed",
        answer=before["answer_ms"] / now["answer_ms"],
        http=now["http_per_s"] / before["http_per_s"],
        bulk=now["bulk_per_s"] / before["bulk_per_s"],
        publish=before["publish_ms"] / now["publish_ms"],
    )
    report("Times scoring the catalogue", answer=now["catalogue_ms"] / now["answer_ms"])
