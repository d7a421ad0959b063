"""Files by address, local or `s3://`, all through Arrow's file systems."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.fs as pafs
import pyarrow.parquet as pq

from seqrec_model.runtime.disk import make_folder, sync

S3 = "s3://"
PARTIAL = ".partial"


@cache
def _s3() -> Any:
    # Credentials and region come from the usual AWS variables and files.
    return pafs.S3FileSystem(endpoint_override=os.environ.get("AWS_ENDPOINT_URL"))


def locate(address: str) -> tuple[Any, str]:
    """Return the file system of an address and the path within it."""
    if address.startswith(S3):
        return _s3(), address.removeprefix(S3).rstrip("/")
    return pafs.LocalFileSystem(), str(Path(address).expanduser().absolute())


def absolute(address: str) -> str:
    return address.rstrip("/") if address.startswith(S3) else locate(address)[1]


@contextmanager
def writing(address: str) -> Iterator[Any]:
    """Open a stream whose bytes appear at `address` all at once and to stay, or not at all."""
    system, path = locate(address)
    if address.startswith(S3):
        # Closing an S3 stream publishes it even after an error, so fill a buffer first.
        buffer = pa.BufferOutputStream()
        yield buffer
        with system.open_output_stream(path, compression=None) as stream:
            stream.write(buffer.getvalue())
        return
    partial = Path(f"{path}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    make_folder(partial.parent)
    try:
        with partial.open("wb") as stream:
            yield stream
        sync(partial)
        partial.replace(path)
        sync(partial.parent)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(address: str, content: bytes) -> None:
    with writing(address) as stream:
        stream.write(content)


def read_bytes(address: str) -> bytes | None:
    """Return the file's content, or None if there is no such file."""
    system, path = locate(address)
    try:
        with system.open_input_file(path) as stream:
            return bytes(stream.read())
    except FileNotFoundError:
        return None


def write_parquet(address: str, table: pa.Table, **options: Any) -> None:
    with writing(address) as stream:
        pq.write_table(table, stream, **{"compression": "lz4", "use_dictionary": False, **options})


def open_parquet(address: str, **options: Any) -> pq.ParquetFile:
    system, path = locate(address)
    # Reading ahead saves requests to an object store, but on a disk only adds a thread's delay.
    return pq.ParquetFile(path, filesystem=system, pre_buffer=address.startswith(S3), **options)


def entries(address: str, *, recursive: bool = False) -> list[Any]:
    """List a folder as Arrow `FileInfo`s, by path. A missing folder is empty."""
    system, path = locate(address)
    found = system.get_file_info(pafs.FileSelector(path, allow_not_found=True, recursive=recursive))
    return sorted(found, key=lambda entry: entry.path)


def remove_folder(address: str) -> None:
    system, path = locate(address)
    with suppress(FileNotFoundError):
        system.delete_dir(path)


def remove_file(address: str) -> None:
    system, path = locate(address)
    with suppress(FileNotFoundError):
        system.delete_file(path)


def size_of(address: str) -> int:
    """Count the bytes in a folder."""
    return sum(entry.size or 0 for entry in entries(address, recursive=True))
