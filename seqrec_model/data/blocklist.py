"""Tracks that no answer may hold. The list is a file, so a change reaches loaded models."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self

from seqrec_model.errors import SeqrecError

FILE = "blocked.json"
FORMAT = 1
_UNREAD = object()


class Blocklist:
    """Call it for the ids. It returns the same object until the list changes."""

    def __init__(self, stamp: Callable[[], object], read: Callable[[], bytes | None]) -> None:
        """The file is read again whenever `stamp` changes. `read` returns None if there is none."""
        self.stamp, self.read = stamp, read
        self._last: tuple[object, tuple[str, ...]] = _UNREAD, ()

    @classmethod
    def at(cls, path: Path) -> Self:
        def stamp() -> object:
            try:
                found = path.stat()
            except FileNotFoundError:
                return None
            return found.st_ino, found.st_mtime_ns, found.st_size

        return cls(stamp, lambda: path.read_bytes() if path.exists() else None)

    def __call__(self) -> tuple[str, ...]:
        (seen, tracks), stamp = self._last, self.stamp()
        if stamp != seen:
            try:
                found = _decoded(self.read())
            except OSError:  # an object store that is away leaves the list as it was last read
                if seen is _UNREAD:
                    raise
                found = tracks
            tracks = tracks if found == tracks else found
            self._last = stamp, tracks
        return tracks


def encoded(tracks: Iterable[str]) -> bytes:
    return json.dumps({"format": FORMAT, "tracks": sorted(tracks)}, indent=0).encode()


def _decoded(content: bytes | None) -> tuple[str, ...]:
    if content is None:
        return ()
    try:
        stored = json.loads(content)
        if stored["format"] > FORMAT:
            raise SeqrecError(f"{FILE} is from a newer seqrec. Upgrade to open it.")
        return tuple(stored["tracks"])
    except (ValueError, KeyError, TypeError) as error:
        raise SeqrecError(
            f"{FILE} is damaged ({error}). Restore it, or delete it and block the tracks again."
        ) from None
