"""Run training, under torchrun if on several processes. This module is also their program."""

import json
import logging
import os
import shutil
import signal
import sys
import time
import traceback
from dataclasses import asdict, dataclass
from datetime import timedelta
from pathlib import Path

import torch

from seqrec_model.data.folders import load_folder, save_folder
from seqrec_model.data.vocabulary import Vocabulary
from seqrec_model.errors import SeqrecError, TransientError
from seqrec_model.runtime.arrays import Array
from seqrec_model.runtime.memory import return_freed_memory, reuse_freed_memory
from seqrec_model.runtime.orphans import die_with
from seqrec_model.settings import FitSettings
from seqrec_model.training.checkpoints import Progress
from seqrec_model.training.distributed import World, device_of, device_type, joined, precision
from seqrec_model.training.fit import Data, fit
from seqrec_model.training.stream import Source

LASTING = ".lasting"
"""Ends the name of a process's note of a fault that no retry can cure."""


@dataclass(frozen=True)
class Job:
    start: Path
    """The network to start from: an untrained one or, if `warm`, a trained one."""
    warm: bool
    older: list[Path]
    fresh: list[Path]
    catalogue: Vocabulary
    """What those files' indices refer to."""
    vocabulary: Vocabulary
    popularity: Array
    settings: FitSettings


@dataclass(frozen=True)
class Topology:
    processes: int = 1
    """On each node."""
    nodes: int = 1
    node_rank: int = 0
    rendezvous: str = ""
    timeout_minutes: float = 30.0


@dataclass(frozen=True)
class Report:
    device: str
    precision: str
    processes: int
    bytes_exchanged: int
    progress: Progress


def process_count(settings: FitSettings, wanted: int) -> int:
    """Return the processes to run on this node, given the number asked for or 0."""
    if device_type(settings) == "cpu":
        return wanted or 1
    gpus = torch.cuda.device_count()
    if wanted > gpus:
        raise SeqrecError(
            f"train.processes is {wanted}, but each needs a GPU and there are {gpus}."
        )
    return wanted or gpus


def launch(job: Job, topology: Topology, folder: Path) -> Report:
    """Train in `folder`, going on from any checkpoint there, and return a report.

    Node 0 leaves the networks of `fit` in `folder / "networks"`.
    """
    if topology.nodes == topology.processes == 1:  # starting another process takes seconds
        try:
            return _train(job, World(device_of(job.settings, 0)), folder)
        finally:
            return_freed_memory()
    return _under_torchrun(job, topology, folder)


def _under_torchrun(job: Job, topology: Topology, folder: Path) -> Report:
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.run import main as torchrun

    attempt = folder / f"attempt-{time.time_ns()}"
    arguments = ["--nnodes", str(topology.nodes), "--nproc-per-node", str(topology.processes)]
    if topology.nodes == 1:  # meeting through files leaves no port open to other machines
        meet_at = (attempt / "group").as_uri()
        os.environ["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"
        arguments += ["--rdzv-backend", "c10d", "--rdzv-endpoint", str(attempt / "rendezvous")]
        arguments += ["--rdzv-conf", "store_type=file", "--local-addr", "127.0.0.1"]
    else:
        meet_at, (host, _, port) = "env://", topology.rendezvous.rpartition(":")
        if not (host and port.isdecimal()):
            raise SeqrecError(
                "With several train.nodes, set train.rendezvous to node 0's host:port."
            )
        arguments += ["--node-rank", str(topology.node_rank), "--master-addr", host]
        arguments += [
            "--master-port",
            port,
            "--rdzv-conf",
            f"timeout={topology.timeout_minutes * 60:.0f}",
        ]
    save_folder(
        attempt,
        {
            "catalogue": job.catalogue.keys,
            "keys": job.vocabulary.keys,
            "popularity": job.popularity,
        },
        start=str(job.start),
        warm=job.warm,
        files=[list(map(str, paths)) for paths in (job.older, job.fresh)],
        settings={name: getattr(job.settings, name) for name in asdict(FitSettings())},
        topology=asdict(topology),
        meet_at=meet_at,
        threads=max(1, torch.get_num_threads() // topology.processes),
        launcher=os.getpid(),
    )

    failure = None
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    logging.getLogger("torch.distributed").setLevel(logging.CRITICAL)
    try:
        torchrun([*arguments, "--log-dir", str(attempt / "logs"), "-m", __name__, str(attempt)])
    except ChildFailedError as error:
        rank, first = error.get_first_failure()
        failure = f"Training process {rank} died with exit code {first.exitcode}."
    except torch.distributed.DistError as error:
        cause = str(error).splitlines()[0]
        failure = f"The training nodes did not meet at {topology.rendezvous}: {cause}"
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if failure and shutil.disk_usage(folder).free < 2**20:  # too full to have noted the cause
        raise TransientError(f"No space is left on the disk of {folder}. Try `seqrec prune`.")
    if failure:
        causes = sorted(attempt.glob("error-*"), key=lambda path: path.stat().st_mtime_ns)
        kind = SeqrecError if causes and causes[0].suffix == LASTING else TransientError
        raise kind((causes and causes[0].read_text()) or failure)
    report = json.loads((attempt / "report.json").read_text())
    return Report(**report | {"progress": Progress(**report["progress"])})


def _work(attempt: Path) -> None:
    arrays, given = load_folder(attempt)
    die_with(given["launcher"])  # torchrun's workers leave its process group
    settings, topology = FitSettings(**given["settings"]), Topology(**given["topology"])
    torch.set_num_threads(given["threads"])
    if topology.nodes == 1:
        for library in ("GLOO", "NCCL"):
            os.environ[f"{library}_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    older, fresh = (list(map(Path, paths)) for paths in given["files"])
    vocabularies = Vocabulary(arrays["catalogue"]), Vocabulary(arrays["keys"])
    job = Job(
        Path(given["start"]),
        given["warm"],
        older,
        fresh,
        *vocabularies,
        arrays["popularity"],
        settings,
    )
    with joined(settings, given["meet_at"], timedelta(minutes=topology.timeout_minutes)) as world:
        report = _train(job, world, attempt.parent)
        if os.environ["LOCAL_RANK"] == "0":
            (attempt / "report.json").write_text(json.dumps(asdict(report)))


def _train(job: Job, world: World, folder: Path) -> Report:
    reuse_freed_memory()
    where = world.device.type, precision(job.settings, world.device)
    if world.is_main:
        logging.getLogger("seqrec").info("Training on %d x %s in %s", world.size, *where)
    older, fresh = (Source.open(paths, job.catalogue) for paths in (job.older, job.fresh))
    data = Data(older, fresh, job.vocabulary, job.popularity)
    progress = fit(job.start, data, job.settings, world, folder, warm=job.warm)
    return Report(*where, world.size, world.bytes_exchanged, progress)


def main() -> None:
    attempt = Path(sys.argv[1])
    logging.basicConfig(format="%(message)s")
    logging.getLogger("seqrec").setLevel(logging.INFO)
    try:
        _work(attempt)
    except Exception as error:
        if not isinstance(error, SeqrecError | OSError):
            traceback.print_exc()
        cause = str(error) if isinstance(error, SeqrecError) else f"Training failed: {error}"
        try:
            suffix = LASTING if type(error) is SeqrecError else ""
            (attempt / f"error-{os.environ['RANK']}{suffix}").write_text(cause)
        except OSError:  # a full disk
            print(cause, file=sys.stderr)
        os._exit(1)  # at once: an orderly exit would wait for the other processes


if __name__ == "__main__":
    main()
