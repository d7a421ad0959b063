"""Read a few values of an Arrow column of text."""

import numpy as np
import pyarrow as pa

from seqrec_model.runtime.arrays import Array


class Texts:
    """Arrow's own `take` and `to_pylist` would be a tenth of an answer's time."""

    def __init__(self, column: pa.StringArray) -> None:
        _, offsets, data = column.buffers()
        self.offsets = np.frombuffer(offsets, np.int32)[column.offset :]
        self.data = memoryview(data or b"")

    def __getitem__(self, rows: Array) -> list[str]:
        """A null is empty."""
        spans = zip(self.offsets[rows].tolist(), self.offsets[rows + 1].tolist(), strict=True)
        return [str(self.data[start:end], "utf-8") for start, end in spans]
