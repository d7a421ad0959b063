"""Tables that are committed by manifest.

A table lives at `<root>/<stage>/<cache key>/`, where that is a hash of all that it depends on.
Each attempt writes a folder of its own there, then `manifest.json`, which names that folder.
Readers follow manifests, so a killed or concurrent attempt can never spoil a committed table.
The manifest seals the files. A damaged table is not found, so its stage makes it again.
"""

import hashlib
import json
import logging
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from seqrec_jobs.config.loading import Config
from seqrec_jobs.storage import files
from seqrec_jobs.storage.facts import TABLES, Facts, Stored
from seqrec_jobs.storage.seals import Seals, first_broken, seals_of, within
from seqrec_model.errors import SeqrecError
from seqrec_model.runtime.disk import make_folder, sync_tree
from seqrec_model.settings import hashed

log = logging.getLogger("seqrec")
FORMAT = 1
MANIFEST = "manifest.json"
STAGING = "staging"
PATIENCE_SECONDS = 48 * 3600
"""Unfinished work may be between stages or retries; after this long it is given up."""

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
    seals: Seals | None = None
    """None for a table of seqrec 0.1.0."""


class Manifest(Stored):
    format: int = FORMAT
    attempt: str
    facts: dict[str, Any]
    seals: Seals | None = None


