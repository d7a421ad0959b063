"""Train on the real data sets and have the outside referee score the answers.

The referee is `bench/referee.py`, beside the folder of data. Arguments: the names in RUNS.
"""

import json
import shutil
import subprocess
import sys

from tests.benchmarks.measuring import WORK, measured_seqrec, real_data, report

ALONE = "--set", "blend.enabled=false"
RUNS = {
    "listens": ("listens",),
    "xiami": ("xiami",),
    "nowplaying": ("nowplaying", "--set", "filter.min_plays=2"),
    "listens-network": ("listens", *ALONE, "--set", "filter.long_sessions=split"),
    "xiami-network": ("xiami", *ALONE),
}
SLICES = ("hit_rate_20", "hit_rate_20_new", "hit_rate_20_unplayed", "hit_rate_20_session_start")


def refereed(home, data_set):
    referee = [sys.executable, str(real_data().parent / "bench/referee.py")]
    requests, answers = home / "requests.jsonl", home / "answers.jsonl"
    requests.write_bytes(subprocess.check_output([*referee, "requests", data_set]))
    _, wall, _ = measured_seqrec(
        "recommend", "--home", home, "--requests", requests, "--output", answers
    )
    return json.loads(subprocess.check_output([*referee, "score", data_set, answers])) | {
        "answer_s": wall
    }


def main():
    for name in sys.argv[1:] or RUNS:
        (data_set, *options), home = RUNS[name], WORK / name
        shutil.rmtree(home, ignore_errors=True)
        if (tracks := real_data() / data_set / "tracks.parquet").exists():
            options += ["--tracks", tracks]
        run, wall, peak = measured_seqrec(
            "run", "--home", home, "--input", real_data() / data_set / "train.parquet", *options
        )
        (home / "report.json").write_text(json.dumps(run))
        report(f"{name}, seconds", **run["stage_seconds"])
        for system, figures in run["systems"].items():
            shown = {key.removeprefix("hit_rate_20_"): figures.get(key, 0) for key in SLICES}
            report(f"{name}, holdout, {system}", **shown)
        report(name, **refereed(home, data_set), run_s=wall, GiB=peak)


if __name__ == "__main__":
    main()
