"""Arrow files that are sorted by a key, their first column, and read by range of it.

On a disk they are mapped and never decoded, which suits what is read again every night.
"""

import json

import numpy as np
import pyarrow as pa

from seqrec_jobs.storage import files
from seqrec_model.data.vocabulary import part_of

FIRST_KEYS = b"seqrec.first_keys"


def write_sorted(address: str, table: pa.Table, rows_per_batch: int) -> None:
    firsts = json.dumps(table[0].to_numpy()[::rows_per_batch].tolist())
    files.write_arrow(address, table.replace_schema_metadata({FIRST_KEYS: firsts}), rows_per_batch)


def read_range(address: str, part: int, parts: int) -> pa.Table:
    with files.mapped(address) as content:
        file = pa.ipc.open_file(content)
        firsts = np.array(json.loads(file.schema.metadata[FIRST_KEYS]), np.int64)
        start, end = np.searchsorted(part_of(firsts, parts), [part, part + 1])
        batches = map(file.get_batch, range(max(start - 1, 0), end))
        table = pa.Table.from_batches(batches, file.schema)
    start, end = np.searchsorted(part_of(table[0].to_numpy(), parts), [part, part + 1])
    return table.slice(start, end - start)
