"""Files by address, local or remote, all through Arrow's file systems."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.fs as pafs
import pyarrow.parquet as pq

from seqrec_model.errors import SeqrecError
from seqrec_model.runtime.disk import make_folder, sync

SCHEMES = ("s3", "s3a", "gs", "hdfs", "abfs", "abfss")
PARTIAL = ".partial"


def is_remote(address: str) -> bool:
    return "://" in address


@cache
def _remote(scheme: str, host: str) -> tuple[Any, str]:
    """Return a file system and the path of a bucket in it. Credentials are the usual ones."""
    if scheme not in SCHEMES:
        known = ", ".join(f"{name}://" for name in SCHEMES)
        raise SeqrecError(f"Cannot use {scheme}://. Give a local path, or one of {known}.")
    if scheme.startswith("s3") and (endpoint := os.environ.get("AWS_ENDPOINT_URL")):
        return pafs.S3FileSystem(endpoint_override=endpoint), host
    # For S3, this finds the bucket's own region.
    system, path = pafs.FileSystem.from_uri(f"{scheme.replace('s3a', 's3')}://{host}/")
    return system, path.rstrip("/")


def locate(address: str) -> tuple[Any, str]:
    """Return the file system of an address and the path within it."""
    if not is_remote(address):
        return pafs.LocalFileSystem(), str(Path(address).expanduser().absolute())
    scheme, _, rest = address.partition("://")
    host, _, path = rest.partition("/")
    system, top = _remote(scheme, host)
    return system, f"{top}/{path}".rstrip("/")


def absolute(address: str) -> str:
    path = locate(address)[1]
    return address.rstrip("/") if is_remote(address) else path


def copy_folder(source: str, target: str) -> None:
    """Arrow's `copy_files` asks about the whole bucket, which a role for one prefix may not."""
    (reader, start), (writer, end) = locate(source), locate(target)
    for entry in entries(source, recursive=True):
        if entry.is_file:
            path = end + entry.path[len(start) :]
            if not is_remote(target):
                make_folder(Path(path).parent)
            with (
                reader.open_input_stream(entry.path, compression=None) as given,
                writer.open_output_stream(path, compression=None) as copy,
            ):
                shutil.copyfileobj(given, copy, 1 << 24)


@contextmanager
def writing(address: str) -> Iterator[Any]:
    """Open a stream whose bytes appear at `address` all at once and to stay, or not at all."""
    system, path = locate(address)
    if is_remote(address):
        # Closing a remote stream publishes it even after an error, so fill a buffer first.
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
    return pq.ParquetFile(path, filesystem=system, pre_buffer=is_remote(address), **options)


def write_arrow(address: str, table: pa.Table, rows_per_batch: int | None = None) -> None:
    with writing(address) as stream, pa.ipc.new_file(stream, table.schema) as writer:
        writer.write_table(table.combine_chunks(), rows_per_batch)


def read_arrow(address: str) -> pa.Table:
    with mapped(address) as content:
        return pa.ipc.open_file(content).read_all()


def mapped(address: str) -> pa.NativeFile:
    """Open a file to read anywhere in it. What is read from a local one is not copied."""
    system, path = locate(address)
    return system.open_input_file(path) if is_remote(address) else pa.memory_map(path)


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
