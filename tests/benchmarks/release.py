"""Release 0.1.0, from git's history, as a baseline in the same run."""

import os
import subprocess
import tempfile
from pathlib import Path

COMMIT = "2407317"
PROJECT = Path(__file__).parents[2]


def released():
    """Return the arguments with which a subprocess runs its code in place of today's."""
    folder = Path(tempfile.gettempdir()) / f"seqrec-{COMMIT}"
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", COMMIT], cwd=PROJECT)
        folder.mkdir()
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    path = os.pathsep.join(str(folder / part) for part in ("", "jobs", "dags"))
    return {"cwd": folder, "env": os.environ | {"PYTHONPATH": path}}
