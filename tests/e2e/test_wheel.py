"""The distribution, installed in a new environment outside the checkout."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from deltalake import write_deltalake

from tests.e2e.stack import until
from tests.homes import Service

pytestmark = pytest.mark.slow
PROJECT = Path(__file__).parents[2]


def call(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


def test_the_wheel_and_a_git_url_run_the_main_job_and_the_servers(tmp_path, logs, trained):
    call(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, PROJECT)
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    [wheel], programs = tmp_path.glob("*.whl"), tmp_path / "venv/bin"
    install = (
        programs / "pip",
        "install",
        "-q",
        "--no-compile",
        "-c",
        PROJECT / "requirements-dev.txt",
    )

    # The base package answers from a folder, with none of the pipeline's libraries and no Java.
    call(*install, wheel)
    folder = next(trained[0].glob("artifacts/models/*/artifacts"))
    program = f"import seqrec; print(len(seqrec.load({str(folder)!r}).recommend(['t0'])['tracks']))"
    assert call(programs / "python", "-c", program, cwd=tmp_path, env={"PATH": ""}) == "20\n"
    assert not {"mlflow", "pyspark", "apache-airflow"} & set(call(programs / "pip", "list").split())

    url = f"git+file://localhost{PROJECT}"  # older pips refuse a URL without a host
    for number, source in enumerate([f"{wheel}[all]", f"seqrec[all] @ {url}"]):
        call(programs / "pip", "uninstall", "-qy", "seqrec")
        call(*install, source)
        home = "--home", tmp_path / f"home-{number}"
        run = (
            programs / "seqrec",
            "run",
            *home,
            "--input",
            logs / "plays",
            "--set",
            "train.epochs=1",
        )
        assert json.loads(call(*run, "--json", cwd=tmp_path))["promoted"]
        serves(programs / "seqrec", home, tmp_path / "up.log")


def serves(seqrec, home, log):
    with log.open("w") as output:
        command = [seqrec, "up", *home, "--airflow-port=0", "--mlflow-port=0"]
        process = subprocess.Popen(command, cwd=log.parent, stdout=output, stderr=output)
    try:
        until(lambda: "Ctrl-C" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
    finally:
        os.kill(process.pid, signal.SIGTERM)
        process.wait(120)


@pytest.mark.parametrize("resolution", ["lowest-direct", "highest"])
def test_the_declared_lower_bounds_and_the_newest_versions(tmp_path, logs, resolution):
    """Without Airflow, whose own bounds would raise ours."""
    uv, programs = (sys.executable, "-m", "uv", "--quiet"), tmp_path / "venv/bin"
    extras = [f"--extra={name}" for name in ("spark", "train", "serve", "tables")]
    call(*uv, "venv", "--python", sys.executable, programs.parent)
    install = *uv, "pip", "install", "--python", programs / "python"
    call(*install, f"--resolution={resolution}", "-r", PROJECT / "pyproject.toml", *extras)
    call(*install, "--no-deps", PROJECT)
    plain = {name: value for name, value in os.environ.items() if not name.startswith("PY")}
    service = Service.new(tmp_path / "service", logs, days=8)

    def seqrec(*arguments):
        command = programs / "seqrec", *arguments, "--home", service.home, "--json"
        return json.loads(call(*command, cwd=tmp_path, env=plain))

    assert seqrec("run", "--set=train.processes=2")["promoted"]
    service.deliver(9)
    assert seqrec("run", f"--set=publish.path={service.published}")["promoted"]
    assert len(seqrec("recommend", "t0", "--explain")["tracks"]) == 20
    write_deltalake(tmp_path / "lake", service.rows(9))
    assert seqrec("preview", "--input", tmp_path / "lake")["rows"] == len(service.rows(9))
    call(programs / "python", "-c", "import seqrec_jobs.serving.server", cwd=tmp_path, env=plain)
    shutil.rmtree(programs.parent)  # gigabytes
