"""Find the files that an input path stands for."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from seqrec_jobs.storage import files
from seqrec_model.errors import SeqrecError

log = logging.getLogger("seqrec")

WILDCARD = re.compile(r"[*?\[]")
NOT_DATA_FOLDER = re.compile(r"\..*|_[^=]*")
NOT_DATA_FILE = re.compile(
    r"""
    (\.|~\$).* | .*~ | .*_\$folder\$               # hidden, lock and backup files
    | _[^.]* | (?-i:[A-Z_]+)                       # _SUCCESS, COPYING, START_TIMESTAMP
    | read_?me.* | (licen[cs]e|copying)(\.txt)? | .*manifest(\.json)? | _(metadata|schema)\.json
    | .*\.(crc|md5|sha\d+|md|rst|pdf|html?|docx?|png|jpe?g|ini|toml|ya?ml|py|sh|sql|ipynb
          |db|bak|tmp|partial|crdownload)
    """,
    re.VERBOSE | re.IGNORECASE,
)
PACKED = re.compile(r".*\.(zip|7z|rar|tgz|tar(\.\w+)?|xlsx?|ods)", re.IGNORECASE)
UNPACK = "Unpack an archive first, and save a spreadsheet as CSV."


@dataclass(frozen=True)
class SourceFile:
    address: str
    size: int
    modified_ns: int


def stat_file(path: str) -> SourceFile:
    """Describe one file, which must exist."""
    system, location = files.locate(path)
    info = system.get_file_info(location)
    if not info.is_file:
        raise SeqrecError(f"{path} is not a file. Check the path.")
    return _source(_scheme(path), info)


def find_files(path: str) -> list[SourceFile]:
    """List the data files of a file, folder or glob, with `2.json` before `10.json`."""
    if not path:
        raise SeqrecError("No input is given. Name your logs with --input PATH.")
    scheme = _scheme(path)
    system, location = files.locate(path)
    info = system.get_file_info(location)
    if info.is_file:
        return [_source(scheme, info)]
    folder, pattern = (location, []) if _exists(info) else _split_glob(system, location)
    found: list[SourceFile] = []
    packed: list[SourceFile] = []
    for entry in _walk(scheme, folder, pattern):
        (packed if PACKED.fullmatch(entry.base_name) else found).append(_source(scheme, entry))
    if not found:
        hint = f"It holds {packed[0].address}. {UNPACK}" if packed else "Check the path."
        raise SeqrecError(f"No data files found at {path}. {hint}")
    for file in packed:
        log.warning("%s is not read. %s", file.address, UNPACK)
    return sorted(found, key=lambda file: (_natural(file.address), file.address))


def _scheme(path: str) -> str:
    if "://" in path and not path.startswith(files.S3):
        raise SeqrecError(f"Cannot read {path}: an input is a local path or starts with s3://.")
    return files.S3 if path.startswith(files.S3) else ""


def _source(scheme: str, info: Any) -> SourceFile:
    return SourceFile(scheme + info.path, info.size, info.mtime_ns or 0)


def _exists(info: Any) -> bool:
    return bool(info.type.name != "NotFound")


def _split_glob(system: Any, location: str) -> tuple[str, list[str]]:
    """Split off the folder to list. One that exists is taken literally, brackets and all."""
    parts = location.split("/")
    for at, part in enumerate(parts):
        if WILDCARD.search(part) and not _exists(system.get_file_info("/".join(parts[: at + 1]))):
            return "/".join(parts[:at]) or "/", parts[at:]
    return location, []


def _walk(scheme: str, folder: str, pattern: Sequence[str]) -> Iterator[Any]:
    """Give the data files that match, opening only the folders that can hold one."""
    deep = not pattern or pattern[0] == "**"
    for entry in files.entries(scheme + folder, recursive=deep):
        parts = entry.path[len(folder) :].strip("/").split("/")
        is_folder = entry.type.name == "Directory" and not NOT_DATA_FOLDER.fullmatch(parts[-1])
        if entry.is_file and _is_data(parts) and _matches(pattern, parts):
            yield entry
        elif is_folder and not deep and fnmatchcase(parts[0], pattern[0]):
            yield from _walk(scheme, entry.path, pattern[1:])


def _matches(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    """Match as a shell does. A pattern that names a folder takes all that is in it."""
    if not pattern or not parts:
        return not pattern
    if pattern[0] == "**":
        return _matches(pattern[1:], parts) or _matches(pattern, parts[1:])
    return fnmatchcase(parts[0], pattern[0]) and _matches(pattern[1:], parts[1:])


def _is_data(parts: Sequence[str]) -> bool:
    return not (
        NOT_DATA_FILE.fullmatch(parts[-1]) or any(map(NOT_DATA_FOLDER.fullmatch, parts[:-1]))
    )


def _natural(address: str) -> list[int | str]:
    return [int(piece) if at % 2 else piece for at, piece in enumerate(re.split(r"(\d+)", address))]
