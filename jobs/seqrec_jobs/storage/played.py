"""The profiles again, as catalogue indices in a file that is mapped and never decoded.

A look-up there takes microseconds, where one in Parquet takes a third of an answer's time.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from seqrec_jobs.storage import files, schemas
from seqrec_model.data.played import Played
from seqrec_model.data.vocabulary import keys_of, part_of


def beside(profiles: str) -> str:
    """Name the file for one of the profile table's. Readers of that table skip such a name."""
    folder, _, name = profiles.rpartition("/")
    return f"{folder}/_{name.removesuffix('.parquet')}.arrow"


def write_played(address: str, table: pa.Table) -> None:
    files.write_arrow(address, schemas.conform(table, schemas.PLAYED))


def read_played(content: pa.Buffer) -> pa.Table:
    return pa.ipc.open_file(content).read_all()


class PlayedIndex:
    """Call it with a `user_id`."""

    def __init__(self, parts: Sequence[pa.Buffer]) -> None:
        self.parts = []
        for table in map(read_played, parts):
            lists = (table[name].combine_chunks() for name in Played._fields)
            columns = [(each.offsets.to_numpy(), each.values.to_numpy()) for each in lists]
            self.parts.append((table["key"].to_numpy(), columns))

    def __call__(self, user_id: str) -> Played | None:
        key = keys_of([user_id])[0]
        keys, columns = self.parts[part_of(key, len(self.parts))]
        row = np.searchsorted(keys, key)
        if row == len(keys) or keys[row] != key:
            return None
        return Played(*(values[offsets[row] : offsets[row + 1]] for offsets, values in columns))
