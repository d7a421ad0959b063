"""Build the tree and the first weights from the plays before the holdout."""

from pathlib import Path

from seqrec_jobs.runs import Record, Run
from seqrec_jobs.tables import key_of
from seqrec_jobs.training.datasets import Dataset
from seqrec_model.folders import save_network
from seqrec_model.similarity import track_vectors
from seqrec_model.start import starting_network


def tree(run: Run) -> Record:
    record, settings, seed = run.record("dataset"), run.settings.model, run.settings.train.seed
    if record["parent"]:
        return {"key": None}  # training grafts the new tracks onto the parent's tree
    key = key_of(record["key"], settings, seed)
    if not run.store.find("tree", key):
        dataset = Dataset.of(run)
        vocabulary, popularity = dataset.vocabulary("older")
        indices = vocabulary.index(dataset.catalogue.keys)
        vectors = track_vectors(dataset.neighbours("older"), indices, settings.hidden_size, seed)
        genres = dataset.catalogue.genres[indices >= 0]
        network = starting_network(
            settings, vocabulary, popularity, vectors=vectors, genres=genres, seed=seed
        )
        with run.store.scratch() as scratch:
            save_network(network, Path(scratch) / "table" / "network")
            run.store.commit_folder(run.store.draft("tree", key), Path(scratch) / "table")
    return {"key": key}
