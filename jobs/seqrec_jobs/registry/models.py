"""Open a registered version for answering."""

import math
from pathlib import Path

from seqrec_jobs.config.loading import Config
from seqrec_jobs.registry import BUNDLE
from seqrec_jobs.registry.failures import explained
from seqrec_jobs.storage.blocked import blocklist_of
from seqrec_jobs.storage.forgotten import Watch
from seqrec_jobs.storage.profiles import Profiles, with_profiles
from seqrec_jobs.storage.tables import Store
from seqrec_model.errors import SeqrecError
from seqrec_model.inference.bundle import Bundle, Listeners
from seqrec_model.recommender import Recommender


def open_model(config: Config, name: str | int | Path, *, guest: bool = False) -> Recommender:
    """Open an alias or a version, with its listeners' profiles, or a folder, without them."""
    if isinstance(name, Path) or "/" in str(name):
        folder = Path(str(name))
        return Recommender.load(folder / BUNDLE if (folder / "MLmodel").exists() else folder)
    from seqrec_jobs.registry.champion import reconcile
    from seqrec_jobs.registry.client import PREVIOUS, Registry
    from seqrec_jobs.registry.integrity import read_bundle

    with explained(config):
        registry = Registry(config, create=False, guest=guest)
        if name == PREVIOUS:
            reconcile(registry)
        version = registry.get(name)
        model = read_bundle(registry, version, Bundle.load)
    return recommender_of(model, config, version.dataset, version.number)


def recommender_of(model: Bundle, config: Config, dataset: str, version: int) -> Recommender:
    """Give a version's model its listeners' profiles, and what the home blocks and forgets."""
    store = Store.of(config)

    def missing(user_id: str) -> None:
        raise SeqrecError(
            f"This model's listener profiles are missing or damaged in {store.root}. Set "
            "storage.root to the pipeline's, or run it to make them again, or leave out the "
            "user_id."
        )

    listeners = Listeners(missing)
    if table := with_profiles(store, dataset):
        profiles = Profiles(table)
        listeners = Listeners(profiles, profiles.indexed(), Watch(config))
    return Recommender(model, listeners, blocklist_of(store), version)


def tried(recommender: Recommender) -> Recommender:
    """Fail unless it answers."""
    model = recommender.model
    popular = model.network_tracks[model.network.popularity.argmax()]
    wanted = min(10, int(recommender.offered()[model.counts.popular].sum()))
    answer = recommender.recommend(
        [model.catalogue.labels["track_id"][int(popular)].as_py()], max(wanted, 1)
    )
    scores = {track["track_id"]: track["score"] for track in answer["tracks"]}
    if not (
        answer["personalized"]
        and len(scores) >= max(wanted, 1)
        and all(map(math.isfinite, scores.values()))
    ):
        raise SeqrecError(f"its answer is {answer}")
    return recommender
