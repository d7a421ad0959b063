"""The real DAG, under a real scheduler, from logs to recommendations."""

import os
import shutil
from pathlib import Path

from seqrec_jobs.local.demo import MARKER
from tests.e2e.stack import listens, versions, write_settings
from tests.homes import ONE_THREAD
from tests.running import seqrec


def test_the_demo_runs_the_dag_to_a_champion(tmp_path):
    # What a shell or a template would change, in a path that every stage gets.
    folder = tmp_path / "it's $(x) {{ 1 }}"
    settings = write_settings(folder / "small.toml")
    listens(folder / "logs", "--end=2024-12-11")
    (folder / ".demo").mkdir()
    (folder / ".demo" / MARKER).touch()
    (folder / ".demo" / "mlflow.db").write_text("left by the last demo")
    bare = os.pathsep.join([str(Path(shutil.which("java")).parent), os.defpath])

    done = seqrec(
        *("demo", "--input=logs/plays", "--tracks=logs/tracks.parquet", f"--config={settings}"),
        cwd=folder,
        env=os.environ | ONE_THREAD | {"PATH": bare, "SEQREC_HOME": str(tmp_path / "real")},
    )

    assert versions(f"sqlite:///{folder}/.demo/mlflow.db") == (["2024-12-11"], 1)
    assert len(done["recommendations"].splitlines()) >= 10
    assert not (tmp_path / "real").exists()
