"""Sessions to score registered models on, straight from the tables of `ingest`."""

from collections.abc import Container
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec_jobs.config.settings import Settings
from seqrec_jobs.storage import files
from seqrec_jobs.storage.columns import take
from seqrec_jobs.storage.facts import FileFacts
from seqrec_jobs.storage.pieces import Piece, inputs_by_day, read_share
from seqrec_jobs.storage.tables import Table
from seqrec_jobs.transforms import sessions
from seqrec_model.data.feedback import classify
from seqrec_model.data.sessions import Sessions
from seqrec_model.evaluation.cases import Holdout
from seqrec_model.runtime.arrays import Array, offsets_of, run_offsets

HELD_PLAYS = 2_000_000
"""Of a longer log, only a share of the listeners is read."""


class Drawn(NamedTuple):
    cases: Holdout
    starts: Array
    """Of each session, in Unix milliseconds."""


def drawn_cases(
    sources: list[Table[FileFacts]], days: Container[int], settings: Settings, most: int
) -> Drawn | None:
    """Draw whole sessions that have about `most` cases. Return None if there is no case."""
    given = [found for day, found in inputs_by_day(sources).items() if day in days]
    if not given:
        return None
    parts = -(-sum(day.rows for day in given) // HELD_PLAYS)
    pieces = [piece for day in given for piece in day.pieces]
    gap_ms, by_end = settings.sessions.gap_minutes * 60_000, settings.input.by_end
    plays = sessions.sessionize(read_share(pieces, 0, parts), gap_ms, by_end=by_end)
    events = [piece for day in inputs_by_day(sources, events=True).values() for piece in day.pieces]
    if events:
        plays["flags"] = sessions.apply_events(plays, read_share(events, 0, parts))
    plays = take(plays, ~sessions.automated(plays, settings.filter.max_daily_plays))
    offsets = run_offsets(sessions.cut(plays["opens"], settings.filter.max_plays))
    feedback = classify(plays["ms"], plays["flags"], settings.feedback.listen_seconds)
    whole = Sessions(offsets, plays["track"], feedback)
    order = np.random.default_rng(0).permutation(np.flatnonzero(whole.lengths > 1))
    chosen = np.sort(order[: np.searchsorted(offsets_of(whole.lengths[order] - 1), most)])
    if not len(chosen):
        return None
    firsts = take(plays, offsets[chosen])
    return Drawn(Holdout(whole.take(chosen), _ids(pieces, firsts["user"])), firsts["start"])


def _ids(pieces: list[Piece], users: Array) -> list[str]:
    wanted, ids = pa.array(np.unique(users)), dict[int, str]()
    for address in {"/listeners/".join(address.rsplit("/plays/", 1)) for address, _ in pieces}:
        known = files.open_parquet(address).read()
        known = known.filter(pc.is_in(known["key"], wanted))
        ids.update(zip(*known.to_pydict().values(), strict=True))
    return [ids[user] for user in users.tolist()]
