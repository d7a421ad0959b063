"""Cut a large file into spans that tasks can read apart, to the same result."""

import io
import json
from dataclasses import replace
from itertools import pairwise
from typing import Any

import pyarrow as pa

from seqrec_jobs.config.input import InputSettings
from seqrec_jobs.reading import text
from seqrec_jobs.reading.delimited import Header, header_in
from seqrec_jobs.reading.json_columns import DECODER, json_blocks
from seqrec_jobs.reading.json_records import OPENS_JSON, is_document
from seqrec_jobs.reading.mapping import wanted_names
from seqrec_jobs.reading.sources import SourceFile, Span
from seqrec_jobs.storage import files
from seqrec_model.errors import SeqrecError

LEAST_BYTES, SPAN_BYTES, SPAN_ROWS = 8 << 20, 32 << 20, 2_000_000
SEARCH_BYTES = 1 << 18


def in_spans(file: SourceFile, settings: InputSettings) -> list[SourceFile]:
    """Compressed text stays whole, and so do files whose ties may have to be reversed."""
    if file.rows or file.size < LEAST_BYTES or settings.newest_first or settings.format != "plays":
        return [file]
    system, path = files.locate(file.address)
    try:
        with system.open_input_file(path) as raw:
            is_parquet = raw.read(4) == b"PAR1"
            spans = _of_parquet(file) if is_parquet else _of_text(raw, file, settings)
    except (SeqrecError, OSError, pa.ArrowException):  # reading it whole will say what is wrong
        return [file]
    return [replace(file, span=span) for span in spans] if len(spans) > 1 else [file]


def _of_parquet(file: SourceFile) -> list[Span]:
    rows = files.open_parquet(file.address).metadata.num_rows
    return [Span(*ends) for ends in pairwise([*range(0, rows, SPAN_ROWS), rows])]


def _of_text(raw: Any, file: SourceFile, settings: InputSettings) -> list[Span]:
    head = raw.read_at(text.BLOCK_CHARS, 0)
    encoding = settings.encoding or json.detect_encoding(head[:4])
    if head[:3] in text.COMPRESSIONS or b"\n".decode(encoding, "ignore") != "\n":
        return []
    first, wanted = head.rpartition(b"\n")[0].decode(encoding, "replace"), wanted_names(settings)
    if not OPENS_JSON.match(first):
        header = header_in(io.StringIO(first, None).read().split("\n"), wanted, {}, settings.header)
    elif is_document(first, DECODER):
        return []
    else:
        blocks = list(json_blocks(iter([first]), file.address, wanted))
        header = Header(tuple(blocks[-1].names if blocks else ()), "")
    found = (_cut(raw, at, header) for at in range(SPAN_BYTES, file.size, SPAN_BYTES))
    cuts = sorted(set(filter(None, found)))
    return [Span(*ends, header) for ends in pairwise([0, *cuts, file.size])]


def _cut(raw: Any, at: int, header: Header) -> int | None:
    """Find a place between two whole rows. The reader lets no quoted value span two such lines."""

    def is_row(line: bytes) -> bool:
        if not header.separator:
            return line.startswith(b'{"') and line.rstrip().endswith(b"}") and b"}{" not in line
        return 0 < header.width - 1 <= line.count(header.separator.encode())

    lines = raw.read_at(SEARCH_BYTES, at).split(b"\n")
    at += len(lines[0]) + 1
    for before, after in pairwise(lines[1:-1]):
        at += len(before) + 1
        if is_row(before) and is_row(after):
            return at
    return None


def lines_before(file: SourceFile) -> int:
    """A span of text numbers its lines from its own start."""
    if file.span is None or file.span.header is None:
        return 0
    with text.open_bytes(file.address, (0, file.span.start)) as stream:
        return sum(block.count(b"\n") for block in iter(lambda: stream.read(1 << 22), b""))
