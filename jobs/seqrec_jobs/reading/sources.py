"""Find the files that an input path stands for."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from seqrec_jobs.reading import lakes
from seqrec_jobs.reading.delimited import Header
from seqrec_jobs.reading.layouts import PARTITION, SPOTIFY_ACCOUNT, SPOTIFY_EXTENDED
from seqrec_jobs.reading.listeners import doubts, listener_of
from seqrec_jobs.storage import files
from seqrec_model.errors import SeqrecError

log = logging.getLogger("seqrec")

WILDCARD = re.compile(r"[*?\[]")
NOT_DATA_FOLDER = re.compile(r"\..*|_[^=]*")
UNFINISHED = re.compile(r"_[^=]*")
OF_TOOLS = re.compile(
    r"_(SUCCESS|temporary|delta_log|change_data|(spark_|common_)?metadata.*|schema.json|_MACOSX"
    r"|(committed|started)_.*)"
)
"""Of the names that start with `_`, those that are known to hold no plays."""
NOT_DATA_FILE = re.compile(
    r"""
    (\.|~\$).* | .*~ | .*_\$folder\$               # hidden, lock and backup files
    | _[^.]* | (start_|end_)?timestamp | schema_sequence | version | notice | authors
    | read_?me.* | (licen[cs]e|copying)(\.txt)? | .*manifest(\.json)? | _(metadata|schema)\.json
    | .*\.(crc|md5|sha\d+|md|rst|pdf|html?|docx?|png|jpe?g|ini|toml|ya?ml|py|sh|sql|ipynb
          |db|bak|tmp|partial|crdownload)
    """,
    re.VERBOSE | re.IGNORECASE,
)
TABLE_MARK = re.compile(r"/(_delta_log/|\.hoodie/|metadata/[^/]*\.metadata\.json$)")
PACKED = re.compile(r".*\.(zip|7z|rar|tgz|tar(\.\w+)?|xlsx?|ods)", re.IGNORECASE)
UNPACK = "Unpack an archive first, and save a spreadsheet as CSV."


class Span(NamedTuple):
    """Rows of a Parquet file, or bytes of a text file from the start of a row."""

    start: int
    stop: int
    header: Header | None = None
    """Of a text file. That of JSON Lines has the keys, and no separator."""


@dataclass(frozen=True)
class SourceFile:
    address: str
    size: int
    modified_ns: int
    revision: str = ""
    """What else shows a change: a local file's `ctime`, or what a table's log says of it."""
    doubt: str = ""
    """Why its folder cannot stand for a listener."""
    fuller: tuple["SourceFile", ...] = ()
    """For Spotify's account data, the same listener's extended history, which outranks it."""
    rows: Callable[[], Any] | None = field(default=None, compare=False)
    """Reads a part of a table."""
    span: Span | None = None
    """All that is to be read of it."""

    @property
    def identity(self) -> tuple[object, ...]:
        own = self.address, self.size, self.modified_ns, self.revision, self.doubt
        return *own, *(file.identity for file in self.fuller)


def find_files(path: str) -> list[SourceFile]:
    """List the data files of a file, folder, glob or table, with `2.json` before `10.json`."""
    if not path:
        raise SeqrecError("No input is given. Name your logs with --input PATH.")
    address = files.absolute(path)
    if (info := _info(address)).is_file:
        is_table = address.endswith(".metadata.json")
        return _of_table(lakes.iceberg_at(address), {}) if is_table else [_source(address, info)]
    folder, pattern = (address, []) if _exists(info) else _split_glob(address)
    listed, skipped, marked = [], set[str](), {folder}
    for file in _walk(folder, pattern):
        parts = file.address[len(folder) :].strip("/").split("/")
        if mark := TABLE_MARK.search(file.address):
            marked.add(file.address[: mark.start()])
        if _is_data(parts):
            listed.append(file)
        elif file.size and (hidden := _unfinished(parts)):
            skipped.add(f"{folder}/{hidden}")
    found = [file for file in listed if not PACKED.fullmatch(file.address)]
    packed = [file.address for file in listed if PACKED.fullmatch(file.address)]
    for name in sorted(skipped)[:20]:
        log.warning("%s is not read, as its name starts with _.", name)
    if not found:
        hint = f"It holds {packed[0]}. {UNPACK}" if packed else "Check the path."
        raise SeqrecError(f"No data files found at {path}. {hint}")
    for name in packed:
        log.warning("%s is not read. %s", name, UNPACK)
    found = _at_snapshots(found, marked, "" if pattern else folder)
    unsure = doubts(folder, [file.address for file in found])
    found = [replace(file, doubt=unsure.get(file.address, "")) for file in found]
    return _with_fuller(sorted(found, key=lambda file: (_natural(file.address), file.address)))


def _with_fuller(found: list[SourceFile]) -> list[SourceFile]:
    def owner(file: SourceFile) -> tuple[str, ...]:
        return listener_of(file.address), *(n for n in file.address.split("/")[:-1] if "=" in n)

    extended = defaultdict(list)
    for file in found:
        if SPOTIFY_EXTENDED.search(file.address):
            extended[owner(file)].append(file)
    return [
        replace(f, fuller=tuple(extended[owner(f)])) if SPOTIFY_ACCOUNT.search(f.address) else f
        for f in found
    ]


def _at_snapshots(found: list[SourceFile], marked: set[str], whole: str) -> list[SourceFile]:
    """Replace the files in each table's folder by its current ones. `whole` is wanted entire.

    There may be thousands of partitions, so one is looked into only if `marked`, or above that.
    """
    folders = {file.address.rpartition("/")[0] for file in found}
    above = {name[:at] for name in folders for at, c in enumerate(f"{name}/") if c == "/"}
    for folder in sorted(above):
        partition = PARTITION.search(folder) and not any(m.startswith(folder) for m in marked)
        if folder.rstrip("/").endswith(":") or partition or not folder:
            continue
        if (parts := lakes.snapshot(folder)) is not None:
            inside = {f.address: f.modified_ns for f in found if f.address.startswith(f"{folder}/")}
            if not (whole and f"{folder}/".startswith(f"{whole}/")):
                if any(part.address == folder for part in parts):
                    raise SeqrecError(f"This table can only be read whole: give {folder} as it is.")
                parts = [part for part in parts if part.address in inside]
            found = [file for file in found if file.address not in inside] + _of_table(
                parts, inside
            )
    return found


def _of_table(parts: list[lakes.Part], times: dict[str, int]) -> list[SourceFile]:
    return [
        SourceFile(p.address, p.size, times.get(p.address, 0), p.revision, rows=p.rows)
        for p in parts
    ]


def _source(address: str, info: Any) -> SourceFile:
    changed = "" if files.is_remote(address) else str(Path(address).stat().st_ctime_ns)
    return SourceFile(address, info.size, info.mtime_ns or 0, changed)


def _info(address: str) -> Any:
    system, path = files.locate(address)
    return system.get_file_info(path)


def _exists(info: Any) -> bool:
    return bool(info.type.name != "NotFound")


def _split_glob(address: str) -> tuple[str, list[str]]:
    """Split off the folder to list. One that exists is taken literally, brackets and all."""
    parts = address.split("/")
    for at, part in enumerate(parts):
        if WILDCARD.search(part) and not _exists(_info("/".join(parts[: at + 1]))):
            return "/".join(parts[:at]) or "/", parts[at:]
    return address, []


def _walk(folder: str, pattern: Sequence[str]) -> Iterator[SourceFile]:
    """Give the files that match, opening only the folders that can hold one."""
    deep, start = not pattern or pattern[0] == "**", len(files.locate(folder)[1])
    for entry in files.entries(folder, recursive=deep):
        parts = entry.path[start:].strip("/").split("/")
        address = "/".join([folder.rstrip("/"), *parts])
        if entry.is_file and _matches(pattern, parts):
            with suppress(FileNotFoundError):  # it was renamed meanwhile
                yield _source(address, entry)
        elif entry.type.name == "Directory" and not deep and fnmatchcase(parts[0], pattern[0]):
            yield from _walk(address, pattern[1:])


def _unfinished(parts: Sequence[str]) -> str | None:
    """Name the file or folder that is passed over only for its `_`."""
    for at, part in enumerate(parts):
        if part.startswith(".") or OF_TOOLS.fullmatch(part):
            return None
        if UNFINISHED.fullmatch(part):
            return "/".join(parts[: at + 1])
    return None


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
