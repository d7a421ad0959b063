"""From the weeks to the catalogue's indices: cases, profiles, and each track's neighbours."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec_jobs.spark.cluster import Cluster
from seqrec_jobs.storage import files, schemas
from seqrec_jobs.storage.columns import (
    Columns,
    concatenate,
    part_name,
    part_slices,
    take,
)
from seqrec_jobs.storage.played import beside, write_played
from seqrec_jobs.storage.profiles import write_profiles
from seqrec_jobs.storage.weeks import read_neighbours, read_plays
from seqrec_jobs.transforms import sessions
from seqrec_jobs.transforms.split import FRESH, SAMPLE, in_period
from seqrec_jobs.transforms.window import Window
from seqrec_model.data.key_index import KeyIndex
from seqrec_model.data.neighbour_counts import add_neighbours
from seqrec_model.data.sessions import Sessions
from seqrec_model.data.track_counts import count_listeners
from seqrec_model.data.vocabulary import UNKNOWN
from seqrec_model.inference.requests import MAX_PROFILE_PLAYS
from seqrec_model.runtime.arrays import (
    Array,
    among,
    distinct,
    offsets_of,
    run_offsets,
    run_starts,
    spans,
)

MAX_CASE_PLAYS = 1_000_000


def encode(cluster: Cluster, window: Window, tracks: pa.Table) -> pa.Table:
    """Write the tables. Return the catalogue with the totals that go by listener."""
    files.write_arrow(window.scratch("tracks"), tracks.select(["key", "track_id"]))
    send, receive = partial(_encode_listeners, window), partial(_encode_tracks, window)
    label, parts = "Write profiles and add up neighbours", window.parts
    found = concatenate(cluster.shuffle(label, send, range(parts), receive, parts))
    for name, column in found.items():
        tracks = tracks.append_column(name, pa.array(column.astype(np.float32)))
    return tracks


def _encode_listeners(window: Window, part: int) -> Iterator[tuple[int, Columns]]:
    """Write one range of listeners' tables, and send their totals on by range of tracks."""
    tracks = files.read_arrow(window.scratch("tracks"))
    index, names = KeyIndex(tracks["key"].to_numpy()), tracks["track_id"].combine_chunks()
    plays = sessions.by_listener(read_plays(window.weeks, part, window.parts))[0]
    plays["code"] = index(plays["track"])
    listeners, events = (
        files.read_arrow(window.scratch("listeners", part)),
        window.events.of(part, window.parts),
    )
    _write_cases(window, part, plays, listeners)
    totals: Columns = {}
    for period, end_ms in window.periods.items():
        chosen = {name: plays[name] for name in ("user", "code", "feedback", "start")}
        chosen = take(chosen, in_period(plays, period))
        totals |= {f"{period}.{n}": c for n, c in count_listeners(chosen, len(tracks)).items()}
        if period == "older":  # only the holdout's listeners are looked up
            theirs = plays["user"][plays["subset"] == FRESH]
            chosen = take(chosen, among(chosen["user"], theirs))
        before_ms = end_ms if period == "older" else np.iinfo(np.int64).max  # events may be later
        disliked = sessions.dislikes(plays, events, before_ms)
        disliked["track"] = index(disliked["track"])
        named = among(disliked["user"], listeners["key"].to_numpy())
        disliked = take(disliked, named & (disliked["track"] != UNKNOWN))
        played = _played(chosen, disliked, window.settings.blend.profile_plays, end_ms)
        users = played["key"].to_numpy()
        by_id = {"user_id": _ids(listeners, users), "track_ids": _named(played["tracks"], names)}
        by_id |= {name: played[name] for name in ("feedback", "age_minutes")}
        by_id["disliked"] = _named(played["disliked"], names)
        address = window.draft.file(f"profiles/{period}/{part_name(part)}")
        write_profiles(address, users, schemas.conform(pa.table(by_id), schemas.PROFILES))
        if period == "all":
            write_played(beside(address), played)

    heard = np.flatnonzero(totals["all.listeners"])
    totals = take(totals, heard) | {"track": heard}
    for target, rows in enumerate(part_slices(index.known[heard], window.parts)):
        yield target, take(totals, rows)


def _write_cases(window: Window, part: int, plays: Columns, listeners: pa.Table) -> None:
    newer = plays["start"] >= window.split.fresh_since_ms
    for name, rows in (
        ("holdout", newer & (plays["subset"] == FRESH)),
        ("sample", plays["subset"] == SAMPLE),
    ):
        cases = take(plays, np.flatnonzero(rows)[: MAX_CASE_PLAYS // window.parts])
        opens = cases["opens_piece"] | run_starts(cases["user"])
        pieces = Sessions(run_offsets(opens), cases["track"], cases["feedback"]).to_arrow()
        more = {"user_id": _ids(listeners, cases["user"][opens]), "opens": cases["opens"][opens]}
        table = schemas.conform(pa.table(pieces | more), schemas.CASES)
        files.write_parquet(window.draft.file(f"cases/{name}/{part_name(part)}"), table)


def _ids(listeners: pa.Table, users: Array) -> pa.Array:
    return listeners["user_id"].take(pc.index_in(users, listeners["key"].combine_chunks()))


def _named(column: pa.ChunkedArray, names: pa.Array) -> pa.ListArray:
    lists = column.combine_chunks()
    return pa.ListArray.from_arrays(lists.offsets, names.take(lists.values))


def _played(plays: Columns, disliked: Columns, most: int, end_ms: int) -> pa.Table:
    """Return the newest plays and dislikes of each listener."""
    players = plays["user"]
    users = distinct(players[run_starts(players)], disliked["user"])

    def newest(owners: Array, count: int) -> tuple[Array, Array]:
        starts, ends = owners.searchsorted(users), owners.searchsorted(users, "right")
        lengths = (ends - starts).clip(max=count)
        return offsets_of(lengths), spans(ends - lengths, lengths)

    offsets, kept = newest(players, most)
    columns = {
        "tracks": plays["code"][kept],
        "feedback": plays["feedback"][kept],
        "age_minutes": ((end_ms - plays["start"][kept]).clip(min=0) // 60_000).astype(np.int32),
    }
    lists = {name: pa.ListArray.from_arrays(offsets, flat) for name, flat in columns.items()}
    offsets, places = newest(disliked["user"], MAX_PROFILE_PLAYS)
    lists["disliked"] = pa.ListArray.from_arrays(offsets, disliked["track"][places])
    return pa.table({"key": users} | lists)


def _encode_tracks(window: Window, part: int, pieces: list[Columns]) -> Columns:
    """Write one range of tracks' neighbours, and return the sums of their totals."""
    keys = files.read_arrow(window.scratch("tracks"))["key"].to_numpy()
    index, most = KeyIndex(keys), window.settings.blend.neighbours
    owners = range(len(keys))[part_slices(keys, window.parts)[part]]
    for period, end_ms in window.periods.items():
        rows = read_neighbours(window.weeks, period, end_ms, part, window.parts)
        found = add_neighbours(*rows, index, owners, most)
        address = window.draft.file(f"neighbours/{period}/{part_name(part, 'arrow')}")
        files.write_arrow(address, schemas.conform(found.to_arrow(), schemas.NEIGHBOURS))
    totals = concatenate(pieces)
    places = totals.pop("track") - owners.start
    return {name: np.bincount(places, column, len(owners)) for name, column in totals.items()}
