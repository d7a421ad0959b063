"""Each stage's time and memory: a 60-day window from nothing, one epoch, and then one more day.

Arguments: the names in SIZES.
"""

import shutil
import sys

from seqrec_jobs.config.stages import STAGES
from tests.benchmarks.measuring import WORK, generated, measured_seqrec, report
from tests.benchmarks.release import released

SIZES = {"small": (300_000, 20_000), "large": (20_000_000, 1_500_000)}
"""Plays and tracks. Not every track is played."""


def home_of(size):
    return WORK / f"nightly-{size}"


def night(home, as_of, **code):
    total = 0
    for stage in list(STAGES)[:-1]:
        record, wall, peak = measured_seqrec(stage, "--home", home, "--as-of", as_of, **code)
        details = {name: record[name] for name in ("tracks", "events", "seconds") if name in record}
        report(f"  {stage}", wall_s=wall, GiB=peak, **details)
        total += wall
    return total


def two_nights(size):
    logs, home = generated(*SIZES[size]), home_of(size)
    shutil.rmtree(home, ignore_errors=True)
    shutil.copytree(
        logs / "plays", home / "plays", ignore=shutil.ignore_patterns("date=2024-03-31")
    )
    (home / "seqrec.toml").write_text(
        f"[input]\npath = '{home}/plays'\ntracks = '{logs}/tracks.parquet'\n"
        "[dataset]\nwindow_days = 60\n[train]\nepochs = 1\n"
    )
    print(f"The release from nothing, {size}", flush=True)
    (other := home / "release").mkdir()
    shutil.copy(home / "seqrec.toml", other)
    before = night(other, "2024-03-31", **released())
    shutil.rmtree(other)
    print("From nothing", flush=True)
    cold = night(home, "2024-03-31")
    shutil.copytree(logs / "plays/date=2024-03-31", home / "plays/date=2024-03-31")
    print("One more day", flush=True)
    warm = night(home, "2024-04-01")
    report("Whole pipeline", from_nothing_s=cold, one_more_day_s=warm, ratio=cold / warm)
    report("The release from nothing", seconds=before, times_one_more_day=before / warm)


if __name__ == "__main__":
    for name in sys.argv[1:] or SIZES:
        two_nights(name)
