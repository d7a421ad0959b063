"""The home's list of blocked tracks."""

import time
from pathlib import Path

from seqrec_jobs.storage import files
from seqrec_jobs.storage.tables import Store
from seqrec_model.data.blocklist import FILE, Blocklist

REMOTE_SECONDS = 10
"""How stale a list in an object store may be. A local one is looked at for every answer."""


def save_blocklist(store: Store, content: bytes) -> None:
    for address in store.lasting(FILE):
        files.write_bytes(address, content)


def blocklist_of(store: Store) -> Blocklist:
    address, spare = store.lasting(FILE)
    if not files.is_remote(address):
        lost = Path(spare).exists() and not Path(address).exists()
        return Blocklist.at(Path(spare if lost else address))
    return Blocklist(lambda: time.monotonic() // REMOTE_SECONDS, lambda: files.read_bytes(address))
