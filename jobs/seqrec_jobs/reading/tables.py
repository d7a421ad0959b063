"""Present a file of any format to DuckDB as tables. Content decides the format, not the name."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from glob import escape
from itertools import chain
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from seqrec_jobs.config.names import fold
from seqrec_jobs.reading import text
from seqrec_jobs.reading.block import NESTED, Block
from seqrec_jobs.reading.delimited import Header, delimited_blocks, header_in
from seqrec_jobs.reading.json_columns import json_blocks
from seqrec_jobs.reading.json_records import OPENS_JSON
from seqrec_jobs.reading.sources import UNPACK, SourceFile, Span
from seqrec_jobs.reading.values import Column, literal
from seqrec_jobs.storage import files
from seqrec_model.errors import SeqrecError

SECONDS_IN = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
OTHER_COMPRESSIONS = (".snappy", ".lz4", ".lzo", ".deflate", ".br")
"""Hadoop writes these with no mark in the content."""
FOREIGN = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\xfd7zXZ", b"7z\xbc\xaf"): UNPACK,
    (
        b"Obj\x01",
        b"ORC\n",
        b"ORC\x11",
        b"ARROW1",
        b"SQLite f",
        b"%PDF",
    ): "Export it as one of those.",
}


@dataclass(frozen=True)
class Relation:
    columns: list[Column]
    source: str
    """SQL for the rows: the columns, then `line`, and `fault` and `content` for broken ones."""


@contextmanager
def connect(address: str, **options: Any) -> Iterator[duckdb.DuckDBPyConnection]:
    """Open a DuckDB that keeps to one thread, fetches nothing, and blames `address` on failure."""
    config = {
        "threads": 1,
        "memory_limit": "600MB",
        "temp_directory": "",
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "enable_external_file_cache": False,
        **options,
    }
    with duckdb.connect(config=config) as connection:
        connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        try:
            yield connection
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise SeqrecError(f"Cannot read {address}: {str(error).splitlines()[0]}") from None


def read_tables(
    connection: duckdb.DuckDBPyConnection,
    file: SourceFile,
    wanted: frozenset[str],
    *,
    encoding: str,
    headerless: Mapping[str, Header],
    short_rows: bool = False,
    names: str = "",
) -> Iterator[Relation]:
    """Give the file's rows in order. Each table is valid until the next is asked for.

    Only columns whose key is `wanted` have values; the others are only named. `names` stand in
    for the header of a text file.
    """
    address, span = file.address, file.span
    find_header = partial(header_in, wanted=wanted, headerless=headerless, names=names)
    if span and span.header:
        with text.open_bytes(address, span[:2]) as stream:
            pieces = text.blocks(text.decode(stream, encoding or "utf-8-sig"))
            header = replace(span.header, line=0) if span.start else span.header
            blocks = (
                delimited_blocks(pieces, address, wanted, lambda _: header, short_rows=short_rows)
                if header.separator
                else json_blocks(pieces, address, wanted, header.names)
            )
            yield from (_register(connection, block) for block in blocks)
        return
    if file.rows:
        with _spooled(file.rows()) as path:
            yield _parquet(connection, path, wanted)
        return
    with text.open_bytes(address) as stream, ExitStack() as stack:
        head = stream.peek(512)
        if head.startswith(b"PAR1"):
            path = stack.enter_context(_on_disk(address, stream, span))
            yield _parquet(connection, path, wanted, span)
            return
        for magic, advice in FOREIGN.items():
            if head.startswith(magic) or (head[257:262] == b"ustar" and advice == UNPACK):
                raise SeqrecError(f"{address} is not Parquet, CSV, TSV or JSON. {advice}")
        if address.endswith(OTHER_COMPRESSIONS):
            raise SeqrecError(
                f"{address} has a compression that cannot be read. Write it with gzip, bzip2 or "
                "zstd, or as Parquet."
            )
        pieces = text.blocks(text.decode(stream, encoding))
        first = next(pieces, "")
        pieces = chain([first], pieces)
        if OPENS_JSON.match(first):
            blocks = json_blocks(pieces, address, wanted)
        else:
            blocks = delimited_blocks(pieces, address, wanted, find_header, short_rows=short_rows)
        for block in blocks:
            yield _register(connection, block)


@contextmanager
def _on_disk(address: str, stream: Any, span: Span | None) -> Iterator[str]:
    """Give a local path with the stream's content: the file itself, where it is one."""
    path = files.locate(address)[1]
    if not files.is_remote(address):
        with Path(path).open("rb") as raw:
            if raw.read(4) == b"PAR1":
                yield path
                return
    with NamedTemporaryFile(prefix="seqrec-", suffix=".parquet") as copy:
        if span:
            _copy_row_groups(address, span, copy)
        else:
            shutil.copyfileobj(stream, copy, 1 << 22)
        copy.flush()
        yield copy.name


