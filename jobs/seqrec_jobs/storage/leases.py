"""Keep `prune` and the stages apart, across machines, with nothing to clean up after a kill.

A lease is an empty file that its holder rewrites every few seconds. Each side writes its own
before it looks for the other's, so at least one of two that start together sees the other.
"""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from seqrec_jobs.storage import files
from seqrec_jobs.storage.tables import Store

RENEW_SECONDS, EXPIRE_SECONDS = 10, 90


@contextmanager
def lease(store: Store, name: str) -> Iterator[None]:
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


def holders(store: Store) -> list[str]:
    """Name the leases that are being renewed."""
    entries = files.entries(f"{store.root}/leases")
    live = (entry for entry in entries if time.time() - entry.mtime_ns / 1e9 < EXPIRE_SECONDS)
    return sorted({entry.base_name.split("@")[0] for entry in live})
