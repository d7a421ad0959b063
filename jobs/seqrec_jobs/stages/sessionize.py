"""Sessionize each day of the window that is new or has changed.

A day's table is sorted by listener, so the `dataset` stage reads any range of listeners from all
days without a shuffle, and joins there the sessions that cross midnight.
"""

import logging
from functools import partial

import numpy as np
import pyarrow as pa

from seqrec_jobs.config.settings import Settings
from seqrec_jobs.spark.cluster import Cluster
from seqrec_jobs.storage import files, schemas
from seqrec_jobs.storage.days import day_of
from seqrec_jobs.storage.facts import (
    DayFacts,
    FileFacts,
)
from seqrec_jobs.storage.pieces import DAY_FILE, DAY_GROUP_ROWS, Piece, inputs_by_day, read_pieces
from seqrec_jobs.storage.records import (
    IngestRecord,
    SessionizeRecord,
)
from seqrec_jobs.storage.runs import Run
from seqrec_jobs.storage.tables import Store, cache_key
from seqrec_jobs.transforms import sessions
from seqrec_model.data.feedback import classify, is_positive
from seqrec_model.errors import SeqrecError

log = logging.getLogger("seqrec")
QUANTILES = 64


def sessionize(run: Run) -> SessionizeRecord:
    source, settings = run.record(IngestRecord), run.settings
    inputs = inputs_by_day([run.store.get(FileFacts, key) for key in source.cache_keys])
    keys = {
        day: cache_key(given.digests, settings.sessions, settings.feedback, _by_end(settings))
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
        if run.options.reprocess or not run.store.find(DayFacts, key)
    ]
    log.info("Sessionizing %d of %d days", len(missing), len(keys))
    work = partial(_sessionize_day, run.store, settings)
    Cluster(settings).map("Sessionize days", work, missing)
    outside = sum(given.rows for day, given in inputs.items() if day not in keys)
    duplicates = sum(run.store.get(DayFacts, key).facts.duplicates for key in keys.values())
    return SessionizeRecord(
        days=keys, days_done=len(missing), outside_window=outside, duplicates=duplicates
    )


def _by_end(settings: Settings) -> bool:
    return settings.input.format == "spotify"


def _sessionize_day(store: Store, settings: Settings, item: tuple[str, list[Piece]]) -> None:
    key, pieces = item
    given = read_pieces(pieces)
    plays = sessions.sessionize(
        given, settings.sessions.gap_minutes * 60_000, by_end=_by_end(settings)
    )
    draft, listen_seconds = store.draft(DayFacts, key), settings.feedback.listen_seconds
    table = schemas.conform(pa.table(plays), schemas.DAY)
    files.write_parquet(draft.file(DAY_FILE), table, row_group_size=DAY_GROUP_ROWS)
    starts = np.sort(plays["start"])
    facts = DayFacts(
        plays=len(starts),
        duplicates=len(given["start"]) - len(starts),
        negative=int((~is_positive(classify(plays["ms"], plays["flags"], listen_seconds))).sum()),
        quantiles=starts[np.arange(QUANTILES) * len(starts) // QUANTILES].tolist(),
        newest=int(starts[-1]),
    )
    store.commit(draft, facts)
