"""The input as sources that each become one table: files, or the days of a warehouse's table."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from seqrec_jobs.config.input import InputSettings
from seqrec_jobs.config.names import fold
from seqrec_jobs.config.settings import Settings
from seqrec_jobs.reading.condition import names_in
from seqrec_jobs.reading.mapping import time_names, wanted_names
from seqrec_jobs.reading.plays import read_plays
from seqrec_jobs.reading.sources import SourceFile, find_files
from seqrec_jobs.reading.spans import in_spans
from seqrec_jobs.spark.cluster import Cluster
from seqrec_jobs.spark.warehouse import UNDATED, WarehouseTable
from seqrec_jobs.storage import files
from seqrec_jobs.storage.days import day_of
from seqrec_model.errors import SeqrecError

ROW_BYTES = 20
"""About what a play takes in a file."""


class Origin(NamedTuple):
    sources: list[SourceFile]
    parts: Callable[[list[SourceFile]], list[list[SourceFile]]]
    """Makes some sources ready to read, each as consecutive parts of a size for one task."""


def origin_of(settings: Settings, staging: str, since: int = UNDATED) -> Origin:
    """A table's days, from `since` on, pass through the folder `staging`."""
    given = settings.input
    if not given.logs:
        raise SeqrecError("No input. Give --input PATH, or set input.path or input.table.")
    if given.path:
        return Origin(find_files(given.path), lambda some: [in_spans(s, given) for s in some])

    wanted = wanted_names(given) | names_in(given.where)
    table = WarehouseTable(
        Cluster(settings), given.table, lambda name: any(w.startswith(fold(name)) for w in wanted)
    )
    time = _time_column(table.schema, given)
    days = table.days(time, since)
    numbers = {
        SourceFile(
            f"{given.table}/{'undated' if number == UNDATED else day_of(number)}",
            day.rows * ROW_BYTES,
            0,
            f"{table.schema} {day.digest}",
        ): number
        for number, day in days.items()
    }

    def parts(some: list[SourceFile]) -> list[list[SourceFile]]:
        chosen = {numbers[source]: days[numbers[source]] for source in some}
        written = table.export(time, chosen, staging) if some else {}
        return [
            [
                SourceFile(source.address, rows * ROW_BYTES, 0, rows=partial(_rows, address))
                for address, rows in written[numbers[source]]
            ]
            for source in some
        ]

    return Origin(list(numbers), parts)


def _time_column(schema: pa.Schema, settings: InputSettings) -> tuple[str, ...]:
    """Let the reader first refuse columns that it cannot use, before any row is read."""
    empty = SourceFile(settings.table, 0, 0, rows=schema.empty_table().to_reader)
    list(read_plays(empty, settings, now=datetime.now(UTC)))
    paths = {fold(".".join(path)): path for field in schema for path in _paths(field)}
    found = next((paths[name] for name in time_names(settings) if name in paths), None)
    if found is None:
        raise SeqrecError(f"{settings.table} has no column for played_at, so it holds no plays.")
    return found


def _paths(field: pa.Field) -> Iterator[tuple[str, ...]]:
    yield (field.name,)
    for inner in field.type if pa.types.is_struct(field.type) else ():
        yield from ((field.name, *path) for path in _paths(inner))


def _rows(address: str) -> pa.RecordBatchReader:
    return files.open_parquet(address).read().to_reader()
