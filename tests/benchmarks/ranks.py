"""What eight ranks cost beside one: their work in all, and each one's memory.

All ranks are held to one core, so their events per second show how much work is done twice.
With GPUs, it instead times one against all of them.
"""

import os
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from seqrec_model.network.storage import save_network
from seqrec_model.settings import FitSettings
from seqrec_model.training.launch import Job, Topology, _under_torchrun
from tests.benchmarks.measuring import report
from tests.benchmarks.training import DEVICE, prepared

ON_GPU = DEVICE.type == "cuda"
TARGETS, RANKS = (32_768, torch.cuda.device_count()) if ON_GPU else (4096, 8)


def trained(folder, tracks, plays, counts):
    """Yield each job's report, and the most private memory that each of its ranks had, in GiB.

    A job trains, validates, checkpoints, grafts on a hundredth more tracks, trains and saves.
    """
    network, path = prepared(tracks, folder, plays)
    known = len(network.vocabulary) * 99 // 100
    start, _ = prepared(known, Path(tempfile.mkdtemp(dir=folder)), 1000)
    save_network(start, folder / "start")
    _, fresh = prepared(tracks, Path(tempfile.mkdtemp(dir=folder)), plays // 20)
    words, popularity = network.vocabulary, network.popularity
    del network, start
    for ranks in counts:
        settings = FitSettings(epochs=1, batch_events=TARGETS * ranks)
        job = Job(folder / "start", False, [path], [fresh], words, words, popularity, settings)
        peaks, done = {}, threading.Event()
        threading.Thread(target=watch, args=(peaks, done)).start()
        try:
            outcome = _under_torchrun(job, Topology(ranks), folder / str(ranks))
        finally:
            done.set()
        yield outcome, [peak / 2**30 for _, peak in sorted(peaks.items())]


def watch(peaks, done):
    while not done.wait(0.2):
        for rank in psutil.Process().children():
            with suppress(psutil.Error):
                memory = rank.memory_info()
                peaks[rank.pid] = max(peaks.get(rank.pid, 0), memory.rss - memory.shared)


def main():
    if not ON_GPU:
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        # What a rank needs besides tables is what it needs with next to none.
        [(_, [bare])] = trained(Path(folder), 2000, 100_000, [1])
    with tempfile.TemporaryDirectory() as folder:
        plays = 200_000_000 if ON_GPU else 6_000_000
        (one, [alone]), (many, each) = trained(Path(folder), 2_000_000, plays, [1, RANKS])
    speeds = [done.progress.events / done.progress.seconds for done in (one, many)]
    report("Events/s", one_rank=speeds[0], all_ranks=speeds[1], ratio=speeds[1] / speeds[0])
    print(f"{many.bytes_exchanged * RANKS / many.progress.events:,.0f} bytes sent per event")
    shares = ", ".join(f"{(peak - bare) / (alone - bare):.0%}" for peak in each)
    print(
        f"memory above {bare:.2f} GiB: one rank {alone - bare:.2f} GiB; each of {RANKS}: {shares}"
    )


if __name__ == "__main__":
    main()
