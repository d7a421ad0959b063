"""The catalogue: a row per track in the window or the tracks file, with its labels and counts."""

import logging
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec_jobs.spark.cluster import Cluster
from seqrec_jobs.storage import files, schemas
from seqrec_jobs.storage.columns import part_slices
from seqrec_jobs.storage.weeks import read_totals
from seqrec_jobs.transforms.window import Window
from seqrec_model.data.counts import NEVER
from seqrec_model.data.track_counts import BY_PLAY, COMBINED
from seqrec_model.data.vocabulary import keys_of
from seqrec_model.errors import SeqrecError
from seqrec_model.runtime.arrays import distinct, run_starts

log = logging.getLogger("seqrec")
CHUNKS_PER_TASK = 48


def build_catalogue(cluster: Cluster, window: Window, described: pa.Table | None) -> pa.Table:
    """Add up the weeks' totals. Labels from the tracks file, `described`, outrank the logs'."""
    chunks = window.chunks
    items = [chunks[at : at + CHUNKS_PER_TASK] for at in range(0, len(chunks), CHUNKS_PER_TASK)]
    send, receive = partial(_send_ids, window.parts), partial(_receive, window)
    written = cluster.shuffle("Add up tracks", send, items, receive, window.parts)
    catalogue = pa.concat_tables(map(files.read_arrow, written))
    return catalogue if not len(catalogue) else _described(window, catalogue, described)


def _described(window: Window, played: pa.Table, described: pa.Table | None) -> pa.Table:
    """Add the file's tracks that nobody played, its labels, and which tracks may be offered."""
    file = schemas.TRACKS.empty_table() if described is None else described
    file_keys, played_keys = keys_of(file["track_id"].to_pylist()), played["key"].to_numpy()
    keys = pa.array(distinct(played_keys, file_keys))
    logs = played.take(pc.index_in(keys, pa.array(played_keys)))
    labels = file.take(pc.index_in(keys, pa.array(file_keys)))
    listed, heard = labels["track_id"].is_valid(), logs["key"].is_valid()
    share = pc.sum(pc.and_(listed, heard)).as_py() / len(played)
    settings = window.settings
    if described is not None and not share:
        raise SeqrecError(
            f"No track_id in {settings.input.tracks} is in the logs. The logs have ids such "
            f"as {played['track_id'][0]}; the file has {file['track_id'][:1].to_pylist()}."
        )
    columns = {"key": keys, "listed": listed} | {
        name: pc.coalesce(labels[name], logs[name]) if name in logs.column_names else labels[name]
        for name in schemas.TRACKS.names
    }
    whole = described is not None and share >= settings.dataset.min_listed_share
    columns["available"] = pc.coalesce(labels["available"], listed if whole else pa.scalar(True))
    if described is not None and share < 1:
        fate = "so they are not offered" if whole else "so it is not taken for the whole catalogue"
        log.info(
            "The tracks file lacks %s played tracks, %s",
            f"{round((1 - share) * len(played)):,}",
            fate,
        )
    for name in played.column_names:
        if "." in name:
            columns[name] = logs[name].fill_null(NEVER if name.endswith(".last") else 0)
    return pa.table(columns)


def _send_ids(parts: int, chunks: list[tuple[str, str]]) -> Iterator[tuple[int, pa.Table]]:
    for addresses in zip(*chunks, strict=True):
        ids = _distinct([files.open_parquet(address).read() for address in addresses])
        for part, rows in enumerate(part_slices(ids["key"].to_numpy(), parts)):
            yield part, ids.take(np.arange(rows.start, rows.stop))  # a slice would pickle whole


def _receive(window: Window, part: int, pieces: list[pa.Table]) -> str:
    """Return where the range's rows are: a file reaches the driver faster than a result."""

    def having(column: str) -> pa.Table:
        return _distinct([piece for piece in pieces if column in piece.column_names])

    files.write_arrow(window.scratch("listeners", part), having("user_id"))
    totals = {period: _totals(window, period, part) for period in window.periods}
    table, keys = having("track_id"), totals["all"]["key"]
    table = table.take(pc.index_in(keys, table["key"].combine_chunks()))
    for period, found in totals.items():
        rows = found.take(pc.index_in(keys, found["key"].combine_chunks()))
        for name in BY_PLAY:
            column = rows[name].cast(pa.float32(), safe=False)
            table = table.append_column(f"{period}.{name}", column)
    files.write_arrow(address := window.scratch("totals", part), table)
    return address


def _totals(window: Window, period: str, part: int) -> pa.Table:
    rows = pa.table(read_totals(window.weeks, period, window.periods[period], part, window.parts))
    rules = [(name, COMBINED.get(name, "sum")) for name in BY_PLAY]
    totals = rows.group_by("key", use_threads=False).aggregate(rules)
    return totals.rename_columns({f"{name}_{rule}": name for name, rule in rules}).sort_by("key")


def _distinct(tables: list[pa.Table]) -> pa.Table:
    """Keep a row per key, sorted: the first one that has a title, if any has."""
    rows = pa.concat_tables(tables)
    keys = rows["key"].to_numpy()
    untitled = rows["title"].is_null().to_numpy() if "title" in rows.column_names else keys * 0
    order = np.lexsort((untitled, keys))
    return rows.take(order[run_starts(keys[order])])
