"""Kills, a full disk and two runs at once, against a clean run of the same night."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

import seqrec
from tests import running

SETTINGS = (
    "[input]\npath = '{}'\n[train]\nepochs = 3\nfresh_epochs = 1\n[model]\nhidden_size = 32\n"
)
NIGHT = "--as-of", "2024-03-07"
MID_WRITE = {
    "ingest": "tables/ingest/*/*/plays/*",
    "sessionize": "tables/sessionize/*/*/*",
    "dataset": "tables/dataset/*/*/sequences/*/*",
    "tree": "cache/scratch/*/table/network/*",
    "train": "training/*/checkpoints/00000002/*",
    "evaluate": "artifacts/*/artifacts/lineage.json",
    "register": "artifacts/models/*/artifacts/artifacts/bundle/*",
    "promote": "locks/promote",
}
"""A file whose appearance shows that the stage is in the middle of its output."""


def new_home(folder, logs):
    folder.mkdir(exist_ok=True)
    (folder / "seqrec.toml").write_text(SETTINGS.format(logs / "plays"))
    return folder


def answers(home):
    model = seqrec.load(home=home)
    return [model.recommend([f"t{n}", "t1"], user_id=f"u{n}") for n in range(30)]


@pytest.fixture(scope="module")
def clean(tmp_path_factory, logs):
    home = new_home(tmp_path_factory.mktemp("clean"), logs)
    return running.seqrec("run", "--home", home, *NIGHT), answers(home)


def test_each_stage_killed_mid_write_and_run_again_gives_the_clean_model(tmp_path, logs, clean):
    home = new_home(tmp_path, logs)
    for stage, sign in MID_WRITE.items():
        process = subprocess.Popen(
            running.command(stage, "--home", home, *NIGHT), start_new_session=True
        )
        family = []
        while not any(home.glob(sign)):
            assert process.poll() is None, f"{stage} ended before it was killed"
            with suppress(psutil.NoSuchProcess):
                family = psutil.Process(process.pid).children(recursive=True)
            time.sleep(0.001)
        os.killpg(process.pid, signal.SIGKILL)
        assert process.wait() == -signal.SIGKILL
        alive = psutil.wait_procs(family, timeout=15)[1]
        assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
        assert not list(home.glob(f"tables/runs/*/{stage}.json"))
        record = running.seqrec(stage, "--home", home, *NIGHT)
        if stage == "evaluate":
            assert record["metrics"] == clean[0]["metrics"]
    assert answers(home) == clean[1]
    assert [v["version"] for v in running.seqrec("status", "--home", home)["versions"]] == [1]


@pytest.mark.slow
def test_two_runs_at_once_make_one_clean_model(tmp_path, logs, clean):
    home = new_home(tmp_path, logs)
    runs = [subprocess.Popen(running.command("run", "--home", home, *NIGHT)) for _ in range(2)]
    assert [run.wait(timeout=600) for run in runs] == [0, 0]
    assert answers(home) == clean[1]
    assert [v["version"] for v in running.seqrec("status", "--home", home)["versions"]] == [1]


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk needs root")
def test_a_full_disk_is_an_error_that_leaves_the_champion(tmp_path, logs, clean):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", tmp_path], check=True)
    try:
        home = new_home(tmp_path, logs)
        running.seqrec("run", "--home", home, *NIGHT)
        for room in (200_000, 1_500_000):  # runs out in Spark, then in training
            (home / "ballast").unlink(missing_ok=True)
            (home / "ballast").write_bytes(bytes(shutil.disk_usage(home).free - room))
            assert "space" in running.refusal("run", "--home", home, "--as-of", "2024-03-08")
            assert answers(home) == clean[1]
        (home / "ballast").unlink()
        assert running.seqrec("run", "--home", home, "--as-of", "2024-03-08")["model_version"] == 2
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)
