"""What can be checked of infra/ without a container engine."""

import json
import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
COMPOSE = ROOT / "infra" / "compose.yaml"
CHOICES = {
    "POSTGRES_PASSWORD": "one",
    "AIRFLOW_PASSWORD": "two",
    "SEQREC_LOGS": "/data",
    "SEQREC_TOKEN": "three",
}


def test_compose_publishes_only_on_loopback_and_has_no_default_password():
    services = yaml.safe_load(COMPOSE.read_text())["services"].values()
    ports = [port for service in services for port in service.get("ports", ())]
    assert sorted(ports) == ["127.0.0.1:5000:5000", "127.0.0.1:8000:8000", "127.0.0.1:8080:8080"]
    variables = [pair for service in services for pair in service.get("environment", {}).items()]
    passwords = {value.partition("?")[0] for key, value in variables if key.endswith("PASSWORD")}
    assert passwords == {"${POSTGRES_PASSWORD:", "${AIRFLOW_PASSWORD:"}


def test_the_image_gets_every_file_that_the_wheel_is_built_from():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = {"pyproject.toml", project["project"]["readme"], *(p.split("/")[0] for p in packages)}
    lines = (ROOT / "infra" / "Dockerfile").read_text().splitlines()
    assert {
        name for line in lines if line.startswith("COPY") for name in line.split()[1:-1]
    } == needed
    sent = (ROOT / "infra" / "Dockerfile.dockerignore").read_text().split()
    assert {name[1:] for name in sent if name.startswith("!")} == needed


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose on PATH")
@pytest.mark.parametrize("missing", [None, *CHOICES])
def test_compose_accepts_the_file_only_with_every_choice_made(missing):
    command = ["docker-compose", "-f", COMPOSE, "--env-file", os.devnull, "config", "--format=json"]
    environment = os.environ | CHOICES | ({missing: ""} if missing else {})
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if missing:
        assert done.returncode != 0
        assert missing in done.stderr
    else:
        scheduler = json.loads(done.stdout)["services"]["airflow-scheduler"]
        assert scheduler["environment"]["PGPASSWORD"] == "one"
