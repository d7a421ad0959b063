"""Share small pieces of work among forked processes, which see the model without copying it.

Threads would not help: half of an answer's time is spent holding the interpreter lock.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Generic, TypeVar

import torch
from torch.utils.data import DataLoader, Dataset

from seqrec_model.errors import TransientError
from seqrec_model.runtime.orphans import die_with
from seqrec_model.runtime.threads import at_most_threads

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

ALONE = 500
"""Items done before any fork, so that small jobs start no process and kernels compile once."""
CHUNK = 128
MOST_PROCESSES = 8
"""About as many as the one process that makes the items can keep busy."""


class WorkerError(TransientError):
    """The machine's fault, which says nothing about the work."""


def in_processes(work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
    """Like `map`, with a process per thread that torch may use.

    Items and outcomes are pickled. `work` must not use files or connections that are open here.
    """
    processes, rest = min(torch.get_num_threads(), MOST_PROCESSES), iter(items)
    forks = processes > 1 and sys.platform == "linux"  # elsewhere system libraries break in a fork
    with at_most_threads(1):
        yield from map(work, islice(rest, ALONE if forks else None))
        if following := list(islice(rest, 1)):
            yield from _forked(work, chain(following, rest), processes)


def _forked(
    work: Callable[[Item], Outcome], items: Iterator[Item], processes: int
) -> Iterator[Outcome]:
    parent = os.getpid()
    loader = DataLoader(  # it keeps the order, bounds the queues and passes errors on
        _Outcomes(work),
        CHUNK,
        sampler=items,
        num_workers=processes,
        collate_fn=list,
        worker_init_fn=lambda _: die_with(parent),  # its own watch hangs on a full pipe
        multiprocessing_context="fork",
    )
    try:
        chunks = iter(loader)  # takes no item until every worker has started
    except OSError:  # a limit on processes or memory, or no /dev/shm
        yield from map(work, items)
        return
    try:
        yield from chain.from_iterable(chunks)
    except RuntimeError as error:
        if not str(error).startswith("DataLoader worker"):
            raise
        raise WorkerError(
            "A scoring process died, perhaps for lack of memory. OMP_NUM_THREADS limits them."
        ) from error


class _Outcomes(Dataset[Outcome], Generic[Item, Outcome]):
    def __init__(self, work: Callable[[Item], Outcome]) -> None:
        self.work = work

    def __getitem__(self, index: Item) -> Outcome:
        return self.work(index)
