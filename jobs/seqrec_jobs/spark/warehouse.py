"""A table in Spark's catalogue, day by day: whatever a SparkSession can read.

Spark can say of no table in general what has changed. So it sums a hash of each day's rows, inside
the JVM, and only the days with a new sum are handed over.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqrec_jobs.spark.cluster import PLAYS_PER_TASK, Cluster
from seqrec_jobs.storage import files
from seqrec_model.errors import SeqrecError, TransientError
from seqrec_model.runtime.arrays import run_offsets, run_starts

UNDATED = -1
"""The day of rows whose time Spark cannot tell. They are read like any others."""
DAY, PLACE = "seqrec_day", "seqrec_place"
DAY_SECONDS, LAST_DAY = 86_400, 100_000
ROWS_PER_FILE = 500_000


class Day(NamedTuple):
    rows: int
    digest: str


class WarehouseTable:
    def __init__(self, cluster: Cluster, name: str, is_needed: Callable[[str], bool]) -> None:
        """Columns that are not needed keep their names, but are never read."""
        from pyspark.sql import SparkSession
        from pyspark.sql import functions as F

        self.cluster, self.name = cluster, name
        with self._job(f"Open {name}") as context:
            kind = "spark.sql.catalogImplementation"
            session = SparkSession.builder.config(kind, context.getConf().get(kind, "hive"))
            table = session.getOrCreate().table(name)
            self.frame = table.select(
                *(
                    _column([each]) if is_needed(each) else F.lit(None).cast("string").alias(each)
                    for each in table.columns
                )
            )
            self.schema: pa.Schema = self.frame.limit(0).toArrow().schema

    def days(self, time: Sequence[str], since: int) -> dict[int, Day]:
        """`time` is the path to a column, with a name for each level."""
        from pyspark.sql import functions as F

        with self._job(f"Find the changed days of {self.name}"):
            hashed = F.xxhash64(*(_hashable(field) for field in self.frame.schema))
            by_day = self._dated(time, since).groupBy(DAY)
            halves = F.sum(F.shiftright(hashed, 32)), F.sum(hashed.bitwiseAND(2**32 - 1))
            found = sorted(by_day.agg(F.count("*"), *halves).collect())
        return {day: Day(rows, f"{high} {low}") for day, rows, high, low in found}

    def export(
        self, time: Sequence[str], days: dict[int, Day], folder: str
    ) -> dict[int, list[tuple[str, int]]]:
        """Write some days to Parquet. Return each one's files in order, with their rows."""
        from pyspark.sql import functions as F

        with self._job(f"Copy {len(days):,} days of {self.name}") as context:
            rows = self._dated(time, min(days)).where(F.col(DAY).isin(list(days)))
            count = sum(day.rows for day in days.values())
            tasks = max(context.defaultParallelism, count // PLAYS_PER_TASK)
            rows = rows.withColumn(PLACE, F.monotonically_increasing_id())
            rows = rows.repartitionByRange(tasks, DAY, PLACE).sortWithinPartitions(DAY, PLACE)
            schema = "day long, address string, rows long"
            written = rows.mapInArrow(partial(_write, folder), schema).collect()
        found = defaultdict(list)
        for day, address, count in written:
            found[day].append((address, count))
        return found

    def _dated(self, time: Sequence[str], since: int) -> Any:
        """A day here only says which rows are read together, so zones do not matter."""
        from pyspark.sql import functions as F

        frame, column = self.frame, _column(time)
        if frame.select(column).schema[0].dataType.typeName().startswith("timestamp"):
            if since > 0:  # in a form that the source can use to skip files
                frame = frame.where(column >= F.timestamp_seconds(F.lit((since - 1) * DAY_SECONDS)))
            day = F.floor(F.unix_seconds(column.cast("timestamp")) / DAY_SECONDS)
        else:
            text = F.coalesce(column.try_cast("long").cast("string"), column.cast("string"))
            seconds = F.regexp_extract(text, r"^\d{10}", 0).try_cast("long")  # in any finer unit
            iso = F.substring(text, 1, 10).try_cast("date")
            day = F.coalesce(F.floor(seconds / DAY_SECONDS), F.unix_date(iso))
        day = F.when(day.between(0, LAST_DAY), day).otherwise(UNDATED)
        return frame.withColumn(DAY, day).where(F.col(DAY) >= since)

    @contextmanager
    def _job(self, label: str) -> Iterator[Any]:
        from pyspark.errors import AnalysisException, PySparkException

        try:
            with self.cluster.job(label) as context:
                yield context
        except PySparkException as error:
            cause = str(error).strip().partition("\n")[0]
            # Spark also reports a metastore that is away as a fault of the query.
            lasting = isinstance(error, AnalysisException) and "HiveException" not in cause
            kind = SeqrecError if lasting else TransientError
            raise kind(f"Spark cannot read input.table {self.name}: {cause}") from None


def _column(path: Sequence[str]) -> Any:
    from pyspark.sql import functions as F

    first = F.col("`" + path[0].replace("`", "``") + "`")
    return reduce(lambda column, name: column.getField(name), path[1:], first)


def _hashable(field: Any) -> Any:
    """Spark hashes no map, and passes over a null, so that a value could move unnoticed."""
    from pyspark.sql import functions as F

    column = _column([field.name])
    nested = field.dataType.typeName() in ("struct", "array", "map", "variant")
    return F.struct(column.isNull(), column.cast("string") if nested else column)


def _write(folder: str, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    def flushed(held: list[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        rows = pa.Table.from_batches(held)
        bounds = run_offsets(run_starts(rows[DAY].to_numpy()))
        for start, count in zip(bounds, np.diff(bounds), strict=False):
            day, place = rows[DAY][start].as_py(), rows[PLACE][start].as_py()
            address = f"{folder}/{day}-{place}.parquet"
            files.write_parquet(address, rows.slice(start, count).drop_columns([DAY, PLACE]))
            yield pa.record_batch({"day": [day], "address": [address], "rows": [count]})

    held: list[pa.RecordBatch] = []
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) >= ROWS_PER_FILE:
            yield from flushed(held)
            held = []
    if held:
        yield from flushed(held)
