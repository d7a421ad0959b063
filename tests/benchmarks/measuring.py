"""Clocks, memory and generated data for the benchmarks."""

import json
import os
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests import running

SHARED = Path(os.environ["SEQREC_SHARED_DATA"]) if os.environ.get("SEQREC_SHARED_DATA") else None
WORK = Path(os.environ.get("SEQREC_BENCH_DIR") or Path(tempfile.gettempdir()) / "seqrec-bench")
"""Generated logs and trained models are kept here from one benchmark to the next."""


def real_data():
    if SHARED is None:
        raise SystemExit("Skipped: set SEQREC_SHARED_DATA to the folder of real listening data.")
    return SHARED


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measured(command, on_sample=lambda gib: None, **code):
    """Return a command's output, its seconds, and the peak GiB of all its processes together.

    Memory is the proportional set size, so shared pages count once and mapped files count too.
    """
    start, peak, done = time.perf_counter(), [0], threading.Event()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **code)

    def watch():
        while not done.wait(0.5 if len(peak) > 10 else 0.05):  # some commands are brief
            with suppress(psutil.Error):
                family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]
                peak.append(sum(each.memory_full_info().pss for each in family))
                on_sample(peak[-1] / 2**30)

    threading.Thread(target=watch, daemon=True).start()
    output = process.communicate()[0]
    done.set()
    assert process.returncode == 0, command
    return output, time.perf_counter() - start, max(peak) / 2**30


def measured_seqrec(*arguments, **code):
    output, wall, peak = measured(running.command(*arguments, "--json"), **code)
    return json.loads(output), wall, peak


def generated(plays, tracks, days=61):
    """Return a folder of logs whose last day is 2024-03-31."""
    folder = WORK / f"logs-{plays}-{tracks}-{days}"
    if not folder.exists():
        size = "--plays", plays, "--tracks", tracks, "--days", days
        running.seqrec("synth", *size, "--end", "2024-04-01", "--output", folder)
    return folder


def report(label, **figures):
    shown = (f"{k} {v:,.0f}" if abs(v) >= 100 else f"{k} {v:.3g}" for k, v in figures.items())
    print(f"{label}: {', '.join(shown)}", flush=True)
