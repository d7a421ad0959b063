"""The listeners who have been forgotten. The list has hashes, never ids."""

import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Self

import numpy as np

from seqrec_jobs.config.loading import Config
from seqrec_jobs.storage import files
from seqrec_jobs.storage.facts import Stored
from seqrec_jobs.storage.tables import Store, cache_key
from seqrec_model.data.vocabulary import keys_of
from seqrec_model.errors import SeqrecError
from seqrec_model.runtime.arrays import Array

FILE = "forgotten.json"
FORMAT = 1
WATCH_SECONDS = 5
WORD = re.compile(r"\w+")


class Forgotten(Stored):
    format: int = FORMAT
    listeners: frozenset[int] = frozenset()
    """Their keys."""
    words: frozenset[int] = frozenset()
    """The key of each id's longest word, to know it in text that cannot be parsed."""

    @classmethod
    def named(cls, ids: Sequence[str]) -> Self:
        words = (max(WORD.findall(name), key=len, default=name) for name in ids)
        return cls(listeners=keys_of(ids).tolist(), words=keys_of(words).tolist())

    @classmethod
    def of(cls, config: Config) -> "Forgotten":
        contents = {
            address: files.read_bytes(address) for address in Store.of(config).lasting(FILE)
        }
        lists = [found for found in map(cls.parse, contents.values()) if found]
        for address, content in contents.items():
            if content is not None and not lists:
                raise SeqrecError(
                    f"{address} is damaged. Restore it, or delete it and run `seqrec forget` "
                    "again for everyone who was forgotten."
                )
        if any(found.format > FORMAT for found in lists):
            raise SeqrecError(f"{FILE} is from a newer seqrec. Upgrade to open it.")
        return sum(lists, Forgotten())

    def save(self, config: Config) -> None:
        for address in Store.of(config).lasting(FILE):
            files.write_bytes(address, self.model_dump_json().encode())

    def __add__(self, other: "Forgotten") -> "Forgotten":
        return Forgotten(listeners=self.listeners | other.listeners, words=self.words | other.words)

    @property
    def fingerprint(self) -> str:
        """Empty while nobody has been forgotten."""
        return cache_key(sorted(self.listeners)) if self.listeners else ""

    def among(self, keys: Array) -> Array:
        return np.isin(keys, np.fromiter(self.listeners, np.int64))

    def mentioned(self, texts: Iterable[str]) -> Array:
        """Mark the texts that may name one of them."""
        words = (keys_of([*WORD.findall(text), *text.split()]).tolist() for text in texts)
        return np.array([not self.words.isdisjoint(keys) for keys in words], bool)


class Watch:
    """Call it with a `user_id`, to learn whether that listener has been forgotten by now."""

    def __init__(self, config: Config) -> None:
        self.config, self.read_at = config, time.monotonic()
        self.listeners = Forgotten.of(config).listeners

    def __call__(self, user_id: str) -> bool:
        if time.monotonic() - self.read_at > WATCH_SECONDS:
            self.read_at = time.monotonic()
            with suppress(OSError):  # a store that is away leaves the list as it was last read
                self.listeners = Forgotten.of(self.config).listeners
        return bool(self.listeners) and int(keys_of([user_id])[0]) in self.listeners
