"""Train the network under torchrun, from the tree or from the parent model."""

import logging
import shutil
from dataclasses import asdict
from pathlib import Path

from seqrec_jobs.registry.client import Registry
from seqrec_jobs.registry.integrity import checked, read_bundle
from seqrec_jobs.storage.datasets import Dataset
from seqrec_jobs.storage.facts import (
    TrainFacts,
    TreeFacts,
)
from seqrec_jobs.storage.home import inherited
from seqrec_jobs.storage.records import (
    DatasetRecord,
    TrainRecord,
    TreeRecord,
)
from seqrec_jobs.storage.runs import Run
from seqrec_jobs.storage.tables import abandoned, cache_key
from seqrec_model.data.folders import HEADER, DamagedError, load_folder
from seqrec_model.errors import SeqrecError
from seqrec_model.network.network import Network
from seqrec_model.network.storage import load_network
from seqrec_model.settings import FitSettings, hashed
from seqrec_model.training.launch import Job, Report, Topology, launch, process_count
from seqrec_model.tree.huffman import code_lengths

log = logging.getLogger("seqrec")


def train(run: Run) -> TrainRecord | None:
    """Only node 0 has a record."""
    registry = Registry(run.config)
    settings, record, node = run.settings.train, run.record(DatasetRecord), run.options.node_rank
    if not 0 <= node < settings.nodes:
        raise SeqrecError(f"--node-rank is {node}, but train.nodes is {settings.nodes}.")
    processes = process_count(settings, settings.processes)
    topology = Topology(
        processes, settings.nodes, node, settings.rendezvous, settings.timeout_minutes
    )
    start = (
        registry.get(record.parent).cache_key if record.parent else run.record(TreeRecord).cache_key
    )
    fitting = {name: v for name, v in hashed(settings).items() if name in asdict(FitSettings())}
    del fitting["checkpoint_minutes"]
    # Any number of ranks makes one process's model, and resumes from another number's checkpoint.
    key = cache_key(record.cache_key, start, fitting, 1)

    lock = registry.lock(f"train-{node}")
    try:
        lock.acquire(timeout=0)
    except TimeoutError:
        log.info("Waiting for another run's training to finish")
        lock.acquire()
    try:
        if not run.store.find(TrainFacts, key):
            _train(run, registry, key, topology)
    finally:
        lock.release()
    return (
        None if node else TrainRecord(cache_key=key, **dict(run.store.get(TrainFacts, key).facts))
    )


def _train(run: Run, registry: Registry, key: str, topology: Topology) -> None:
    dataset, parent, store = Dataset.of(run), run.record(DatasetRecord).parent, run.store
    if parent:
        start = read_bundle(registry, registry.get(parent), checked) / "network"
    else:
        tree = store.get(TreeFacts, run.record(TreeRecord).cache_key or "")
        start = store.local(tree, "network")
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
    folder = run.config.home / "training" / f"{key}-{topology.node_rank}"
    _clear_leftovers(run, folder)
    report = launch(job, topology, folder)
    if topology.node_rank == 0:
        facts = _facts(report, load_network(folder / "networks" / "final"))
        shutil.rmtree(folder / "checkpoints", ignore_errors=True)  # they rely on `networks`
        store.commit_folder(key, facts, folder / "networks")
    shutil.rmtree(folder)


def _clear_leftovers(run: Run, folder: Path) -> None:
    """Remove damaged checkpoints, and abandoned ones: `prune` may never run on this machine."""
    doomed = set(map(str, abandoned(folder.parent))) - inherited(run.config) - {str(folder)}
    try:
        for header in folder.glob(f"*/*/{HEADER}"):
            load_folder(header.parent)
    except DamagedError as error:
        log.warning("%s Training starts again.", error)
        doomed.add(str(folder))
    for path in doomed:
        shutil.rmtree(path, ignore_errors=True)


def _facts(report: Report, network: Network) -> TrainFacts:
    depth, drift, progress = None, 0.0, report.progress
    if network.tree is not None:
        depth = network.tree.mean_depth(network.popularity)
        least = code_lengths(network.popularity) @ network.popularity / network.popularity.sum()
        drift = float(depth / least - 1)
    return TrainFacts(
        processes=report.processes,
        device=report.device,
        precision=report.precision,
        kernels=progress.kernels,
        events=progress.events,
        seconds=progress.seconds,
        best_epoch=progress.best_epoch,
        older_epochs=progress.older_epochs,
        curves=progress.curves,
        tracks=len(network.vocabulary),
        tree_drift=drift,
        tree_depth=depth,
    )
