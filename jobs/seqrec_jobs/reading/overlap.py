"""Where a listener has both kinds of Spotify export for a time, read only the extended one.

Their plays cannot be matched one by one: only that one knows when an offline play was heard, and
which plays were private.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from seqrec_jobs.reading.mapping import Meaning
from seqrec_jobs.reading.query import EARLIEST_MS
from seqrec_jobs.reading.sources import SourceFile
from seqrec_jobs.reading.tables import connect, read_tables
from seqrec_jobs.reading.values import as_time
from seqrec_model.errors import SeqrecError, TransientError

COVERED = "in a time that the extended history covers"


def covered_times(file: SourceFile, encoding: str, now: datetime) -> str:
    """Return an SQL condition on the end of a play in account data, which is cut to the minute."""
    spans = (span for other in file.fuller for span in _ends(other, encoding, now))
    return " OR ".join(f"ended_at BETWEEN {low - low % 60_000} AND {high}" for low, high in spans)


def ignoring(meaning: Meaning, covered: str) -> Meaning:
    layout = replace(meaning.layout, ignore={**meaning.layout.ignore, COVERED: covered})
    return replace(meaning, layout=layout) if covered else meaning


def _ends(file: SourceFile, encoding: str, now: datetime) -> Iterator[tuple[int, int]]:
    """Yield a file's first and last, without those for which a row is rejected."""
    possible = f"BETWEEN {EARLIEST_MS} AND {int(now.timestamp() * 1000)}"
    ends: list[int | None] = []
    try:
        with connect(file.address) as connection:
            wanted = frozenset({"ts"})
            for table in read_tables(connection, file, wanted, encoding=encoding, headerless={}):
                for end in (as_time(c, "UTC", "") for c in table.columns if c.name == "ts"):
                    rows = f"SELECT {end} AS ts FROM ({table.source})"
                    query = f"SELECT min(ts), max(ts) FROM ({rows}) WHERE ts {possible}"
                    ends += connection.sql(query).fetchall()[0]
    except TransientError:
        raise
    except SeqrecError:  # it gives no plays, so it covers nothing; its own reading says why
        return
    if known := [end for end in ends if end is not None]:
        yield min(known), max(known)
