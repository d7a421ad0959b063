"""Open a file, compressed or not, and give its text in blocks of bounded size."""

import codecs
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from seqrec_jobs.storage import files
from seqrec_model.errors import SeqrecError, TransientError

BLOCK_CHARS = 2_000_000
COMPRESSIONS = {b"\x1f\x8b\x08": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f": "zstd"}

UNDECODED = "\uffff"
"""Stands for bytes that are not text, so that they cost their row and not the file."""
codecs.register_error("seqrec.mark", lambda error: (UNDECODED, error.end))


@contextmanager
def open_bytes(address: str, span: tuple[int, int] | None = None) -> Iterator[io.BufferedReader]:
    """Open a file's content, decompressed, or a span of its bytes. A failure names the file."""
    system, path = files.locate(address)
    try:
        with system.open_input_file(path) as raw:
            compression = COMPRESSIONS.get(raw.read(3))
            raw.seek(0)
            part = raw.get_stream(span[0], span[1] - span[0]) if span else raw
            yield io.BufferedReader(pa.input_stream(part, compression=compression), 1 << 16)
    except OSError as error:
        kind = TransientError if "NETWORK" in str(error) else SeqrecError
        raise kind(f"Cannot read {address}: {error}") from None


def decode(stream: io.BufferedReader, encoding: str = "") -> io.TextIOWrapper:
    """Read UTF-8, UTF-16 or UTF-32, or else the encoding given, with every line end as `\\n`."""
    return io.TextIOWrapper(stream, encoding or json.detect_encoding(stream.peek(4)), "seqrec.mark")


def blocks(text: io.TextIOWrapper) -> Iterator[str]:
    while block := text.read(BLOCK_CHARS):
        yield block


def line_blocks(pieces: Iterator[str], address: str, limit: int) -> Iterator[tuple[int, list[str]]]:
    """Give whole lines without their ends, a block at a time, with the first one's number."""
    number, rest = 1, ""
    for piece in pieces:
        lines = (rest + piece).split("\n")
        if max(map(len, lines)) > limit:
            at = next(at for at, line in enumerate(lines) if len(line) > limit)
            raise too_long(address, number + at, limit)
        rest = lines.pop()
        if lines:
            yield number, lines
        number += len(lines)
    if rest:
        yield number, [rest]


def too_long(address: str, line: int, limit: int) -> SeqrecError:
    return SeqrecError(
        f"{address}, line {line}: a row is longer than the limit of {limit:,} characters. "
        "Check that the file holds one record a row, or export it with fewer columns."
    )
