"""Open a registered version for answering."""

from pathlib import Path

from seqrec_jobs.config.loading import Config
from seqrec_jobs.storage.blocked import blocklist_of
from seqrec_jobs.storage.facts import DatasetFacts
from seqrec_jobs.storage.profiles import Profiles
from seqrec_jobs.storage.tables import Store
from seqrec_model.errors import SeqrecError
from seqrec_model.inference.bundle import Bundle, ProfileLookup
from seqrec_model.recommender import Recommender

BUNDLE = "artifacts/bundle"
"""Where an MLflow model keeps the folder that `Recommender.load` opens."""


def open_model(config: Config, name: str | int | Path) -> Recommender:
    """Open an alias or a version, with its listeners' profiles, or a folder, without them."""
    if isinstance(name, Path) or "/" in str(name):
        folder = Path(str(name))
        return Recommender.load(folder / BUNDLE if (folder / "MLmodel").exists() else folder)
    from seqrec_jobs.registry.client import Registry

    registry = Registry(config, create=False)
    version = registry.get(name)
    model = Bundle.load(registry.folder(version) / BUNDLE)
    store = Store.of(config)
    return Recommender(model, _profiles(store, version.dataset), blocklist_of(store))


def _profiles(store: Store, key: str) -> ProfileLookup:
    table = store.find(DatasetFacts, key)
    if table is not None:
        return Profiles(table)

    def missing(user_id: str) -> None:
        raise SeqrecError(
            f"This model's listener profiles are not in {store.root}. Set storage.root to the "
            "pipeline's, or leave out the user_id."
        )

    return missing
