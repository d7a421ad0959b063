"""Each stage's time and memory: a 60-day window from nothing, one epoch, and then one more day.

Arguments: plays and tracks; the default is 20M and 1.5M, of which about 1M are played.
"""

import shutil
import sys

from seqrec_jobs.stages import STAGES
from tests.benchmarks.measuring import WORK, generated, measured_seqrec, report

HOME = WORK / "home"


def night(as_of):
    total = 0
    for stage in list(STAGES)[:-1]:
        record, wall, peak = measured_seqrec(stage, "--home", HOME, "--as-of", as_of)
        details = {name: record[name] for name in ("tracks", "events", "seconds") if name in record}
        report(f"  {stage}", wall_s=wall, GiB=peak, **details)
        total += wall
    return total


def main():
    logs = generated(*map(int, sys.argv[1:] or (20_000_000, 1_500_000)))
    shutil.rmtree(HOME, ignore_errors=True)
    shutil.copytree(
        logs / "plays", HOME / "plays", ignore=shutil.ignore_patterns("date=2024-03-31")
    )
    (HOME / "seqrec.toml").write_text(
        f"[input]\npath = '{HOME}/plays'\ntracks = '{logs}/tracks.parquet'\n"
        "[dataset]\nwindow_days = 60\n[train]\nepochs = 1\n"
    )
    print("From nothing", flush=True)
    cold = night("2024-03-31")
    shutil.copytree(logs / "plays/date=2024-03-31", HOME / "plays/date=2024-03-31")
    print("One more day", flush=True)
    warm = night("2024-04-01")
    report("Whole pipeline", from_nothing_s=cold, one_more_day_s=warm, ratio=cold / warm)


if __name__ == "__main__":
    main()
