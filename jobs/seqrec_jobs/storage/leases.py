"""Keep what removes files apart from the stages, across machines, and safe from a kill.

A lease is an empty file that its holder rewrites every few seconds. Each side writes its own
before it looks for the other's, so at least one of two that start together sees the other.
"""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from seqrec_jobs.config.loading import Config
from seqrec_jobs.storage import files
from seqrec_jobs.storage.home import inherited, make_private
from seqrec_jobs.storage.tables import Store
from seqrec_model.errors import SeqrecError

RENEW_SECONDS, EXPIRE_SECONDS = 10, 90
REMOVERS = {"prune", "forget"}


@contextmanager
def working(config: Config, name: str) -> Iterator[None]:
    """Use the tables beside other such work, once nothing is removing files."""
    with _lease(config, name):
        while REMOVERS & set(holders(Store.of(config))):
            time.sleep(1)
        yield


@contextmanager
def removing(config: Config, name: str) -> Iterator[None]:
    """Have the tables alone, or fail if they are in use."""
    store = Store.of(config)
    with _lease(config, name):
        if running := [other for other in holders(store) if other != name]:
            raise SeqrecError(
                f"Stage {running[0]} is running, so nothing was removed. Try again after it."
            )
        for entry in files.entries(f"{store.root}/leases"):
            if time.time() - entry.mtime_ns / 1e9 > 10 * EXPIRE_SECONDS:  # its holder was killed
                files.remove_file(f"{store.root}/leases/{entry.base_name}")
        yield


@contextmanager
def _lease(config: Config, name: str) -> Iterator[None]:
    make_private(config)
    inherited(config)
    store = Store.of(config)
    address, done = f"{store.root}/leases/{name}@{uuid.uuid4().hex[:8]}", threading.Event()

    def renew() -> None:
        while not done.wait(RENEW_SECONDS):
            with suppress(OSError):  # the work itself reports a store that is full or away
                files.write_bytes(address, b"")

    files.write_bytes(address, b"")
    thread = threading.Thread(target=renew, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        files.remove_file(address)
        make_private(config)


def holders(store: Store) -> list[str]:
    """Name the leases that are being renewed."""
    entries = files.entries(f"{store.root}/leases")
    live = (entry for entry in entries if time.time() - entry.mtime_ns / 1e9 < EXPIRE_SECONDS)
    return sorted({entry.base_name.split("@")[0] for entry in live})
