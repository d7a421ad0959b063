"""Tables that are committed by manifest.

A table lives at `<root>/<stage>/<cache key>/`, where that is a hash of all that it depends on.
Each attempt writes a folder of its own there, then `manifest.json`, which names that folder.
Readers follow manifests, so a killed or concurrent attempt can never spoil a committed table.
"""

import hashlib
import json
import shutil
import tempfile
import uuid
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import pyarrow.fs as pafs

from seqrec_jobs.config.loading import Config
from seqrec_jobs.storage import files
from seqrec_jobs.storage.facts import Facts, Stored
from seqrec_model.errors import SeqrecError
from seqrec_model.settings import hashed

FORMAT = 1
MANIFEST = "manifest.json"

Kind = TypeVar("Kind", bound=Facts)


def cache_key(*parts: Any) -> str:
    """Hash JSON values and records. A record's field names count, as they are hashed too."""

    def plain(value: Any) -> Any:
        if isinstance(value, Stored):
            return value.to_json()
        return hashed(value) if is_dataclass(value) and not isinstance(value, type) else str(value)

    text = json.dumps([FORMAT, *parts], sort_keys=True, default=plain)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Draft:
    """One attempt at a table."""

    cache_key: str
    folder: str
    """The address of its files."""

    def file(self, name: str) -> str:
        return f"{self.folder}/{name}"


@dataclass(frozen=True)
class Table(Draft, Generic[Kind]):
    facts: Kind


@dataclass(frozen=True)
class Store:
    root: str
    cache: Path
    """Local copies of remote tables."""

    @classmethod
    def of(cls, config: Config) -> "Store":
        return cls(files.absolute(config.tables_root), config.home / "cache")

    def find(self, kind: type[Kind], key: str) -> Table[Kind] | None:
        address = f"{self.root}/{kind.stage}/{key}"
        content = files.read_bytes(f"{address}/{MANIFEST}")
        if content is None:
            return None
        manifest = json.loads(content)
        if manifest["format"] > FORMAT:
            raise SeqrecError(f"Table {address} is from a newer seqrec. Upgrade to open it.")
        return Table(
            key, f"{address}/{manifest['attempt']}", kind.model_validate(manifest["facts"])
        )

    def get(self, kind: type[Kind], key: str) -> Table[Kind]:
        table = self.find(kind, key)
        if table is None:
            raise SeqrecError(
                f"Table {kind.stage}/{key} is not in {self.root}. Run from `ingest` again."
            )
        return table

    def draft(self, kind: type[Facts], key: str) -> Draft:
        """Name a new attempt, whose files the caller writes."""
        return Draft(key, f"{self.root}/{kind.stage}/{key}/{uuid.uuid4().hex[:12]}")

    def commit(self, draft: Draft, facts: Kind) -> Table[Kind]:
        parent, attempt = draft.folder.rsplit("/", 1)
        manifest = {"format": FORMAT, "attempt": attempt, "facts": facts.to_json()}
        files.write_bytes(f"{parent}/{MANIFEST}", json.dumps(manifest).encode())
        return self.get(type(facts), draft.cache_key)

    def commit_folder(self, key: str, facts: Kind, folder: Path) -> Table[Kind]:
        """Move a local folder into a new attempt, and commit it."""
        draft = self.draft(type(facts), key)
        system, path = files.locate(draft.folder)
        if self.root.startswith(files.S3):
            pafs.copy_files(str(folder), path, destination_filesystem=system)
            shutil.rmtree(folder)
        else:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(folder, path)
        return self.commit(draft, facts)

    def claim(self, model_name: str) -> None:
        """Record that a registered model depends on tables here."""
        files.write_bytes(f"{self.root}/models/{model_name}.json", b"{}")

    def claimants(self) -> set[str]:
        found = files.entries(f"{self.root}/models")
        return {e.base_name.removesuffix(".json") for e in found if e.extension == "json"}

    def local(self, table: Draft, part: str) -> Path:
        """Return one of a table's subfolders on this machine, downloading it once if need be."""
        if not self.root.startswith(files.S3):
            return Path(table.file(part))
        target = self.cache / table.file(part).removeprefix(f"{self.root}/")
        if not target.exists():
            system, path = files.locate(table.file(part))
            with self.scratch() as partial:
                whole = Path(partial) / "whole"
                whole.mkdir()
                if files.entries(table.file(part)):
                    pafs.copy_files(path, str(whole), source_filesystem=system)
                publish_folder(whole, target)
        return target

    def scratch(self) -> tempfile.TemporaryDirectory[str]:
        """A temporary folder on the home's disk, which is often larger than the system's."""
        (self.cache / "scratch").mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(dir=self.cache / "scratch")


def publish_folder(whole: Path, target: Path) -> None:
    """Rename a finished folder into place, unless another process has just put the same there."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        whole.rename(target)
    except OSError:
        if not target.exists():
            raise
