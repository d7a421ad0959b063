"""The second pass over the window: sequences, cases, profiles, and each track's neighbours."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec_jobs.storage import files, schemas
from seqrec_jobs.storage.columns import Columns, concatenate, part_name, read_columns, take
from seqrec_jobs.storage.datasets import CATALOGUE
from seqrec_jobs.storage.played import beside, write_played
from seqrec_jobs.storage.profiles import write_profiles
from seqrec_jobs.transforms.split import FRESH, OLDER, SAMPLE
from seqrec_jobs.transforms.window import Window, in_period
from seqrec_model.data.counts import DAY_MS
from seqrec_model.data.neighbours import contexts, count_neighbours
from seqrec_model.data.sessions import Sessions
from seqrec_model.data.vocabulary import UNKNOWN, Vocabulary
from seqrec_model.inference.requests import MAX_PROFILE_PLAYS
from seqrec_model.runtime.arrays import Array, grouping, offsets_of, run_offsets, run_starts, spans
from seqrec_model.training.stream import FINGERPRINT

SESSIONS_PER_GROUP = 4096
CONTEXTS_PER_TRACK = 2000
"""About how many of a track's newest plays its neighbours are counted from."""
MAX_CASE_PLAYS = 1_000_000


def encode_listeners(window: Window, part: int) -> Iterator[tuple[int, Columns]]:
    """Write one range of listeners' tables, and send each play's context to its track's range."""
    tracks = files.open_parquet(window.draft.file(CATALOGUE)).read(["key", "track_id"])
    vocabulary = Vocabulary(tracks["key"].to_numpy())
    plays, keys = (
        read_columns(window.scratch("plays", part)),
        read_columns(window.scratch("keys", part))["key"],
    )
    plays["track"] = vocabulary.index(keys)[plays["code"]]
    listeners = files.open_parquet(window.scratch("listeners", part)).read()

    def ids_of(users: Array) -> pa.Array:
        return listeners["user_id"].take(pc.index_in(users, listeners["key"].combine_chunks()))

    def write(name: str, table: pa.Table, schema: pa.Schema, **options: int) -> None:
        table = schemas.conform(table, schema)
        files.write_parquet(window.draft.file(f"{name}/{part_name(part)}"), table, **options)

    for name, subset in (("older", OLDER), ("fresh", FRESH)):
        kept = _pieces(take(plays, plays["kept"] & (plays["subset"] == subset)))
        table = pa.table(kept.to_arrow(), metadata={FINGERPRINT: vocabulary.fingerprint})
        write(f"sequences/{name}", table, schemas.SEQUENCES, row_group_size=SESSIONS_PER_GROUP)
    newer = plays["start"] >= window.split.fresh_since_ms
    for name, rows in (
        ("holdout", newer & (plays["subset"] == FRESH)),
        ("sample", plays["subset"] == SAMPLE),
    ):
        cases = take(plays, np.flatnonzero(rows)[: MAX_CASE_PLAYS // window.parts])
        cases["opens_piece"] |= run_starts(cases["user"])
        by_key = replace(_pieces(cases), tracks=keys[cases["code"]]).to_arrow()
        firsts = take(cases, cases["opens_piece"])
        more = {"user_id": ids_of(firsts["user"]), "opens": firsts["opens"]}
        write(f"cases/{name}", pa.table(by_key | more), schemas.CASES)
    for period, end_ms in window.periods.items():
        rows = in_period(plays, period)
        if period == "older":  # only the holdout's listeners are looked up
            rows &= np.isin(plays["user"], np.unique(plays["user"][plays["subset"] == FRESH]))
        disliked = read_columns(window.scratch(f"disliked-{period}", part))
        disliked["track"] = vocabulary.index(disliked["track"])
        named = np.isin(disliked["user"], listeners["key"].to_numpy())
        disliked = take(disliked, named & (disliked["track"] != UNKNOWN))
        most = window.settings.blend.profile_plays
        played = _played(plays, rows, disliked, most, end_ms)
        users, names = played["key"].to_numpy(), tracks["track_id"].combine_chunks()
        by_id = {"user_id": ids_of(users), "track_ids": _named(played["tracks"], names)}
        by_id |= {name: played[name] for name in ("feedback", "age_minutes")}
        by_id["disliked"] = _named(played["disliked"], names)
        address = window.draft.file(f"profiles/{period}/{part_name(part)}")
        write_profiles(address, users, schemas.conform(pa.table(by_id), schemas.PROFILES))
        if period == "all":
            write_played(beside(address), played)

    yield from _contexts(window, plays, len(vocabulary))


def _pieces(plays: Columns) -> Sessions:
    return Sessions(run_offsets(plays["opens_piece"]), plays["track"], plays["feedback"])


def _named(column: pa.ChunkedArray, names: pa.Array) -> pa.ListArray:
    lists = column.combine_chunks()
    return pa.ListArray.from_arrays(lists.offsets, names.take(lists.values))


def _played(plays: Columns, rows: Array, disliked: Columns, most: int, end_ms: int) -> pa.Table:
    """Return the newest plays and dislikes of each listener."""
    rows = np.flatnonzero(rows)
    players = plays["user"][rows]
    users = np.union1d(players[run_starts(players)], disliked["user"])

    def newest(owners: Array, count: int) -> tuple[Array, Array]:
        starts, ends = owners.searchsorted(users), owners.searchsorted(users, "right")
        lengths = (ends - starts).clip(max=count)
        return offsets_of(lengths), spans(ends - lengths, lengths)

    offsets, places = newest(players, most)
    kept = rows[places]
    columns = {
        "tracks": plays["track"][kept],
        "feedback": plays["feedback"][kept],
        "age_minutes": ((end_ms - plays["start"][kept]).clip(min=0) // 60_000).astype(np.int32),
    }
    lists = {name: pa.ListArray.from_arrays(offsets, flat) for name, flat in columns.items()}
    offsets, places = newest(disliked["user"], MAX_PROFILE_PLAYS)
    lists["disliked"] = pa.ListArray.from_arrays(offsets, disliked["track"][places])
    return pa.table({"key": users} | lists)


def _contexts(window: Window, plays: Columns, tracks: int) -> Iterator[tuple[int, Columns]]:
    rows = np.flatnonzero(plays["subset"] != SAMPLE)
    rows = rows[grouping((window.newest_ms - plays["start"][rows]) // 60_000)[1]]  # newest first
    groups, order = grouping(plays["track"][rows] * 2 + plays["subset"][rows])
    bounds = run_offsets(run_starts(groups))
    most = max(CONTEXTS_PER_TRACK // window.parts, 16)
    rows = rows[order[spans(bounds[:-1], np.diff(bounds).clip(max=most))]]
    starts = [_owners(part, window.parts, tracks).start for part in range(window.parts)]
    offsets = run_offsets(plays["opens"])
    for part, some in enumerate(np.split(rows, np.searchsorted(plays["track"][rows], starts[1:]))):
        some = np.sort(some)  # reads the plays in order, and repeats compress in the shuffle
        yield (
            part,
            {
                "track": plays["track"][some],
                "subset": plays["subset"][some],
                "day": ((plays["start"][some] - window.newest_ms) / DAY_MS).astype(np.float32),
                "around": contexts(offsets, plays["track"], some),
            },
        )


def write_neighbours(window: Window, tracks: int, part: int, pieces: list[Columns]) -> None:
    seen, owners = concatenate(pieces), _owners(part, window.parts, tracks)
    pieces.clear()
    for period, end_ms in window.periods.items():
        rows = np.flatnonzero(in_period(seen, period))
        in_order, order = grouping(seen["track"][rows])
        offsets = np.searchsorted(in_order, np.arange(owners.start, owners.stop + 1))
        age_days = ((end_ms - window.newest_ms) / DAY_MS - seen["day"]).clip(min=0)
        most = window.settings.blend.neighbours
        found = count_neighbours(owners, offsets, rows[order], seen["around"], age_days, most)
        address = window.draft.file(f"neighbours/{period}/{part_name(part)}")
        table = schemas.conform(found.to_arrow(), schemas.NEIGHBOURS)
        files.write_parquet(address, table, compression="none")


def _owners(part: int, parts: int, tracks: int) -> range:
    return range(part * tracks // parts, (part + 1) * tracks // parts)
