import logging
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from seqrec_jobs.cli.main import ENVIRONMENT
from tests import running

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


@pytest.fixture(scope="session")
def logs(tmp_path_factory):
    """Twelve days of generated listens, the last being 2024-03-12. Copy it to change it."""
    folder = tmp_path_factory.mktemp("logs")
    running.seqrec(
        "synth",
        "--plays",
        36_000,
        "--tracks",
        1200,
        "--days",
        12,
        "--end",
        "2024-03-13",
        "--output",
        folder,
    )
    return folder


@pytest.fixture(scope="session")
def trained(tmp_path_factory, logs):
    """A home with one model, made by `seqrec run`, and that run's report. Do not change it."""
    home = tmp_path_factory.mktemp("home")
    report = running.seqrec(
        *("run", "--home", home, "--input", logs / "plays", "--tracks", logs / "tracks.parquet"),
        *(
            "--set",
            "train.processes=2",
            "--set",
            "train.epochs=3",
            "--set",
            f"publish.path={home}/published",
        ),
    )
    return home, report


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
