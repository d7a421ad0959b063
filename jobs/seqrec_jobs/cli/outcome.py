"""Tell the Airflow task that launched this command more than an exit code can."""

import json
import os
from contextlib import suppress
from pathlib import Path

from seqrec_jobs.config.schedule import OUTCOME


def tell(**fields: object) -> None:
    if name := os.environ.get(OUTCOME):
        with suppress(OSError):  # on a full disk, the task goes by the exit code
            told = json.loads(Path(name).read_text() or "{}")
            Path(name).write_text(json.dumps(told | fields))
