"""The home's list of blocked tracks."""

import time
from pathlib import Path

from seqrec_jobs.storage import files
from seqrec_jobs.storage.tables import Store
from seqrec_model.data.blocklist import FILE, Blocklist

REMOTE_SECONDS = 10
"""How stale a list in an object store may be. A local one is looked at for every answer."""


def blocked_address(store: Store) -> str:
    return f"{store.root}/{FILE}"


def blocklist_of(store: Store) -> Blocklist:
    address = blocked_address(store)
    if not address.startswith(files.S3):
        return Blocklist.at(Path(address))
    return Blocklist(lambda: time.monotonic() // REMOTE_SECONDS, lambda: files.read_bytes(address))
