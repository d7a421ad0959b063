"""Delta and Iceberg tables. Their folders also hold superseded files, so their logs decide."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from seqrec_jobs.storage import files
from seqrec_model.errors import SeqrecError

METADATA = re.compile(r"v?(\d+)\b.*\.metadata\.json")
UNKNOWN_SIZE = 2**27


class Part(NamedTuple):
    """A file of a table's current snapshot."""

    address: str
    size: int
    revision: str
    """Changes whenever its rows may have."""
    rows: Callable[[], pa.RecordBatchReader]


def snapshot(folder: str) -> list[Part] | None:
    """Return None if the folder is no table."""
    system, path = files.locate(folder)
    marks: set[str] = set()
    with suppress(OSError):  # a folder above the input may be closed to us
        found = system.get_file_info([f"{path}/{n}" for n in ("_delta_log", "metadata", ".hoodie")])
        marks = {entry.base_name for entry in found if entry.type.name == "Directory"}
    if ".hoodie" in marks:
        raise SeqrecError(f"{folder} is a Hudi table, which cannot be read. Export it to Parquet.")
    try:
        if "_delta_log" in marks:
            return list(_delta(folder))
        newest = "metadata" in marks and _newest_metadata(f"{folder}/metadata")
        return list(_iceberg(newest)) if newest else None
    except (ModuleNotFoundError, OSError):
        raise
    except Exception as error:  # both libraries raise plain ones
        raise SeqrecError(f"Cannot read the table at {folder}: {error}") from None


def _delta(folder: str) -> Iterator[Part]:
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaProtocolError

    table = DeltaTable(folder)
    added = pa.table(table.get_add_actions()).select(["path", "size_bytes"]).to_pydict()
    sizes = {path.rpartition("/")[2]: size for path, size in zip(*added.values(), strict=True)}
    try:
        dataset = table.to_pyarrow_dataset()
    except DeltaProtocolError:  # with deletion vectors or renamed columns, it is read as a whole
        revision = f"{table.metadata().id} {table.version()}"
        yield Part(
            folder, sum(sizes.values()), revision, partial(_whole_delta, folder, table.version())
        )
        return
    for fragment in dataset.get_fragments():
        rows = partial(_fragment_rows, fragment, dataset.schema)
        size = sizes.get(fragment.path.rpartition("/")[2], UNKNOWN_SIZE)
        yield Part(f"{folder}/{fragment.path}", size, str(dataset.schema), rows)


def _fragment_rows(fragment: Any, schema: pa.Schema) -> pa.RecordBatchReader:
    return fragment.scanner(schema=schema, use_threads=False).to_reader()


def _whole_delta(folder: str, version: int) -> pa.RecordBatchReader:
    from deltalake import DeltaTable

    return pa.RecordBatchReader.from_stream(DeltaTable(folder, version).scan())


def _newest_metadata(folder: str) -> str | None:
    names = filter(None, (METADATA.fullmatch(entry.base_name) for entry in files.entries(folder)))
    numbered = sorted((int(name[1]), name[0]) for name in names)
    if len(numbered) > 1 and numbered[-1][0] == numbered[-2][0]:
        raise ValueError("two commits have its newest number. Give the current .metadata.json file")
    return f"{folder}/{numbered[-1][1]}" if numbered else None


def iceberg_at(metadata: str) -> list[Part]:
    return list(_iceberg(metadata))


def _iceberg(metadata: str) -> Iterator[Part]:
    from pyiceberg.table import StaticTable

    table = StaticTable.from_metadata(metadata)
    for task in table.scan().plan_files():
        deletes = sorted(file.file_path for file in task.delete_files)
        address = re.sub(r"^file:(//)?", "", task.file.file_path)
        rows = partial(_iceberg_rows, table.metadata, task)
        yield Part(address, task.file.file_size_in_bytes, f"{table.schema()} {deletes}", rows)


def _iceberg_rows(metadata: Any, task: Any) -> pa.RecordBatchReader:
    from pyiceberg.expressions import AlwaysTrue
    from pyiceberg.io import load_file_io
    from pyiceberg.io.pyarrow import ArrowScan

    io = load_file_io(metadata.properties, metadata.location)
    return ArrowScan(metadata, io, metadata.schema(), AlwaysTrue()).to_table([task]).to_reader()
