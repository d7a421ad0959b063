"""Sessionize each day of the window that is new or has changed.

A day's table is sorted by listener, so the `dataset` stage reads any range of listeners from all
days without a shuffle, and joins there the sessions that cross midnight.
"""

import logging
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from seqrec_jobs import files
from seqrec_jobs.etl import sessions
from seqrec_jobs.etl.cluster import Cluster
from seqrec_jobs.etl.columns import Columns, concatenate, part_of, take, to_columns
from seqrec_jobs.runs import Record, Run, day_of
from seqrec_jobs.settings import Settings
from seqrec_jobs.tables import Store, Table, key_of
from seqrec_model.errors import SeqrecError
from seqrec_model.feedback import classify, is_positive

log = logging.getLogger("seqrec")
FILE = "plays.parquet"
ROW_GROUP = 16_384
QUANTILES = 64

Piece = tuple[str, int]
"""A Parquet file's address and one of its row groups."""


@dataclass
class DayInput:
    digests: list[str] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)
    rows: int = 0


def inputs_by_day(tables: list[Table], kind: str) -> dict[int, DayInput]:
    """Gather the files' `days` or `event_days`, in the order of the files."""
    days: dict[int, DayInput] = defaultdict(DayInput)
    for table in tables:
        for day, facts in table.facts[kind].items():
            days[int(day)].digests.append(facts["digest"])
            days[int(day)].pieces += [(table.file(name), group) for name, group in facts["pieces"]]
            days[int(day)].rows += facts["rows"]
    return dict(sorted(days.items()))


def sessionize(run: Run) -> Record:
    source, settings = run.record("ingest"), run.settings
    inputs = inputs_by_day([run.store.get("ingest", key) for key in source["keys"]], "days")
    keys = {
        day: key_of(given.digests, settings.sessions, settings.feedback, _by_end(settings))
        for day, given in inputs.items()
        if day in run.days
    }
    if not keys:
        found = f"run from {day_of(min(inputs))} to {day_of(max(inputs))}" if inputs else "are none"
        raise SeqrecError(
            f"No plays in the {len(run.days)} days before {run.as_of}: the input's plays {found}. "
            "Check --input, --as-of and dataset.window_days."
        )
    missing = [
        (key, inputs[day].pieces)
        for day, key in keys.items()
        if run.options.reprocess or not run.store.find("sessionize", key)
    ]
    log.info("Sessionizing %d of %d days", len(missing), len(keys))
    work = partial(_sessionize_day, run.store, settings)
    Cluster(settings).map("Sessionize days", work, missing)
    outside = sum(given.rows for day, given in inputs.items() if day not in keys)
    duplicates = sum(run.store.get("sessionize", key).facts["duplicates"] for key in keys.values())
    counts = {"days_done": len(missing), "outside_window": outside, "duplicates": duplicates}
    return {"days": keys} | counts


def read_pieces(pieces: list[Piece]) -> Columns:
    groups = (files.open_parquet(a, metadata=_footer(a)).read_row_group(g) for a, g in pieces)
    return concatenate([to_columns(group) for group in groups])


def read_listeners(day: str, part: int, parts: int) -> Columns:
    """Read from a day's file the plays of one range of listeners."""
    file = files.open_parquet(day)
    bounds = [file.metadata.row_group(g).column(0).statistics for g in range(file.num_row_groups)]
    low, high = part_of(np.array([(users.min, users.max) for users in bounds]), parts).T
    plays = to_columns(
        file.read_row_groups(np.flatnonzero((low <= part) & (part <= high)).tolist())
    )
    start, end = np.searchsorted(part_of(plays["user"], parts), [part, part + 1])
    return take(plays, slice(start, end))


@lru_cache(maxsize=256)
def _footer(address: str) -> pq.FileMetaData:
    """A file that spans a year is opened for each of its days. Committed files never change."""
    return files.open_parquet(address).metadata


def _by_end(settings: Settings) -> bool:
    return settings.input.format == "spotify"


def _sessionize_day(store: Store, settings: Settings, item: tuple[str, list[Piece]]) -> None:
    key, pieces = item
    given = read_pieces(pieces)
    plays = sessions.sessionize(
        given, settings.sessions.gap_minutes * 60_000, by_end=_by_end(settings)
    )
    draft, listen_seconds = store.draft("sessionize", key), settings.feedback.listen_seconds
    files.write_parquet(draft.file(FILE), pa.table(plays), row_group_size=ROW_GROUP)
    starts = np.sort(plays["start"])
    draft.facts.update(
        plays=len(starts),
        duplicates=len(given["start"]) - len(starts),
        negative=int((~is_positive(classify(plays["ms"], plays["flags"], listen_seconds))).sum()),
        quantiles=starts[np.arange(QUANTILES) * len(starts) // QUANTILES].tolist(),
        newest=int(starts[-1]),
    )
    store.commit(draft)
