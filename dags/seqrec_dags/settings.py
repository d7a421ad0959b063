"""The settings that the DAG reads. The jobs import these classes, so each default stands once."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

DAG_ID = "seqrec_nightly"

NOT_YET = 75
"""The exit code with which `seqrec wait` says that the logs have not arrived."""

LOCAL_SPARK = {
    "spark.ui.enabled": "false",
    # This JVM lives for one stage and only moves bytes, so its optimising compiler never pays.
    "spark.driver.defaultJavaOptions": "-XX:TieredStopAtLevel=1",
}
"""Spark's configuration for a `local` master."""

FIXED = (
    "schedule.",
    "spark.",
    "storage.",
    "mlflow.",
    "publish.path",
    "train.queue",
    "train.nodes",
    "train.rendezvous",
)
"""How the keys start that one run cannot override: they shape the DAG or say where results go."""


def _setting(default: Any, description: str, **bounds: float) -> Any:
    return field(default=default, metadata={"description": description, **bounds})


@dataclass(frozen=True)
class ScheduleSettings:
    cron: str = _setting("0 2 * * *", "When the nightly run starts, in UTC.")
    quiet_hours: float = _setting(
        6.0, "A day's logs have arrived once a play is this close to the day's end, or later.", ge=0
    )
    wait_hours: float = _setting(6.0, "A night fails if its logs take longer to arrive.", ge=0)
    # Any sooner, a busy scheduler can take one look's end for the next one's failure.
    poll_minutes: float = _setting(5.0, "Time between looks for the logs.", ge=0.5)
    retries: int = _setting(2, "Further tries of a task that fails.", ge=0)
    retry_minutes: float = _setting(5.0, "Time between tries.", ge=0)
    timeout_hours: float = _setting(12.0, "A task that takes longer is stopped.", gt=0)
    email: str = _setting("", "Addresses, with commas between, that Airflow tells of a failure.")
    keep_versions: int = _setting(
        0, "End each run with `seqrec prune --keep` this many; 0: never prune.", ge=0
    )
    python: str = _setting("", "The Python that runs the stages; empty: the Airflow worker's.")
    database: str = _setting(
        "", "PostgreSQL URL for the Airflow of `seqrec up`; empty: `<home>/airflow/airflow.db`."
    )


@dataclass(frozen=True)
class SparkSettings:
    conn_id: str = _setting("", "The Airflow connection of the Spark master; empty: local.")
    master: str = _setting("local[*]", "The master where Airflow does not give one.")
    driver_memory: str = _setting("2g", "Heap of the Spark driver.")


@dataclass(frozen=True)
class Placement:
    """The part of `[train]` that says where training runs."""

    queue: str = _setting(
        "", "The Airflow queue with the GPUs, or one per node with commas; empty: the default."
    )
    nodes: int = _setting(1, "Machines that train together.", ge=1)
    rendezvous: str = _setting("", "`host:port` of node 0, when there are several nodes.")


@dataclass(frozen=True)
class PublishSettings:
    path: str = _setting("", "Folder for every active listener's tracks; empty: none.")
    active_days: int = _setting(30, "A listener who played this lately is active.", ge=1)
    k: int = _setting(20, "Next tracks per listener.", ge=1, le=1000)
    playlist_length: int = _setting(30, "Tracks per playlist.", ge=1, le=1000)


@dataclass(frozen=True)
class Deployment:
    """Where one installation keeps its state, and the sections that decide its DAG."""

    home: Path
    file: Path
    schedule: ScheduleSettings
    spark: SparkSettings
    train: Placement
    publish: PublishSettings

    @classmethod
    def read(cls, home: str | Path, file: str | Path) -> Self:
        """Read the DAG's keys from a settings file. The stages check the file as a whole."""
        values = tomllib.loads(Path(file).read_text(encoding="utf-8-sig"))

        def section(kind: Any, name: str) -> Any:
            given = values.get(name, {})
            types = {key: type(default) for key, default in vars(kind()).items()}
            return kind(**{key: types[key](given[key]) for key in types if key in given})

        return cls(
            Path(home).absolute(),
            Path(file).absolute(),
            section(ScheduleSettings, "schedule"),
            section(SparkSettings, "spark"),
            section(Placement, "train"),
            section(PublishSettings, "publish"),
        )
