"""Rows of a text file, split into cells but not yet understood."""

from dataclasses import dataclass

import pyarrow as pa

NESTED = "\ufffe"
"""Stands for a list or an object in a cell."""

BLANK = "blank"
NOT_A_ROW = "title or header"
LEFT_OUT = "left out by input.where"
"""The faults for which a row is ignored. For any other it is rejected."""


@dataclass(frozen=True)
class Block:
    names: list[str]
    cells: dict[int, pa.Array]
    """The columns that may be needed, by their place in `names`."""
    lines: list[int]
    faults: dict[int, tuple[str, str]]
    """The reason and the content of each row that has no cells, by its place in the block."""
