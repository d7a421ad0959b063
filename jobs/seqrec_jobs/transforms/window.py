"""The first pass over the window: whole sessions, their feedback and fate, and counts per track."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from seqrec_jobs.config.settings import Settings
from seqrec_jobs.spark.cluster import Cluster, shared_out
from seqrec_jobs.storage import files
from seqrec_jobs.storage.columns import (
    Columns,
    concatenate,
    part_name,
    part_of,
    part_slices,
    read_columns,
    take,
)
from seqrec_jobs.storage.facts import REASONS, DayRows, Split
from seqrec_jobs.storage.pieces import Piece, read_listeners, read_pieces
from seqrec_jobs.storage.tables import Draft
from seqrec_jobs.transforms import sessions
from seqrec_jobs.transforms.split import OLDER, SAMPLE, subsets
from seqrec_model.data.counts import count_tracks
from seqrec_model.data.feedback import classify
from seqrec_model.runtime.arrays import Array, grouping, run_offsets

MERGE = {"first": "min", "last": "max"}
"""How a per-track count of several listeners combines, where not by adding."""


@dataclass(frozen=True)
class Window:
    """All that a task of the `dataset` stage needs. A task takes one of `parts` key ranges."""

    settings: Settings
    split: Split
    draft: Draft
    days: list[str]
    events: list[DayRows]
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
    chosen: Array = plays["subset"] == OLDER if period == "older" else plays["subset"] != SAMPLE
    return chosen


def deal_events(cluster: Cluster, window: Window) -> None:
    """Give each range of listeners its own likes and other events."""
    if days := window.events:
        tasks = shared_out([day.rows for day in days], 1)
        pieces = [[piece for day in days[own] for piece in day.pieces] for own in tasks]
        send, receive = partial(_send_events, window.parts), partial(_keep_events, window)
        cluster.shuffle("Group events by listener", send, pieces, receive, window.parts)


def _send_events(parts: int, pieces: list[Piece]) -> Iterator[tuple[int, Columns]]:
    events = read_pieces(pieces)
    owners, order = grouping(part_of(events["user"], parts))
    for part, rows in enumerate(np.split(order, np.searchsorted(owners, range(1, parts)))):
        yield part, take(events, rows)


def _keep_events(window: Window, part: int, pieces: list[Columns]) -> None:
    files.write_parquet(window.scratch("events", part), pa.table(concatenate(pieces)))


def judge_listeners(window: Window, part: int) -> Iterator[tuple[int, pa.Table]]:
    """Write one range of listeners' judged plays, and send their counts on by range of tracks."""
    settings, rules = window.settings, window.settings.filter
    days = [read_listeners(day, part, window.parts) for day in window.days]
    plays = sessions.stitch(days, settings.sessions.gap_minutes * 60_000)
    del days
    events = read_columns(window.scratch("events", part)) if window.events else None
    ends = window.periods | {"all": np.iinfo(np.int64).max}  # events may follow the last play
    for period, end_ms in ends.items():
        disliked = pa.table(sessions.dislikes(plays, events, end_ms))
        files.write_parquet(window.scratch(f"disliked-{period}", part), disliked)
    if events is not None and len(events["user"]):
        plays["flags"] = sessions.apply_events(plays, events)
    machines = sessions.automated(plays, rules.max_daily_plays)
    pieces = sessions.cut(plays["opens"], rules.max_plays)
    judged = pieces if rules.long_sessions == "split" else plays["opens"]
    reasons = sessions.drop_reasons(plays, judged, machines, rules)
    funnel = np.bincount(reasons, minlength=len(REASONS))
    files.write_parquet(window.scratch("funnel", part), pa.table({"sessions": funnel}))

    plays = {name: plays[name] for name in ("user", "track", "start", "opens")} | {
        "feedback": classify(plays["ms"], plays["flags"], settings.feedback.listen_seconds),
        "subset": subsets(window.split, plays),
        "opens_piece": pieces,
        "kept": np.repeat(reasons == sessions.KEPT, np.diff(run_offsets(judged))),
    }
    if machines.any():
        plays = take(plays, ~machines)
    encoded = pa.array(plays.pop("track")).dictionary_encode()
    keys, plays["code"] = encoded.dictionary.to_numpy(), encoded.indices.to_numpy()
    files.write_parquet(window.scratch("plays", part), pa.table(plays))
    files.write_parquet(window.scratch("keys", part), pa.table({"key": keys}))

    counts = {"key": keys}
    for period, end_ms in window.periods.items():
        found = count_tracks(take(plays, in_period(plays, period)), len(keys), end_ms)
        counts |= {f"{period}.{name}": column for name, column in found.items()}
    order = np.argsort(keys)
    counts = take(counts, order[counts["all.plays"][order] > 0])
    for target, rows in enumerate(part_slices(counts["key"], window.parts)):
        yield target, pa.table(take(counts, rows))
