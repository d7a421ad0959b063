"""Find the listeners who played more on some day of the window than a person could."""

from functools import partial

import numpy as np

from seqrec_jobs.spark.cluster import Cluster
from seqrec_jobs.storage import files
from seqrec_jobs.storage.facts import DayFacts
from seqrec_jobs.storage.pieces import day_files
from seqrec_jobs.storage.tables import Table
from seqrec_model.runtime.arrays import Array, run_offsets, run_starts


def machines_by_day(
    cluster: Cluster, days: dict[int, Table[DayFacts]], most_daily: int
) -> dict[int, list[int]]:
    """Return the keys of those who played on each day, so that a new one changes only its days."""

    def search(label: str, tables: list[Table[DayFacts]], known: list[int]) -> list[list[int]]:
        sizes = [table.facts.plays for table in tables]
        return cluster.map(label, partial(_machines, most_daily, known), tables, sizes)

    busy = [day for day in days.values() if (day.facts.busiest or day.facts.plays) > most_daily]
    known = sorted({key for keys in search("Find machines", busy, []) for key in keys})
    if not known:
        return {}
    return dict(zip(days, search("Find machines' days", [*days.values()], known), strict=True))


def _machines(most_daily: int, known: list[int], day: Table[DayFacts]) -> list[int]:
    found: list[int] = []
    for address in day_files(day):
        users: Array = files.open_parquet(address).read(["user"])["user"].to_numpy()
        offsets = run_offsets(run_starts(users))
        users = users[offsets[:-1]]
        found += users[(np.diff(offsets) > most_daily) | np.isin(users, known)].tolist()
    return found
