"""Train on the real data sets and have the outside referee score the answers.

The referee is `bench/referee.py`, beside the folder of data. Arguments: the names in RUNS.
"""

import json
import shutil
import subprocess
import sys

from tests.benchmarks.measuring import WORK, measured_seqrec, real_data, report

RUNS = {
    "listens": ("listens", "--tracks", "{}/listens/tracks.parquet"),
    "listens-network": (
        "listens",
        "--set",
        "blend.enabled=false",
        "--set",
        "filter.long_sessions=split",
    ),
    "listens-two-processes": ("listens", "--set", "train.processes=2"),
    "nowplaying": ("nowplaying", "--set", "filter.min_plays=2"),
}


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
        options = [option.format(real_data()) for option in options]
        run, wall, peak = measured_seqrec(
            "run", "--home", home, "--input", real_data() / data_set / "train.parquet", *options
        )
        (home / "report.json").write_text(json.dumps(run))
        report(f"{name}, funnel", **run["funnel"])
        report(name, **refereed(home, data_set), run_s=wall, GiB=peak)


if __name__ == "__main__":
    main()
