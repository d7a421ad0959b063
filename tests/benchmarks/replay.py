"""Replay the last 14 days of `listens` night by night; `accuracy listens` is the full retrain.

All those nights are honest, so each one that the gate refuses is refused wrongly. Arguments are
settings, as `key=value`; with any, the last champion is not scored.
"""

import json
import shutil
import subprocess
import sys
import time
from datetime import date, timedelta

from tests import running
from tests.benchmarks.accuracy import refereed
from tests.benchmarks.measuring import WORK, real_data, report

home, listens = WORK / "replay", real_data() / "listens"
files = "--input", listens / "train.parquet", "--tracks", listens / "tracks.parquet"
overrides = [f"--set={setting}" for setting in sys.argv[1:]]
shutil.rmtree(home, ignore_errors=True)
refused = 0
for nights_left in range(14, -1, -1):
    as_of, start = date(2024, 12, 11) - timedelta(days=nights_left), time.perf_counter()
    command = running.command("run", "--json", "--home", home, *files, "--as-of", as_of, *overrides)
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    run = json.loads(done.stdout or "{}")
    refused += not run.get("promoted")
    if run:
        report(
            f"{as_of} ({run['train']['why']}; {run['promotion']})",
            drift=run["train"]["tree_drift"],
            days_left_out=len(run["left_out"]),
            wall_s=time.perf_counter() - start,
        )
report("14 nights", wrongly_refused=refused)
if not overrides:
    report("The last champion", **refereed(home, "listens"))
