"""Make `format-1.tar.xz`: a tiny home, its logs and its answers, with the release of that format.

Run this file with that release, commit 2407317, installed. The archive is never made again.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import seqrec

PLACE = Path("/srv/seqrec")
"""The home records absolute paths, so it is made under a known one."""
HOME, LOGS = PLACE / "home", PLACE / "logs"
SETTINGS = f"""[input]
path = "{LOGS}/plays"
tracks = "{LOGS}/tracks.parquet"
[dataset]
holdout_share = 0.25
[model]
hidden_size = 16
[train]
epochs = 3
fresh_epochs = 1
[promote]
sample_share = 0.3
"""
UNFINISHED = ["--as-of=2024-03-08", "--set=train.warm_start=false"]
REQUESTS = [
    {"plays": []},
    {"plays": ["t0"]},
    {"plays": ["t30", "t31", "unknown"], "k": 5},
    {"plays": ["t2", "t3"], "user_id": "u3"},
    {"plays": ["t60", "t61"], "genre": "jazz", "max_per_artist": 4, "exclude": ["t62"]},
    {"plays": ["t0", {"track_id": "t31", "skipped": True}], "user_id": "u5"},
    {"plays": [{"track_id": "t1", "liked": True}, {"track_id": "t40", "deleted": True}]},
    {"plays": ["t90"], "playlist": True, "k": 10},
    {"plays": ["t5"], "playlist": True, "k": 10, "temperature": 0.7, "seed": 1, "user_id": "u7"},
]


def command(*arguments):
    return [sys.executable, "-m", "seqrec_jobs", *arguments, f"--home={HOME}"]


def run(*arguments):
    subprocess.run(command(*arguments), check=True)


def main():
    HOME.mkdir(parents=True)
    (HOME / "seqrec.toml").write_text(SETTINGS)
    run(
        "synth", "--plays=16000", "--tracks=480", "--days=8", "--end=2024-03-09", f"--output={LOGS}"
    )
    for day in ("2024-03-06", "2024-03-07"):
        run("run", f"--as-of={day}")

    for stage in ("ingest", "sessionize", "dataset", "tree"):
        run(stage, *UNFINISHED)
    training = subprocess.Popen(command("train", *UNFINISHED), start_new_session=True)
    while not any(HOME.glob("training/*/checkpoints/00000001/header.json")):
        time.sleep(0.001)
    os.killpg(training.pid, signal.SIGKILL)
    time.sleep(2)
    for leftover in [*HOME.glob("training/*/attempt-*"), *HOME.glob("artifacts/*/artifacts/plots")]:
        shutil.rmtree(leftover)
    shutil.rmtree(HOME / "tables/leases")

    from seqrec_jobs.stack.airflow_home import AirflowHome

    from seqrec_jobs.config import load_config

    airflow = AirflowHome(load_config(HOME))
    airflow.write()
    airflow.passwords.unlink()

    models = {version: seqrec.load(version, home=HOME) for version in (1, 2)}
    answers = {version: list(model.answer_all(REQUESTS)) for version, model in models.items()}
    pinned = {"requests": REQUESTS, "answers": answers, "similar": models[2].similar("t0", 5)}
    (PLACE / "answers.json").write_text(json.dumps(pinned))
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz"), "w:xz", preset=9) as archive:
        for name in ("home", "logs", "answers.json"):
            archive.add(PLACE / name, name)


if __name__ == "__main__":
    main()
