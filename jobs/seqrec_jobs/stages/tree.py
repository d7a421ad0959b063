"""Build the tree and the first weights from the plays before the holdout."""

from pathlib import Path

from seqrec_jobs.storage.datasets import Dataset
from seqrec_jobs.storage.facts import (
    TreeFacts,
)
from seqrec_jobs.storage.records import (
    DatasetRecord,
    TreeRecord,
)
from seqrec_jobs.storage.runs import Run
from seqrec_jobs.storage.tables import cache_key
from seqrec_model.network.similarity import track_vectors
from seqrec_model.network.start import starting_network
from seqrec_model.network.storage import save_network
from seqrec_model.network.vectors import with_labels

METHOD = 2
"""Raised when the same dataset would give other first weights."""


def tree(run: Run) -> TreeRecord:
    record, settings, seed = run.record(DatasetRecord), run.settings.model, run.settings.train.seed
    if record.parent:
        return TreeRecord(cache_key=None)
    key = cache_key(METHOD, record.cache_key, settings, seed)
    if not run.store.find(TreeFacts, key):
        dataset = Dataset.of(run)
        vocabulary, popularity = dataset.vocabulary("older")
        indices = vocabulary.index(dataset.catalogue.keys)
        vectors = track_vectors(dataset.neighbours("older"), indices, settings.hidden_size, seed)
        genres = dataset.catalogue.genres[indices >= 0]
        with_labels(vectors, dataset.catalogue.artists[indices >= 0], genres)
        network = starting_network(
            settings, vocabulary, popularity, vectors=vectors, genres=genres, seed=seed
        )
        with run.store.scratch() as scratch:
            save_network(network, Path(scratch) / "table" / "network")
            run.store.commit_folder(key, TreeFacts(), Path(scratch) / "table")
    return TreeRecord(cache_key=key)
