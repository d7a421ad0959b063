"""Read CSV and TSV. The header is the row that names most of the columns we look for."""

import csv
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seqrec_jobs.config.names import fold
from seqrec_jobs.reading.block import BLANK, NOT_A_ROW, Block
from seqrec_jobs.reading.limits import HEADER_LINES, MAX_COLUMNS, MAX_ROW_CHARS, SHOWN_CHARS
from seqrec_jobs.reading.text import line_blocks
from seqrec_model.errors import SeqrecError

SEPARATORS = ",\t;|\x01"
BAD_QUOTE = "a quote that is not closed where its value ends"
csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARS))


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    separator: str
    quoted: bool = True
    line: int = 0
    """0 where the file has no header, and the names are known from its layout."""

    @property
    def width(self) -> int:
        return max((at + 1 for at, name in enumerate(self.names) if name), default=0)

    def reader(self, lines: Iterator[str], **options: Any) -> Any:
        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        return csv.reader(
            lines,
            delimiter=self.separator,
            quoting=quoting,
            skipinitialspace=True,
            strict=True,
            **options,
        )


def delimited_blocks(
    pieces: Iterator[str],
    address: str,
    wanted: frozenset[str],
    find_header: Callable[[list[str]], Header],
    *,
    short_rows: bool,
) -> Iterator[Block]:
    """Give the `wanted` columns. With `short_rows`, a row may leave out its last cells."""
    blocks = line_blocks(pieces, address, MAX_ROW_CHARS)
    _, first = next(blocks, (1, []))
    if not any(map(str.strip, first)):
        first += next(blocks, (1, []))[1]
    if not any(map(str.strip, first)):
        return
    header = find_header(first)
    if len(header.names) > MAX_COLUMNS:
        raise SeqrecError(f"{address} has more than the limit of {MAX_COLUMNS:,} columns.")
    rows = _Rows(header, wanted, short_rows)
    for number, line in enumerate(first[: max(header.line - 1, 0)], 1):
        rows.add_fault(number, NOT_A_ROW, line)
    pending: list[str] = []
    number = header.line + 1
    for _, lines in chain([(0, first[header.line :])], blocks):
        pending += lines
        done = rows.add_lines(pending, number, last=False)
        pending, number = pending[done:], number + done
        yield rows.take()
    if pending:
        rows.add_lines(pending, number, last=True)
        yield rows.take()


def header_in(
    lines: list[str], wanted: frozenset[str], headerless: Mapping[str, Header], names: str = ""
) -> Header:
    """`headerless` has a pattern for the rows of each such layout. `names` is `input.header`."""
    if names:
        separator = max(SEPARATORS, key=next(filter(str.strip, lines), "").count)
        return Header(tuple(map(str.strip, names.split(","))), separator)
    lines = lines[:HEADER_LINES]

    def merit(header: Header) -> tuple[int, int]:
        names = set(map(fold, header.names[:MAX_COLUMNS])) - {""}
        return len(names & wanted), len(names)

    candidates = (
        Header(tuple(map(str.strip, cells)), separator, line=number)
        for number, line in enumerate(lines, 1)
        for separator in SEPARATORS
        for cells in csv.reader([line], delimiter=separator, skipinitialspace=True)
        # Split at the wrong separator, `track_id;` would still pass for `track_id`.
        if not any(cell.endswith((",", "\t", ";", "|")) for cell in cells) or len(cells) > 1
    )
    best = max(candidates, key=merit, default=Header((), ",", line=1))
    if merit(best)[0] < 3:
        firsts = [*filter(str.strip, lines)][:2]  # a track that is now playing has no date
        for pattern, header in headerless.items():
            if any(re.fullmatch(pattern, line) for line in firsts[: 1 + (merit(best)[0] == 0)]):
                return header
    return best


class _Rows:
    """Collects the rows of one block, so that every line that is not empty is in one of them."""

    def __init__(self, header: Header, wanted: frozenset[str], short_rows: bool) -> None:
        self.header, self.wanted, self.short_rows = header, wanted, short_rows
        self.width = header.width
        self.rows: list[list[str] | None] = []
        self.lines: list[int] = []
        self.faults: dict[int, tuple[str, str]] = {}

    def add_fault(self, number: int, reason: str, line: str) -> None:
        if line.strip():
            self.faults[len(self.rows)] = (reason, line[:SHOWN_CHARS])
            self.rows.append(None)
            self.lines.append(number)

    def add_lines(self, lines: list[str], number: int, *, last: bool) -> int:
        """Add the rows that are complete, and return how many lines they took."""
        width, name = len(self.header.names), "".join(self.header.names[:1])
        odd_starts = {"", name, "\ufeff" + name}
        at = 0
        while at < len(lines):
            start = at
            reader = self.header.reader(lines[i] + "\n" for i in range(start, len(lines)))
            try:
                for cells in reader:
                    end = start + reader.line_num
                    if end > at + 1 and self._swallows_rows(lines[at:end]):
                        break
                    if len(cells) == width and cells[0] not in odd_starts:
                        self.rows.append(cells)
                        self.lines.append(number + at)
                    else:
                        self._add_odd(number + at, cells, lines[at])
                    at = end
                else:
                    break
            except csv.Error:
                ran_out = start + reader.line_num == len(lines)
                if ran_out and not last and sum(map(len, lines[at:])) <= MAX_ROW_CHARS:
                    break  # the quote may close in the next block
            if cells := self._with_backslashes(lines[at]):
                self._add_odd(number + at, cells, lines[at])
            elif self.header.separator in "\t\x01":  # most TSV has no quoting: `"Heroes" (live)`
                self._add_odd(number + at, lines[at].split(self.header.separator), lines[at])
            else:
                self.add_fault(number + at, BAD_QUOTE, lines[at])
            at += 1
        return at

    def take(self) -> Block:
        rows = pa.array(self.rows, pa.list_(pa.string()))
        cells = {
            at: pc.list_element(rows, at)
            for at, name in enumerate(self.header.names)
            if fold(name) in self.wanted
        }
        block = Block(list(self.header.names), cells, self.lines, self.faults)
        self.rows, self.lines, self.faults = [], [], {}
        return block

    def _with_backslashes(self, line: str) -> list[str] | None:
        """Spark writes a quote within a value as `\\"`."""
        with suppress(csv.Error):
            if '\\"' in line:
                return list(next(self.header.reader(iter([line]), escapechar="\\")))
        return None

    def _swallows_rows(self, lines: list[str]) -> bool:
        """Tell two stray quotes, with whole rows between them, from a value with line breaks."""
        full = sum(line.count(self.header.separator) >= self.width - 1 for line in lines)
        return full > 1

    def _add_odd(self, number: int, cells: list[str], line: str) -> None:
        names = self.header.names
        if not any(map(str.strip, cells)):
            self.add_fault(number, BLANK, line)
        elif line.strip() == "```":
            self.add_fault(number, NOT_A_ROW, line)
        elif all(fold(a) == fold(b) for a, b in zip(cells, names, strict=False)):
            self.add_fault(number, NOT_A_ROW, line)  # files joined end to end
        elif len(cells) < self.width and not self.short_rows:
            self.add_fault(number, "fewer values than the header has columns", line)
        elif len(cells) > len(names) and any(map(str.strip, cells[self.width :])):
            self.add_fault(number, "more values than the header has columns", line)
        else:
            self.rows.append(cells + [""] * (len(names) - len(cells)))
            self.lines.append(number)
