"""Where a listener has both kinds of Spotify export for a time, read only the extended one.

Their plays cannot be matched one by one: only that one knows when an offline play was heard, and
which plays were private.
"""

from collections.abc import Iterator
from dataclasses import replace

from seqrec_jobs.reading.mapping import Meaning
from seqrec_jobs.reading.sources import SourceFile
from seqrec_jobs.reading.tables import connect, read_tables
from seqrec_jobs.reading.values import as_time
from seqrec_model.errors import SeqrecError, TransientError

COVERED = "in a time that the extended history covers"


def covered_times(file: SourceFile, encoding: str) -> str:
    """Return an SQL condition on the end of a play in account data, which is cut to the minute."""
    spans = (span for other in file.fuller for span in _ends(other, encoding))
    return " OR ".join(f"ended_at BETWEEN {low - low % 60_000} AND {high}" for low, high in spans)


def ignoring(meaning: Meaning, covered: str) -> Meaning:
    layout = replace(meaning.layout, ignore={**meaning.layout.ignore, COVERED: covered})
    return replace(meaning, layout=layout) if covered else meaning


def _ends(file: SourceFile, encoding: str) -> Iterator[tuple[int, int]]:
    ends: list[int | None] = []
    try:
        with connect(file.address) as connection:
            wanted = frozenset({"ts"})
            for table in read_tables(connection, file, wanted, encoding=encoding, headerless={}):
                for end in (as_time(c, "UTC", "") for c in table.columns if c.name == "ts"):
                    query = f"SELECT min({end}), max({end}) FROM ({table.source})"
                    ends += connection.sql(query).fetchall()[0]
    except TransientError:
        raise
    except SeqrecError:  # it gives no plays, so it covers nothing; its own reading says why
        return
    if known := [end for end in ends if end is not None]:
        yield min(known), max(known)
