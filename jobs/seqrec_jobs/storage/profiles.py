"""The table of listener profiles. It is kept beside a model version, never inside it.

Rows are sorted by the listener's key, and each file's metadata has the first key of each row
group, so a look-up reads one small row group.
"""

import json
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from seqrec_jobs.storage import files
from seqrec_jobs.storage.columns import part_name
from seqrec_jobs.storage.facts import DatasetFacts
from seqrec_jobs.storage.played import PlayedIndex, beside
from seqrec_jobs.storage.tables import Store, Table
from seqrec_model.data.vocabulary import keys_of, part_of
from seqrec_model.errors import SeqrecError
from seqrec_model.runtime.arrays import Array, run_offsets, run_starts

FIRST_KEYS = b"seqrec.first_keys"
PLAYS_PER_GROUP = 2048
OPEN_FILES = 64


def write_profiles(address: str, users: Array, table: pa.Table) -> None:
    plays = pc.list_value_length(table["feedback"]).to_numpy()
    bounds = run_offsets(run_starts(np.cumsum(plays + 1) // PLAYS_PER_GROUP))
    schema = table.schema.with_metadata({FIRST_KEYS: json.dumps(users[bounds[:-1]].tolist())})
    options = {"compression": "lz4", "use_dictionary": False, "write_statistics": False}
    with files.writing(address) as stream, pq.ParquetWriter(stream, schema, **options) as writer:
        for start, length in zip(bounds, np.diff(bounds), strict=False):
            writer.write_table(table.slice(start, length))


def with_profiles(store: Store, dataset: str) -> Table[DatasetFacts] | None:
    """Return a dataset if the profiles that answering needs are intact."""
    return store.find(DatasetFacts, dataset, "profiles/all")


class Profiles:
    """Call it with a `user_id` to get that listener's row, or None."""

    def __init__(self, dataset: Table[DatasetFacts], period: str = "all") -> None:
        self.folder, self.parts = dataset.file(f"profiles/{period}"), dataset.facts.parts
        # A mapped file can still be read after `prune` has removed it.
        local = not files.is_remote(self.folder)
        self._mapped = [_map(self.address(part)) for part in range(self.parts) if local]
        self._index = lru_cache(maxsize=None)(self._read_index)
        self._file = lru_cache(maxsize=OPEN_FILES)(self._open)
        self._group = lru_cache(maxsize=64)(self._read_group)

    def __call__(self, user_id: str) -> dict[str, Any] | None:
        try:
            return self._look_up(user_id)
        except FileNotFoundError:
            raise SeqrecError(
                "This version has been pruned since it was loaded, and its listeners' profiles "
                "with it. Load the champion again."
            ) from None

    def indexed(self) -> PlayedIndex | None:
        """Return the fast look-up, where its files are on this machine."""
        paths = [beside(self.address(part)) for part in range(len(self._mapped))]
        return PlayedIndex(list(map(_map, paths))) if paths and Path(paths[0]).exists() else None

    def _look_up(self, user_id: str) -> dict[str, Any] | None:
        key = keys_of([user_id])
        part = int(part_of(key, self.parts)[0])
        group = int(np.searchsorted(self._index(part)[1], key[0], side="right")) - 1
        if group < 0:
            return None
        table, rows = self._group(part, group)
        return table.slice(rows[user_id], 1).to_pylist()[0] if user_id in rows else None

    def address(self, part: int) -> str:
        return f"{self.folder}/{part_name(part)}"

    def _read_index(self, part: int) -> tuple[pq.FileMetaData, Array]:
        footer = self._reader(part).metadata
        return footer, np.array(json.loads(footer.metadata[FIRST_KEYS]), np.int64)

    def _open(self, part: int, thread: int) -> pq.ParquetFile:
        """Opening costs as much as reading a group, but threads must not share a reader."""
        return self._reader(part, self._index(part)[0])

    def _reader(self, part: int, footer: pq.FileMetaData | None = None) -> pq.ParquetFile:
        if self._mapped:
            return pq.ParquetFile(pa.BufferReader(self._mapped[part]), metadata=footer)
        return files.open_parquet(self.address(part), metadata=footer)

    def _read_group(self, part: int, group: int) -> tuple[pa.Table, dict[str, int]]:
        file = self._file(part, threading.get_ident())
        table = file.read_row_group(group, use_threads=False)
        return table, {user: row for row, user in enumerate(table["user_id"].to_pylist())}


def _map(path: str) -> pa.Buffer:
    with pa.memory_map(path) as file:  # the buffer keeps the mapping, but no descriptor
        return file.read_buffer()
