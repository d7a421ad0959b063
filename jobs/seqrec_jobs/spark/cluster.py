"""Spark, as the stages use it: tasks that work on Arrow tables, and a shuffle between them.

Whole Arrow tables cross the shuffle as single records. Rows never become JVM or Python objects,
and tasks reach local and S3 files alike through Arrow, so no connector is needed.
"""

import errno
import gc
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

from seqrec_jobs.config.schedule import LOCAL_SPARK
from seqrec_jobs.config.settings import Settings
from seqrec_model.errors import SeqrecError, TransientError
from seqrec_model.runtime.memory import reuse_freed_memory

Item = TypeVar("Item")
Piece = TypeVar("Piece")
Outcome = TypeVar("Outcome")

TASKS_PER_CORE = 4
PLAYS_PER_TASK = 2_500_000


class Cluster:
    """Starts Spark when there is first something to do, since a start costs seconds."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings.spark

    @property
    def is_local(self) -> bool:
        """Do the tasks run on this machine? Under spark-submit, the settings do not say."""
        return self.settings.master.startswith("local") and not _submitted()

    def map(
        self,
        label: str,
        work: Callable[[Item], Outcome],
        items: Sequence[Item],
        plays: Sequence[int] = (),
    ) -> list[Outcome]:
        """Each item is a task, unless `plays` shows some to be small enough to share one."""
        if not items or (len(items) == 1 and self.is_local):  # starting Spark would take longer
            return _unwrap([_guard(work, item) for item in items])
        with self.job(label) as spark:
            sizes = plays or [PLAYS_PER_TASK] * len(items)
            tasks = [items[own] for own in shared_out(sizes, spark.defaultParallelism)]
            each = spark.parallelize(tasks, len(tasks)).flatMap(iter)
            return _unwrap(each.map(partial(_guard, work)).collect())

    def shuffle(
        self,
        label: str,
        send: Callable[[Item], Iterable[tuple[int, Piece]]],
        items: Sequence[Item],
        receive: Callable[[int, list[Piece]], Outcome],
        parts: int,
    ) -> list[Outcome]:
        """Send pieces to numbered parts. Each part gets its pieces in the order of the items."""

        def sent(numbered: tuple[int, Item]) -> Iterator[tuple[int, tuple[int, Any]]]:
            number, item = numbered
            try:
                with _task():
                    yield from ((part, (number, piece)) for part, piece in send(item))
            except SeqrecError as error:
                yield from ((part, (number, error)) for part in range(parts))

        def received(part: int, records: Iterable[tuple[int, tuple[int, Piece]]]) -> list[Any]:
            ordered = sorted((record for _, record in records), key=lambda record: record[0])
            pieces = [piece for _, piece in ordered]
            del ordered  # so that `receive` can free the pieces
            return [_guard(lambda given: receive(part, _unwrap(given)), pieces)]

        with self.job(label) as spark:
            pieces = spark.parallelize(list(enumerate(items)), len(items)).flatMap(sent)
            moved = pieces.partitionBy(parts, int)
            return _unwrap(moved.mapPartitionsWithIndex(received).collect())

    @contextmanager
    def job(self, label: str) -> Iterator[Any]:
        """Give the SparkContext, and name what runs meanwhile."""
        from py4j.protocol import Py4JJavaError

        spark = self._context()
        spark.setJobDescription(label)
        try:
            yield spark
        except Py4JJavaError as error:
            causes = re.findall(
                r"^(?:Caused by: )?([\w.]*(?:Error|Exception): .+)$", str(error), re.M
            )
            cause = causes[-1] if causes else str(error.java_exception)
            raise TransientError(f"Spark failed at '{label}': {cause}") from error

    def _context(self) -> Any:
        from pyspark import SparkConf, SparkContext

        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        conf = SparkConf()
        if not _submitted():  # spark-submit has chosen these otherwise
            if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
                raise SeqrecError(
                    "Spark needs Java 17 or later. Install it, for example with "
                    "`apt install openjdk-17-jre-headless` or `brew install openjdk@17`."
                )
            conf.setMaster(self.settings.master)
            conf.set("spark.driver.memory", self.settings.driver_memory)
            conf.set("spark.ui.showConsoleProgress", str(sys.stderr.isatty()).lower())
            if self.is_local:
                os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
                conf.setAll(list(LOCAL_SPARK.items()))
        conf.setAppName("seqrec").set("spark.log.level", "ERROR")
        conf.set("spark.driver.maxResultSize", "0")  # ten million tracks pass its default of 1 GiB
        return SparkContext.getOrCreate(conf)


def shared_out(plays: Sequence[int], cores: int) -> list[slice]:
    """Cut items into tasks. Their number follows the work, so that dynamic allocation can grow."""
    most = min(PLAYS_PER_TASK, sum(plays) / (TASKS_PER_CORE * cores))
    starts, held = [0], 0
    for at, count in enumerate(plays):
        if held and held + count / 2 > most:
            starts.append(at)
            held = 0
        held += count
    return [slice(*ends) for ends in pairwise([*starts, len(plays)])]


def executor_folder() -> Path:
    """Return a folder that an executor's tasks share, and that Spark removes with it."""
    from pyspark import SparkFiles

    return Path(SparkFiles.getRootDirectory())


def stop_spark() -> None:
    """Give the executors back, for instance before training."""
    if "pyspark" in sys.modules:
        from pyspark import SparkContext

        if SparkContext._active_spark_context is not None:
            SparkContext._active_spark_context.stop()


def _submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def _guard(work: Callable[[Item], Outcome], item: Item) -> Outcome | SeqrecError:
    """Return a user's mistake as a value, so that Spark neither retries nor wraps it."""
    try:
        with _task():
            return work(item)
    except SeqrecError as error:
        return error


@contextmanager
def _task() -> Iterator[None]:
    import pyarrow as pa

    if "SPARK_REUSE_WORKER" in os.environ:
        gc.freeze()  # or Spark looks through all imported modules for garbage after each task
        reuse_freed_memory()
    cores = pa.cpu_count()
    pa.set_cpu_count(1)  # a task has one core
    try:
        yield
    except OSError as error:
        if error.errno != errno.ENOSPC:  # others may pass, so Spark should retry
            raise
        raise TransientError("No space is left on the tables' disk. Try `seqrec prune`.") from None
    finally:
        pa.set_cpu_count(cores)


def _unwrap(outcomes: list[Any]) -> list[Any]:
    for outcome in outcomes:
        if isinstance(outcome, SeqrecError):
            raise outcome
    return outcomes
