"""Train the network under torchrun, from the tree or from the parent model."""

import logging
import shutil
from dataclasses import asdict
from pathlib import Path

from seqrec_jobs.runs import Record, Run
from seqrec_jobs.tables import key_of
from seqrec_jobs.training.datasets import Dataset
from seqrec_jobs.training.models import BUNDLE
from seqrec_model.errors import SeqrecError
from seqrec_model.folders import load_network
from seqrec_model.settings import FitSettings
from seqrec_model.training.job import Job, Layout, launch, process_count
from seqrec_model.tree.huffman import code_lengths

log = logging.getLogger("seqrec")
REPORTED = ("processes", "device", "precision", "events", "seconds", "best_epoch", "curves")


def train(run: Run) -> Record:
    settings, record, node = run.settings.train, run.record("dataset"), run.options.node_rank
    if not 0 <= node < settings.nodes:
        raise SeqrecError(f"--node-rank is {node}, but train.nodes is {settings.nodes}.")
    processes = process_count(settings, settings.processes)
    layout = Layout(processes, settings.nodes, node, settings.rendezvous, settings.timeout_minutes)
    start = (
        run.registry.get(record["parent"]).tags["key"]
        if record["parent"]
        else run.record("tree")["key"]
    )
    fitting = {name: getattr(settings, name) for name in asdict(FitSettings())}
    del fitting["checkpoint_minutes"]
    key = key_of(record["key"], start, fitting, processes * settings.nodes)

    lock = run.registry.lock(f"train-{node}")
    try:
        lock.acquire(timeout=0)
    except TimeoutError:
        log.info("Waiting for another run's training to finish")
        lock.acquire()
    try:
        if not run.store.find("train", key):
            _train(run, key, layout)
    finally:
        lock.release()
    return {} if node else {"key": key} | run.store.get("train", key).facts


def _train(run: Run, key: str, layout: Layout) -> None:
    dataset, parent, store = Dataset.of(run), run.record("dataset")["parent"], run.store
    if parent:
        start = run.registry.folder(run.registry.get(parent)) / BUNDLE / "network"
    else:
        start = store.local(run.table("tree"), "network")
    older, fresh = dataset.sequences("older"), dataset.sequences("fresh")
    job = Job(
        start,
        bool(parent),
        older,
        fresh,
        dataset.keys,
        *dataset.vocabulary("all"),
        run.settings.train,
    )
    folder = run.config.home / "training" / f"{key}-{layout.node_rank}"
    report = launch(job, layout, folder)
    if layout.node_rank == 0:
        draft = store.draft("train", key)
        draft.facts.update({name: report[name] for name in REPORTED})
        draft.facts.update(_shape(folder / "networks" / "final"))
        shutil.rmtree(folder / "checkpoints", ignore_errors=True)  # they rely on `networks`
        store.commit_folder(draft, folder / "networks")
    shutil.rmtree(folder)


def _shape(folder: Path) -> Record:
    """Drift is how much deeper the tree is than a Huffman tree for today's popularity."""
    network = load_network(folder)
    facts: Record = {"tracks": len(network.vocabulary), "tree_drift": 0.0}
    if network.tree is not None:
        depth = facts["tree_depth"] = network.tree.mean_depth(network.popularity)
        least = code_lengths(network.popularity) @ network.popularity / network.popularity.sum()
        facts["tree_drift"] = float(depth / least - 1)
    return facts