@dataclass(frozen=True)
class Store:
    root: str
    cache: Path
    """Local copies of remote tables."""

    @classmethod
    def of(cls, config: Config) -> "Store":
        return cls(files.absolute(config.tables_root), config.home / "cache")

    def peek(self, kind: type[Kind], key: str) -> Table[Kind] | None:
        """Read a table's manifest, without looking at its files."""
        address = f"{self.root}/{kind.stage}/{key}"
        content = files.read_bytes(f"{address}/{MANIFEST}")
        if content is None:
            return None
        try:
            stored = json.loads(content)
            if stored["format"] > FORMAT:
                raise SeqrecError(f"Table {address} is from a newer seqrec. Upgrade to open it.")
            manifest = Manifest.model_validate(stored)
            facts = kind.model_validate(manifest.facts)
        except (ValueError, KeyError, TypeError):
            log.warning("%s/%s is damaged, so that table is not used", address, MANIFEST)
            return None
        return Table(key, f"{address}/{manifest.attempt}", facts, manifest.seals)

    def find(self, kind: type[Kind], key: str, part: str = "") -> Table[Kind] | None:
        """Return a table if its files, or those of one subfolder, are as they were committed."""
        table = self.peek(kind, key)
        if table is None:
            return None
        if table.seals is None:
            return table if files.entries(table.file(part)) else None
        if broken := first_broken(table.file(part), within(table.seals, part)):
            log.warning("%s is missing or damaged in %s", broken, table.file(part))
            return None
        return table

    def get(self, kind: type[Kind], key: str) -> Table[Kind]:
        """Return a table that an earlier stage has made or found."""
        table = self.peek(kind, key)
        if table is None:
            raise SeqrecError(
                f"Table {kind.stage}/{key} is not in {self.root}. Run from `ingest` again."
            )
        return table

    def draft(self, kind: type[Facts], key: str) -> Draft:
        """Name a new attempt, whose files the caller writes."""
        return Draft(key, f"{self.root}/{kind.stage}/{key}/{uuid.uuid4().hex[:12]}")

    def commit(self, draft: Draft, facts: Kind) -> Table[Kind]:
        return self._commit(draft, facts, seals_of(draft.folder))

    def commit_folder(self, key: str, facts: Kind, folder: Path) -> Table[Kind]:
        """Move a local folder into a new attempt, and commit it."""
        draft = self.draft(type(facts), key)
        if files.is_remote(self.root):
            seals = seals_of(str(folder))
            files.copy_folder(str(folder), draft.folder)
            shutil.rmtree(folder)
            return self._commit(draft, facts, seals)
        make_folder(Path(draft.folder).parent)
        shutil.move(folder, draft.folder)
        sync_tree(Path(draft.folder))
        return self.commit(draft, facts)

    @contextmanager
    def amending(self, table: Table[Kind]) -> Iterator[None]:
        """Let the caller replace or remove a table's files. A kill leaves it unsealed."""
        self._commit(table, table.facts, None)
        yield
        self.commit(table, table.facts)

    def _commit(self, draft: Draft, facts: Kind, seals: Seals | None) -> Table[Kind]:
        parent, attempt = draft.folder.rsplit("/", 1)
        manifest = Manifest(attempt=attempt, facts=facts.to_json(), seals=seals)
        files.write_bytes(f"{parent}/{MANIFEST}", json.dumps(manifest.to_json()).encode())
        return self.get(type(facts), draft.cache_key)

    def keys(self, kind: type[Facts]) -> list[str]:
        return [entry.base_name for entry in files.entries(f"{self.root}/{kind.stage}")]

    def lasting(self, name: str) -> tuple[str, str]:
        """Place a file that no run can make again: with the tables, and a spare in the home."""
        return f"{self.root}/{name}", str(self.cache.parent / name)

    def claim(self, model_name: str) -> None:
        """Record that a registered model depends on tables here."""
        files.write_bytes(f"{self.root}/models/{model_name}.json", b"{}")

    def claimants(self) -> set[str]:
        found = files.entries(f"{self.root}/models")
        return {e.base_name.removesuffix(".json") for e in found if e.extension == "json"}

    def local(self, table: Table[Kind], part: str) -> Path:
        """Return one of a table's subfolders on this machine, downloading it once if need be."""
        if not files.is_remote(self.root):
            return Path(table.file(part))
        target = self.cache / table.file(part).removeprefix(f"{self.root}/")
        if target.exists() and first_broken(str(target), within(table.seals or {}, part)):
            shutil.rmtree(target, ignore_errors=True)
        if not target.exists():
            self._evict()
            with self.scratch() as partial:
                whole = Path(partial) / "whole"
                whole.mkdir()
                files.copy_folder(table.file(part), str(whole))
                publish_folder(whole, target)
        return target

    def _evict(self) -> None:
        """Drop the copies of what has been pruned. `prune` itself may run on another machine."""
        for kind in TABLES:
            if copies := {copy.name for copy in self.cache.glob(f"{kind.stage}/*")}:
                for key in copies - set(self.keys(kind)):
                    shutil.rmtree(self.cache / kind.stage / key, ignore_errors=True)

    @contextmanager
    def staging(self) -> Iterator[str]:
        """A temporary folder that executors can reach. `prune` removes one that a kill left."""
        folder = f"{self.root}/{STAGING}/{uuid.uuid4().hex[:12]}"
        try:
            yield folder
        finally:
            files.remove_folder(folder)

    def scratch(self) -> tempfile.TemporaryDirectory[str]:
        """A temporary folder on the home's disk, which is often larger than the system's."""
        (self.cache / "scratch").mkdir(parents=True, exist_ok=True)
        for folder in abandoned(self.cache / "scratch"):
            shutil.rmtree(folder, ignore_errors=True)
        return tempfile.TemporaryDirectory(dir=self.cache / "scratch")


def abandoned(parent: Path, seconds: float = PATIENCE_SECONDS) -> list[Path]:
    """Return the subfolders in which nothing has changed for so long."""
    found = []
    for folder in parent.glob("*/"):
        with suppress(FileNotFoundError):  # its owner is at work
            changed = max(path.lstat().st_mtime for path in [folder, *folder.rglob("*")])
            if time.time() - changed > seconds:
                found.append(folder)
    return found


def publish_folder(whole: Path, target: Path) -> None:
    """Rename a finished folder into place, unless another process has just put the same there."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        whole.rename(target)
    except OSError:
        if not target.exists():
            raise
