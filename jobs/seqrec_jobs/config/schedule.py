"""The settings that shape the DAG, and what it and the commands agree on."""

from dataclasses import dataclass

from seqrec_model.settings import setting

DAG_ID = "seqrec_nightly"

KEEP_VERSIONS = 7

NOT_YET = 75
"""The exit code with which `seqrec wait` says that the logs have not arrived."""

OUTCOME = "SEQREC_OUTCOME"
"""The variable that names a file in which a command tells its Airflow task how it ended."""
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


@dataclass(frozen=True)
class ScheduleSettings:
    cron: str = setting("0 2 * * *", "When the nightly run starts, in UTC.")
    quiet_hours: float = setting(
        6.0, "A day's logs have arrived once a play is this close to the day's end, or later.", ge=0
    )
    wait_hours: float = setting(6.0, "A night fails if its logs take longer to arrive.", ge=0)
    # Any sooner, a busy scheduler can take one look's end for the next one's failure.
    poll_minutes: float = setting(5.0, "Time between looks for the logs.", ge=0.5)
    retries: int = setting(2, "Further tries of a task that fails.", ge=0)
    retry_minutes: float = setting(5.0, "Time between tries.", ge=0)
    timeout_hours: float = setting(12.0, "A task that takes longer is stopped.", gt=0)
    email: str = setting("", "Addresses, with commas between, that Airflow tells of a failure.")
    keep_versions: int | None = setting(
        None,
        f"Each run ends by pruning to this many versions; 0: never. Empty: {KEEP_VERSIONS}, "
        "and all that seqrec 0.1.0 stored.",
        ge=0,
    )
    ui_url: str = setting("", "Airflow's UI, for links from MLflow; empty: its `[api] base_url`.")
    python: str = setting("", "The Python that runs the stages; empty: the Airflow worker's.")
    database: str = setting(
        "", "PostgreSQL URL for the Airflow of `seqrec up`; empty: `<home>/airflow/airflow.db`."
    )


@dataclass(frozen=True)
class SparkSettings:
    conn_id: str = setting("", "The Airflow connection of the Spark master; empty: local.")
    master: str = setting("local[*]", "The master where Airflow does not give one.")
    driver_memory: str = setting("2g", "Heap of the Spark driver.")


@dataclass(frozen=True)
class Placement:
    """The part of `[train]` that says where training runs."""

    queue: str = setting(
        "", "The Airflow queue with the GPUs, or one per node with commas; empty: the default."
    )
    nodes: int = setting(1, "Machines that train together.", ge=1)
    rendezvous: str = setting("", "`host:port` of node 0, when there are several nodes.")


@dataclass(frozen=True)
class PublishSettings:
    path: str = setting("", "Folder for every active listener's tracks; empty: none.")
    active_days: int = setting(30, "A listener who played this lately is active.", ge=1)
    k: int = setting(20, "Next tracks per listener.", ge=1, le=1000)
    playlist_length: int = setting(30, "Tracks per playlist.", ge=1, le=1000)
