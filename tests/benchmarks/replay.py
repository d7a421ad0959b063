"""Replay the last 14 days of `listens` night by night; `accuracy listens` is the full retrain."""

import shutil
from datetime import date, timedelta

from tests.benchmarks.accuracy import refereed
from tests.benchmarks.measuring import WORK, measured_seqrec, real_data, report

home, listens = WORK / "replay", real_data() / "listens"
shutil.rmtree(home, ignore_errors=True)
for nights_left in range(14, -1, -1):
    as_of = date(2024, 12, 11) - timedelta(days=nights_left)
    files = "--input", listens / "train.parquet", "--tracks", listens / "tracks.parquet"
    run, wall, _ = measured_seqrec("run", "--home", home, *files, "--as-of", as_of)
    figures = {"hit_rate_20": run["metrics"]["hit_rate_20"], "drift": run["train"]["tree_drift"]}
    report(f"{as_of} ({run['train']['why']})", **figures, promoted=run["promoted"], wall_s=wall)
report("The last champion", **refereed(home, "listens"))
