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
from tests import calling, running
from tests.homes import ONE_THREAD

SETTINGS = """input.path = '{}'
train = {{epochs = 3, patience = 3, fresh_epochs = 1}}
model.hidden_size = 16
evaluate.cases = 50
spark.master = 'local[1]'
"""
NIGHT = "--as-of", "2024-03-07"
MID_WRITE = {
    "ingest": "tables/ingest/*/*/plays/*",
    "sessionize": "tables/sessionize/*/*/*",
    "dataset": "tables/dataset/*/*/profiles/*/*",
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
    return calling.seqrec("run", "--home", home, *NIGHT), answers(home)


def kill_mid_write(stage, home, sign=None):
    process = subprocess.Popen(
        running.command(stage, "--home", home, *NIGHT),
        start_new_session=True,
        env=os.environ | ONE_THREAD,
    )
    family = []
    while not any(home.glob(sign or MID_WRITE[stage])):
        assert process.poll() is None, f"{stage} ended before it was killed"
        with suppress(psutil.NoSuchProcess):
            family = psutil.Process(process.pid).children(recursive=True)
        time.sleep(0.005)
    os.killpg(process.pid, signal.SIGKILL)
    assert process.wait() == -signal.SIGKILL
    alive = psutil.wait_procs(family, timeout=15)[1]
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
    assert not list(home.glob(f"tables/runs/*/{stage}.json"))


@pytest.mark.parametrize(
    "killed",
    [
        pytest.param({"train", "register"}, id="two-stages"),
        pytest.param(set(MID_WRITE), id="every-stage", marks=pytest.mark.slow),
    ],
)
def test_a_stage_killed_mid_write_and_run_again_gives_the_clean_model(
    tmp_path, logs, clean, killed
):
    home = new_home(tmp_path, logs)
    for stage in MID_WRITE:
        if stage == "dataset" and stage in killed:
            kill_mid_write(stage, home, "tables/week/*/*/plays*")
        if stage in killed:
            kill_mid_write(stage, home)
        record = calling.seqrec(stage, "--home", home, *NIGHT)
        if stage == "evaluate":
            assert record["metrics"] == clean[0]["metrics"]
    assert answers(home) == clean[1]
    assert [v["version"] for v in calling.seqrec("status", "--home", home)["versions"]] == [1]


@pytest.mark.slow
def test_training_starts_again_if_its_checkpoint_is_damaged(tmp_path, logs, clean):
    home = new_home(tmp_path, logs)
    for stage in MID_WRITE:
        if stage == "train":
            kill_mid_write(stage, home)
            for path in home.glob("training/*/checkpoints/*/*.npy"):
                path.write_bytes(bytes(path.stat().st_size))
        calling.seqrec(stage, "--home", home, *NIGHT)
    assert answers(home) == clean[1]


@pytest.mark.slow
def test_two_runs_at_once_make_one_clean_model(tmp_path, logs, clean):
    home = new_home(tmp_path, logs)
    runs = [subprocess.Popen(running.command("run", "--home", home, *NIGHT)) for _ in range(2)]
    assert [run.wait(timeout=600) for run in runs] == [0, 0]
    assert answers(home) == clean[1]
    assert [v["version"] for v in calling.seqrec("status", "--home", home)["versions"]] == [1]


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk needs root")
def test_a_full_disk_is_an_error_that_leaves_the_champion(tmp_path, logs, clean):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", tmp_path], check=True)
    try:
        home = new_home(tmp_path, logs)
        running.seqrec("run", "--home", home, *NIGHT)
        for room in (200_000, 1_500_000):  # runs out in Spark, then in a later stage
            (home / "ballast").unlink(missing_ok=True)
            (home / "ballast").write_bytes(bytes(shutil.disk_usage(home).free - room))
            assert "space" in running.refusal("run", "--home", home, "--as-of", "2024-03-08")
            assert answers(home) == clean[1]
        (home / "ballast").unlink()
        assert running.seqrec("run", "--home", home, "--as-of", "2024-03-08")["model_version"] == 2
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)
