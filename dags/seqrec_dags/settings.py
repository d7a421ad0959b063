"""The settings that the DAG reads. The jobs import these classes, so each default stands once."""

from dataclasses import dataclass, field
from typing import Any


def _setting(default: Any, description: str, **bounds: float) -> Any:
    return field(default=default, metadata={"description": description, **bounds})


@dataclass(frozen=True)
class ScheduleSettings:
    cron: str = _setting("0 2 * * *", "When the nightly run starts, in UTC.")


@dataclass(frozen=True)
class SparkSettings:
    conn_id: str = _setting("", "The Airflow connection of the Spark master; empty: local.")
    master: str = _setting("local[*]", "The master where Airflow does not give one.")
    driver_memory: str = _setting("2g", "Heap of the Spark driver.")


@dataclass(frozen=True)
class Placement:
    """The part of `[train]` that says where training runs."""

    queue: str = _setting("", "The Airflow queue with the GPUs; empty: the default.")
    nodes: int = _setting(1, "Machines that train together.", ge=1)
    rendezvous: str = _setting("", "`host:port` of node 0, when there are several nodes.")


@dataclass(frozen=True)
class PublishSettings:
    path: str = _setting("", "Folder for every active listener's tracks; empty: none.")
    active_days: int = _setting(30, "A listener who played this lately is active.", ge=1)
    k: int = _setting(20, "Next tracks per listener.", ge=1, le=1000)
    playlist_length: int = _setting(30, "Tracks per playlist.", ge=1, le=1000)
