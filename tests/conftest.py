import json
import logging
import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

from seqrec_jobs.cli.main import ENVIRONMENT
from seqrec_jobs.spark.cluster import stop_spark
from seqrec_jobs.stages import pipeline
from tests import running
from tests.homes import ONE_THREAD, Service, generate

for name, value in ENVIRONMENT.items():
    os.environ.setdefault(name, value)

logging.getLogger("py4j").setLevel(logging.WARNING)  # it logs at exit, to a closed stream

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    folder = os.environ.get("SEQREC_SHARED_DATA")
    if not folder:
        pytest.skip("SEQREC_SHARED_DATA does not name a folder of real listening data")
    return Path(folder)


@pytest.fixture(scope="session", autouse=True)
def _one_spark():
    """Keep one Spark context for all that runs in this process, as a start takes seconds."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "stop_spark", lambda: None)
        yield
    stop_spark()


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """Return a function that fills a named folder once for all of pytest's processes."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def once(name, fill):
        folder, result = base / name, base / f"{name}.json"
        with FileLock(base / f"{name}.lock"):
            if not result.exists():
                shutil.rmtree(folder, ignore_errors=True)
                result.write_text(json.dumps(fill(folder)))
        return folder, json.loads(result.read_text())

    return once


@pytest.fixture(scope="session")
def logs(once):
    """Generated listens from 1 to 14 March 2024. Copy them to change them."""
    return once("logs", lambda folder: generate(folder, days=14))[0]


@pytest.fixture(scope="session")
def trained(once, logs):
    """A home with the model of 9 March, from `seqrec run`, and its report. Do not change it."""

    def fill(folder):
        home = Service.new(folder, logs, days=8).home
        options = "--set=train.processes=2", f"--set=publish.path={home}/published"
        return running.seqrec("run", "--home", home, *options, env=os.environ | ONE_THREAD)

    folder, report = once("trained", fill)
    return folder / "home", report


@pytest.fixture(scope="session")
def two_nights(once, trained, logs):
    """That service after one more night, and the night's report. Do not change it."""

    def fill(folder):
        service = Service(trained[0].parent, logs).copy(folder)
        service.deliver(9)
        return service.call("run", f"--set=publish.path={service.published}")

    folder, report = once("two-nights", fill)
    return Service(folder, logs), report


@pytest.fixture
def service(two_nights, tmp_path):
    """A copy of it, whose champion is version 2, for 10 March."""
    return two_nights[0].copy(tmp_path / "service")


@pytest.fixture(scope="session")
def recommender(trained):
    import seqrec

    return seqrec.load(home=trained[0])


@pytest.fixture
def two_threads():
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    assert torch.get_num_threads() == 2
    torch.set_num_threads(before)
