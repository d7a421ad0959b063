"""Write small files and read them back as plain values."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from seqrec_jobs.config.input import InputSettings
from seqrec_jobs.reading.plays import read_plays
from seqrec_jobs.reading.sources import find_files
from seqrec_jobs.storage.schemas import EVENTS, PLAYS, REJECTED

NOW = datetime(2025, 1, 1, tzinfo=UTC)
HEADER = "user_id,track_id,played_at"
TEN = "2024-03-01T10:00:00Z"


def at(text: str) -> datetime:
    return datetime.fromisoformat(text)


def save(path: Path, content: str | bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@dataclass
class Read:
    plays: list[dict[str, Any]] = field(default_factory=list)
    events: list[dict[str, Any]] = field(default_factory=list)
    rejected: list[dict[str, Any]] = field(default_factory=list)
    ignored: Counter[str] = field(default_factory=Counter)
    has_feedback: bool = False
    unused: tuple[str, ...] = ()

    def column(self, name: str) -> list[Any]:
        return [play[name] for play in self.plays]

    @property
    def reasons(self) -> list[tuple[int, str]]:
        return [(row["row"], row["reason"]) for row in self.rejected]


def read(path: Path, **settings: Any) -> Read:
    result = Read()
    for file in find_files(str(path)):
        for chunk in read_plays(file, InputSettings(**settings), now=NOW):
            schemas = chunk.plays.schema, chunk.events.schema, chunk.rejected.schema
            assert schemas == (PLAYS, EVENTS, REJECTED)
            result.plays += chunk.plays.to_pylist()
            result.events += chunk.events.to_pylist()
            result.rejected += chunk.rejected.to_pylist()
            result.ignored.update(chunk.ignored)
            result.has_feedback |= chunk.has_feedback
            result.unused = chunk.unused_columns
    return result
