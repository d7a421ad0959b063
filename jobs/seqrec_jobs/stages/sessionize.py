"""Sessionize each day of the window that is new or has changed.

A day's table is sorted by listener, so the `dataset` stage reads any range of listeners from all
days without a shuffle, and joins there the sessions that cross midnight.
"""

import logging
from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqrec_jobs.config.settings import Settings
from seqrec_jobs.spark.cluster import PLAYS_PER_TASK, Cluster
from seqrec_jobs.storage import files, schemas
from seqrec_jobs.storage.columns import part_name
from seqrec_jobs.storage.days import day_of
from seqrec_jobs.storage.facts import (
    DayFacts,
    DayRows,
    FileFacts,
)
from seqrec_jobs.storage.pieces import DAY_GROUP_ROWS, inputs_by_day, read_pieces, read_share
from seqrec_jobs.storage.records import (
    IngestRecord,
    SessionizeRecord,
)
from seqrec_jobs.storage.runs import Run
from seqrec_jobs.storage.tables import Draft, Store, cache_key
from seqrec_jobs.transforms import sessions
from seqrec_model.data.feedback import classify, is_positive
from seqrec_model.errors import SeqrecError
from seqrec_model.runtime.arrays import run_offsets, run_starts

log = logging.getLogger("seqrec")
QUANTILES = 64
MOST_PARTS = 32
"""Each task of a large day reads all of it, which costs a twentieth of sorting it."""


def sessionize(run: Run) -> SessionizeRecord:
    source, settings = run.record(IngestRecord), run.settings
    inputs = inputs_by_day([run.store.get(FileFacts, key) for key in source.cache_keys])
    keys = {
        day: cache_key(given.digest, settings.sessions, settings.feedback, settings.input.by_end)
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
        (run.store.draft(DayFacts, key), inputs[day])
        for day, key in keys.items()
        if run.options.reprocess or not run.store.find(DayFacts, key)
    ]
    log.info("Sessionizing %d of %d days", len(missing), len(keys))
    _make(run, missing)
    outside = sum(given.rows for day, given in inputs.items() if day not in keys)
    duplicates = sum(run.store.get(DayFacts, key).facts.duplicates for key in keys.values())
    return SessionizeRecord(
        days=keys, days_done=len(missing), outside_window=outside, duplicates=duplicates
    )


class _Share(NamedTuple):
    draft: Draft
    given: DayRows
    part: int
    parts: int


def _make(run: Run, days: list[tuple[Draft, DayRows]]) -> None:
    shares = []
    for draft, given in days:
        parts = min(-(-given.rows // PLAYS_PER_TASK), MOST_PARTS)
        shares += [_Share(draft, given, part, parts) for part in range(parts)]
    sizes = [share.given.rows // share.parts for share in shares]
    work = partial(_sessionize, run.store, run.settings)
    made = Cluster(run.settings).map("Sessionize days", work, shares, sizes)
    large = defaultdict(list)
    for share, facts in zip(shares, made, strict=True):
        if share.parts > 1 and facts:
            large[share.draft].append(facts)
    for draft, found in large.items():
        counts = {n: sum(getattr(f, n) for f in found) for n in ("plays", "duplicates", "negative")}
        facts = DayFacts(
            **counts,
            quantiles=max(found, key=lambda f: f.plays).quantiles,
            newest=max(f.newest for f in found),
            busiest=max(f.busiest or 0 for f in found),
            files=[name for f in found for name in f.files],
        )
        run.store.commit(draft, facts)


def _sessionize(store: Store, settings: Settings, share: _Share) -> DayFacts | None:
    """Commit the table too, if this is all of it."""
    pieces, whole = share.given.pieces, share.parts == 1
    given = read_pieces(pieces) if whole else read_share(pieces, share.part, share.parts)
    if not len(given["start"]):
        return None
    plays = sessions.sessionize(
        given, settings.sessions.gap_minutes * 60_000, by_end=settings.input.by_end
    )
    name, table = part_name(share.part), schemas.conform(pa.table(plays), schemas.DAY)
    files.write_parquet(share.draft.file(name), table, row_group_size=DAY_GROUP_ROWS)
    starts = np.sort(plays["start"])
    feedback = classify(plays["ms"], plays["flags"], settings.feedback.listen_seconds)
    facts = DayFacts(
        plays=len(starts),
        duplicates=len(given["start"]) - len(starts),
        negative=int((~is_positive(feedback)).sum()),
        quantiles=starts[np.arange(QUANTILES) * len(starts) // QUANTILES].tolist(),
        newest=int(starts[-1]),
        files=[name],
        busiest=int(np.diff(run_offsets(run_starts(plays["user"]))).max()),
    )
    if whole:
        store.commit(share.draft, facts)
    return facts
