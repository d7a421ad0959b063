"""Keep the order of listening where the times alone would lose it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def _times(table: pa.Table, column: str) -> np.ndarray:
    return np.asarray(table[column].cast(pa.int64()))


def runs_backwards(plays: pa.Table) -> bool | None:
    """Whether time mostly falls from row to row; None if the rows do not tell."""
    balance = np.sign(np.diff(_times(plays, "played_at"))).sum()
    return bool(balance < 0) if balance else None


def trailing_ties(rows: pa.Table) -> int:
    """Count the last rows that share one time, a run which the next rows may continue."""
    times = np.asarray(pc.fill_null(rows["played_at"].cast(pa.int64()), 0))
    others = np.flatnonzero(times != times[-1])
    return len(times) - 1 - int(others[-1]) if len(others) else len(times)


def reverse_ties(table: pa.Table, column: str) -> pa.Table:
    """Reverse each run of rows with equal times."""
    times = _times(table, column)
    run = np.cumsum(np.diff(times, prepend=times[:1]) != 0)
    return table.take(np.lexsort((-np.arange(len(times)), run)))
