"""The home as a folder: who may open it, and what it held before it was pruned by default."""

import os
import stat
from contextlib import suppress

from seqrec_jobs.config.loading import Config
from seqrec_jobs.storage import files
from seqrec_jobs.storage.facts import TABLES, Stored
from seqrec_jobs.storage.tables import Store

OWN = ("tables", "artifacts", "mlflow.db", "cache", "training", "locks", "forgotten.json")
TASK_LOGS = ("airflow/logs/dag_id=*", "airflow/logs/dag_processor")
"""Folders that get a subfolder for each run or day."""


def make_private(config: Config) -> None:
    """Make the home if it is new, and close it to other users, as it has listeners' histories."""
    config.home.mkdir(0o700 if config.settings.storage.private else 0o777, True, True)
    for path in [config.home, *(config.home / name for name in OWN)]:
        with suppress(OSError):  # not there yet, or on a disk that is read-only or has no modes
            found = path.stat()
            shared = found.st_mode & stat.S_ISVTX or found.st_uid != os.geteuid()  # such as /tmp
            if config.settings.storage.private and found.st_mode & 0o077 and not shared:
                path.chmod(stat.S_IMODE(found.st_mode) & ~0o077)


class Inherited(Stored):
    """The folders that seqrec 0.1.0 left. It never pruned unasked, so they go only when asked."""

    format: int = 1
    tables: list[str]
    """Relative to the tables' root."""
    home: list[str]


def inherited(config: Config) -> set[str]:
    """Return their addresses. The first call lists them, so it must precede any other write."""
    root, home = Store.of(config).root, config.home
    address = f"{root}/inherited.json"
    found = Inherited.parse(files.read_bytes(address))
    if found is None:
        parents = ["runs", *(kind.stage for kind in TABLES)]
        local = (path for parent in ("training", *TASK_LOGS) for path in home.glob(f"{parent}/*"))
        tables = [f"{p}/{e.base_name}" for p in parents for e in files.entries(f"{root}/{p}")]
        found = Inherited(tables=tables, home=[str(p.relative_to(home)) for p in local if tables])
        files.write_bytes(address, found.model_dump_json().encode())
    return {f"{root}/{name}" for name in found.tables} | {str(home / name) for name in found.home}
