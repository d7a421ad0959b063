"""Keep tracks out of every version's answers and of every batch, without retraining."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa

from seqrec_jobs.config.loading import Config
from seqrec_jobs.registry import BUNDLE
from seqrec_jobs.registry.client import CHAMPION, Registry
from seqrec_jobs.registry.integrity import is_damaged
from seqrec_jobs.registry.models import open_model
from seqrec_jobs.storage.batches import folders_in, rewrite, without_tracks
from seqrec_jobs.storage.blocked import blocklist_of, save_blocklist
from seqrec_jobs.storage.tables import Store
from seqrec_model.data import blocklist
from seqrec_model.data.catalogue import Catalogue
from seqrec_model.data.ids import clean_id
from seqrec_model.errors import SeqrecError


@dataclass(frozen=True)
class Blocked:
    blocked: list[str]
    """The whole list."""
    unknown_tracks: list[str]
    """Those given that the champion lacks. They are blocked all the same, should they arrive."""
    batches_changed: list[str]


def block(config: Config, tracks: list[str], *, undo: bool = False) -> Blocked:
    store, registry = Store.of(config), Registry(config, create=False)
    given: set[str] = {clean_id(track) for track in tracks}
    with registry.lock("register"):  # so that a version made meanwhile gets the new list
        before = set(blocklist_of(store)())
        if undo and (strays := sorted(given - before)):
            raise SeqrecError(f"{strays[0]!r} is not blocked. `seqrec block` lists those that are.")
        after = before - given if undo else before | given
        if given:
            save_blocklist(store, blocklist.encoded(after))
            for version in registry.versions():  # for those who load a model's folder
                registry.put(version, Path(BUNDLE, blocklist.FILE), blocklist.encoded(after))
    if undo or not given:
        return Blocked(sorted(after), [], [])
    champion, catalogue = registry.find(CHAMPION), None
    if champion and not is_damaged(registry, champion):
        catalogue = open_model(config, CHAMPION).model.catalogue
    unknown = [
        name for name in sorted(given) if not (catalogue and len(catalogue.find_all([name])))
    ]
    batches = (b for place in registry.batch_places() for b in folders_in(place))
    changed = [batch for batch in batches if take_out(batch, sorted(after), catalogue)]
    return Blocked(sorted(after), unknown, changed)


def take_out(batch: str, names: list[str], catalogue: Catalogue | None) -> bool:
    """Remove tracks from a batch, under all the ids that the catalogue has for their songs."""
    ids = pa.array(names, pa.string())
    if catalogue:
        tracks = catalogue.with_other_ids(catalogue.find_all(names))
        ids = pa.concat_arrays([ids, catalogue.labels["track_id"].take(tracks)])
    return rewrite(batch, partial(without_tracks, ids))
