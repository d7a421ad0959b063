"""The first pass over the window: whole sessions, their feedback and fate, and counts per track."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from seqrec_jobs import files
from seqrec_jobs.etl import sessions
from seqrec_jobs.etl.columns import Columns, part_name, part_slices, take
from seqrec_jobs.etl.roles import OLDER, SAMPLE, Split
from seqrec_jobs.etl.sessionize import Piece, read_listeners, read_pieces
from seqrec_jobs.runs import DAY_MS
from seqrec_jobs.settings import Settings
from seqrec_jobs.tables import Table
from seqrec_model.arrays import Array, run_offsets, run_starts
from seqrec_model.blend.counts import FADE_DAYS, MOST_PER_LISTENER
from seqrec_model.feedback import classify, is_positive

MERGE = {"first": "min", "last": "max"}
"""How a per-track count of several listeners combines, where not by adding."""


@dataclass(frozen=True)
class Window:
    """All that a task of the `dataset` stage needs. A task takes one of `parts` key ranges."""

    settings: Settings
    split: Split
    draft: Table
    days: list[str]
    events: list[Piece]
    chunks: list[tuple[str, str]]
    """For each chunk of input with plays in the window: its files of track and listener ids."""
    newest_ms: int
    parts: int

    @property
    def periods(self) -> dict[str, int]:
        """Counts are made for all plays and, to score the holdout, for those before it."""
        older = {} if self.split.warm else {"older": min(self.split.fresh_since_ms, self.newest_ms)}
        return {"all": self.newest_ms} | older

    def scratch(self, name: str, part: int) -> str:
        return self.draft.file(f"scratch/{name}/{part_name(part)}")


def in_period(plays: Columns, period: str) -> Array:
    chosen: Array = plays["role"] == OLDER if period == "older" else plays["role"] != SAMPLE
    return chosen


def judge_listeners(window: Window, part: int) -> Iterator[tuple[int, pa.Table]]:
    """Write one range of listeners' judged plays, and send their counts on by range of tracks."""
    settings, rules = window.settings, window.settings.filter
    days = [read_listeners(day, part, window.parts) for day in window.days]
    plays = sessions.stitch(days, settings.sessions.gap_minutes * 60_000)
    del days
    deleted = {}
    if window.events:
        events = read_pieces(window.events)
        plays["flags"] = sessions.apply_events(plays, events)
        ends = window.periods | {"all": np.iinfo(np.int64).max}  # events may follow the last play
        deleted = {f"{p}.deleted": sessions.deleted_by(plays, events, ends[p]) for p in ends}
    machines = sessions.automated(plays, rules.max_daily_plays)
    pieces = sessions.cut(plays["opens"], rules.max_plays)
    judged = pieces if rules.long_sessions == "split" else plays["opens"]
    reasons = sessions.drop_reasons(plays, judged, machines, rules)
    funnel = np.bincount(reasons, minlength=len(sessions.REASONS))
    files.write_parquet(window.scratch("funnel", part), pa.table({"sessions": funnel}))

    plays = {name: plays[name] for name in ("user", "track", "start", "opens")} | {
        "feedback": classify(plays["ms"], plays["flags"], settings.feedback.listen_seconds),
        "role": window.split.roles(plays),
        "opens_piece": pieces,
        "kept": np.repeat(reasons == sessions.KEPT, np.diff(run_offsets(judged))),
        **deleted,
    }
    if machines.any():
        plays = take(plays, ~machines)
    encoded = pa.array(plays.pop("track")).dictionary_encode()
    keys, plays["code"] = encoded.dictionary.to_numpy(), encoded.indices.to_numpy()
    files.write_parquet(window.scratch("plays", part), pa.table(plays))
    files.write_parquet(window.scratch("keys", part), pa.table({"key": keys}))

    counts = {"key": keys}
    for period, end_ms in window.periods.items():
        found = _count_tracks(take(plays, in_period(plays, period)), len(keys), end_ms)
        counts |= {f"{period}.{name}": column for name, column in found.items()}
    order = np.argsort(keys)
    counts = take(counts, order[counts["all.plays"][order] > 0])
    for target, rows in enumerate(part_slices(counts["key"], window.parts)):
        yield target, pa.table(take(counts, rows))


def _count_tracks(plays: Columns, tracks: int, end_ms: int) -> Columns:
    codes, positive = plays["code"].astype(np.intp), is_positive(plays["feedback"])
    age = ((end_ms - plays["start"]).clip(min=0) / DAY_MS).astype(np.float32)
    pairs = np.sort(np.cumsum(run_starts(plays["user"])) << 33 | codes << 1 | positive)
    firsts = np.flatnonzero(run_starts(pairs >> 1))
    heard, liking = pairs[firsts] >> 1 & 0xFFFFFFFF, np.add.reduceat(pairs & 1, firsts)
    sums = {
        "plays": np.bincount(codes, minlength=tracks),
        "positive": np.bincount(codes[positive], minlength=tracks),
        "kept": np.bincount(codes[plays["kept"]], minlength=tracks),
        "kept_positive": np.bincount(codes[plays["kept"] & positive], minlength=tracks),
        "capped": np.bincount(heard, liking.clip(max=MOST_PER_LISTENER), tracks),
        "listeners": np.bincount(heard, minlength=tracks),
    }
    counts = {name: column.astype(np.int32) for name, column in sums.items()}
    for days in FADE_DAYS:
        counts[f"faded_{days}"] = np.bincount(codes, np.exp(-age / days), tracks).astype(np.float32)
    # Days relative to the period's end, so negative.
    counts["first"], counts["last"] = (
        np.zeros(tracks, np.float32),
        np.full(tracks, -1e5, np.float32),
    )
    np.minimum.at(counts["first"], codes, -age)
    np.maximum.at(counts["last"], codes, -age)
    return counts