def _copy_row_groups(address: str, span: Span, copy: Any) -> None:
    """Copy a span's row groups and the footer to their own places, with holes between."""
    system, path = files.locate(address)
    with system.open_input_file(path) as raw:
        footer, first = pq.read_metadata(raw), 0
        ranges = [(0, 4), (raw.size() - footer.serialized_size - 8, footer.serialized_size + 8)]
        for group in map(footer.row_group, range(footer.num_row_groups)):
            if span.start < first + group.num_rows and first < span.stop:
                ranges += [
                    (
                        each.dictionary_page_offset or each.data_page_offset,
                        each.total_compressed_size,
                    )
                    for each in map(group.column, range(group.num_columns))
                ]
            first += group.num_rows
        for start, size in ranges:
            copy.seek(start)
            shutil.copyfileobj(raw.get_stream(start, size), copy, 1 << 22)


@contextmanager
def _spooled(rows: pa.RecordBatchReader) -> Iterator[str]:
    with NamedTemporaryFile(prefix="seqrec-", suffix=".parquet") as copy:
        with pq.ParquetWriter(copy.name, rows.schema, compression="lz4") as writer:
            for batch in rows:
                writer.write_batch(batch)
        yield copy.name


def _parquet(
    connection: duckdb.DuckDBPyConnection,
    path: str,
    wanted: frozenset[str],
    span: Span | None = None,
) -> Relation:
    scan = f"read_parquet({literal(escape(path))}, hive_partitioning = false)"
    relation = connection.sql(f"FROM {scan}")
    aliases = [f"c{at}" for at in range(len(relation.columns))]
    columns: list[Column] = []
    # Spark's and Hive's times are instants, though their type names no zone.
    instants = {c.path for c in pq.read_metadata(path).schema if c.physical_type == "INT96"}
    for field, sql, kind in zip(pq.read_schema(path), aliases, relation.types, strict=True):
        if pa.types.is_duration(field.type):  # DuckDB sees only the count, without its unit
            seconds = f"{sql} * {SECONDS_IN[field.type.unit]}::DOUBLE"
            columns.append(Column(field.name, f"try(to_seconds({seconds}))", "interval"))
        elif field.name in instants:
            columns.append(Column(field.name, f"{sql}::TIMESTAMPTZ", "timestamptz"))
        else:
            columns += _fields(field.name, sql, kind, wanted)
    within = f"WHERE file_row_number BETWEEN {span.start} AND {span.stop - 1}" if span else ""
    return Relation(
        columns,
        f"SELECT *, file_row_number + 1 AS line, NULL::VARCHAR AS fault, NULL::VARCHAR AS content "
        f"FROM {scan} AS file({', '.join(aliases)}) {within}",
    )


def _fields(name: str, sql: str, kind: Any, wanted: frozenset[str]) -> Iterator[Column]:
    if kind.id == "struct" and any(other.startswith(fold(name)) for other in wanted):
        for at, (inner, inner_kind) in enumerate(kind.children, 1):
            yield from _fields(
                f"{name}.{inner}", f"struct_extract_at({sql}, {at})", inner_kind, wanted
            )
    elif kind.id in ("struct", "list", "array", "map"):
        yield Column(name, literal(NESTED))
    else:
        yield Column(name, sql, kind.id)


def _register(connection: duckdb.DuckDBPyConnection, block: Block) -> Relation:
    count = len(block.lines)
    columns = {f"c{at}": cells for at, cells in block.cells.items()}
    columns["line"] = pa.array(block.lines, pa.int64())
    columns["fault"] = columns["content"] = pa.nulls(count, pa.string())
    if block.faults:
        faults = [block.faults.get(at, (None, None)) for at in range(count)]
        for name, values in zip(("fault", "content"), zip(*faults, strict=True), strict=True):
            printable = [value and value.encode(errors="replace") for value in values]
            columns[name] = pa.array(printable, pa.string())
    connection.register("block", pa.table(columns))
    return Relation([Column(name, f"c{at}") for at, name in enumerate(block.names)], "FROM block")
