import os
import signal
import threading
import time
from dataclasses import replace

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from seqrec_model.data.vocabulary import Vocabulary
from seqrec_model.errors import SeqrecError
from seqrec_model.network.growth import grow
from seqrec_model.network.start import starting_network
from seqrec_model.network.storage import load_network, save_network
from seqrec_model.settings import ModelSettings
from seqrec_model.training import trainer
from seqrec_model.training.distributed import World
from seqrec_model.training.fit import Data, fit
from seqrec_model.training.launch import Job, Topology, launch
from seqrec_model.training.shard import Shard
from seqrec_model.training.step import Stepper
from seqrec_model.training.stream import FINGERPRINT, Source
from tests.model import making

SHORT = replace(making.EXACT, epochs=2, patience=2, fresh_epochs=1, batch_events=64)


def job_in(folder, settings=SHORT, make=making.chain, **model):
    """Files of very different sizes, down to one session. The holdout has 10 new tracks."""
    older = [making.write(folder / f"{n}.parquet", make(n, 40, seed=n)) for n in (1, 7, 203)]
    fresh = [making.write(folder / "fresh.parquet", make(41, 50))]
    save_network(making.network(40, **model), folder / "start")
    everything = making.vocabulary(50)
    return Job(
        folder / "start", False, older, fresh, everything, everything, np.ones(50, int), settings
    )


def fit_here(job, folder, **changes):
    older, fresh = (Source.open(paths, job.catalogue) for paths in (job.older, job.fresh))
    data = Data(older, fresh, job.vocabulary, job.popularity)
    progress = fit(job.start, data, replace(job.settings, **changes), World(), folder, warm=False)
    return progress, final(folder)


def final(folder):
    return load_network(folder / "networks" / "final")


def test_the_same_seed_gives_the_same_model_and_another_does_not(tmp_path):
    job = job_in(tmp_path, replace(SHORT, precision="auto"))
    first, again, other = (
        fit_here(job, tmp_path / name, seed=seed)[1]
        for name, seed in (("a", 1), ("b", 1), ("c", 2))
    )
    making.assert_same_weights(first, again)
    assert not torch.equal(first.embedding.weight, other.embedding.weight)


def wide_job(folder, settings, **model):
    """Enough tracks that most rows have one owner, and some so popular that all ranks have them."""
    popularity, rng = 1 + 2000 // np.arange(1, 701), np.random.default_rng(0)

    def make(count, tracks):
        some = making.random_sessions(count, tracks, seed=count)
        drawn = rng.choice(
            tracks, len(some.tracks), p=popularity[:tracks] / popularity[:tracks].sum()
        )
        return making.write(
            folder / f"{count}.parquet", replace(some, tracks=drawn.astype(np.int32))
        )

    network = starting_network(
        ModelSettings(hidden_size=16, negatives=16, **model),
        making.vocabulary(600),
        popularity[:600],
    )
    save_network(network, folder / "start")
    older, everything = [make(count, 600) for count in (1, 7, 203)], making.vocabulary(700)
    return Job(
        folder / "start",
        False,
        older,
        [make(41, 700)],
        everything,
        everything,
        popularity,
        settings,
    )


def test_three_ranks_go_on_from_one_ranks_checkpoint_to_its_model(tmp_path, monkeypatch):
    """The files are uneven, and with 16 targets a step some rank is often idle."""
    job = wide_job(tmp_path, replace(SHORT, batch_events=16, epochs=1, checkpoint_minutes=0))
    progress, alone = fit_here(job, tmp_path / "one")
    dies_at_step(monkeypatch, 31)
    with pytest.raises(KeyboardInterrupt):
        fit_here(job, tmp_path / "three")
    report = launch(job, Topology(processes=3), tmp_path / "three")
    assert (report.processes, report.progress.events) == (3, progress.events)
    assert report.progress.curves == [pytest.approx(curve, rel=1e-4) for curve in progress.curves]
    making.assert_same_weights(final(tmp_path / "three"), alone, 1e-3)


def test_two_ranks_match_one_with_another_output_and_optimizer(tmp_path):
    """And one rank goes on from their last checkpoint."""
    settings = replace(SHORT, optimizer="sgd", learning_rate=0.05, l2=0.01, checkpoint_minutes=0)
    job = wide_job(tmp_path, settings, output="sampled")
    launch(job, Topology(processes=2), tmp_path / "two")
    making.assert_same_weights(final(tmp_path / "two"), fit_here(job, tmp_path / "one")[1], 1e-3)
    longer = [fit_here(job, tmp_path / name, fresh_epochs=2)[1] for name in ("one", "two")]
    making.assert_same_weights(*longer, 1e-3)


def dies_at_step(monkeypatch, last):
    steps, learn = [], Stepper.learn

    def step(*arguments):
        steps.append(None)
        if len(steps) == last:
            raise KeyboardInterrupt
        return learn(*arguments)

    monkeypatch.setattr(trainer, "CHECK_EVERY", 2)
    monkeypatch.setattr(Stepper, "learn", step)
    return steps


def test_stops_early_and_keeps_the_best_epoch(tmp_path):
    job = job_in(tmp_path, make=making.random_sessions)
    progress, _ = fit_here(job, tmp_path / "long", epochs=40, patience=2)
    assert progress.older_epochs == progress.best_epoch + 2 < 40
    fit_here(job, tmp_path / "exact", epochs=progress.best_epoch, patience=40)
    making.assert_same_weights(
        *(load_network(tmp_path / name / "networks/holdout") for name in ("long", "exact"))
    )


def test_the_final_network_has_learnt_tracks_that_only_the_holdout_has(tmp_path):
    job = job_in(tmp_path)
    job.fresh[0] = making.write(job.fresh[0], making.sessions([[3, 45, 46, 47]] * 400))
    _, net = fit_here(job, tmp_path / "out", fresh_epochs=4)
    assert len(load_network(tmp_path / "out/networks/holdout").vocabulary) == 40
    assert making.chances(net, [3, 45]).argmax() == 46


@pytest.mark.parametrize(("dies_at", "minutes"), [(3, 0), (30, 0), (50, 0), (50, 10)])
def test_resuming_gives_the_model_of_an_unbroken_run(tmp_path, monkeypatch, dies_at, minutes):
    job = job_in(tmp_path)
    expected, unbroken = fit_here(job, tmp_path / "clean")
    steps = dies_at_step(monkeypatch, dies_at)
    with pytest.raises(KeyboardInterrupt):
        fit_here(job, tmp_path / "broken", checkpoint_minutes=minutes)
    progress, resumed = fit_here(job, tmp_path / "broken", checkpoint_minutes=minutes)
    making.assert_same_weights(resumed, unbroken)
    assert progress.events == expected.events
    assert len(steps) < 65  # it went on, and did not start again


def test_a_dead_rank_ends_the_job_and_leaves_no_process(tmp_path):
    job, workers = job_in(tmp_path, replace(SHORT, epochs=10_000, patience=10_000)), []

    def kill_one():
        while not list(tmp_path.glob("out/checkpoints/*")):
            time.sleep(0.1)
        workers.extend(
            p for p in psutil.Process().children() if str(tmp_path) in " ".join(p.cmdline())
        )
        os.kill(workers[-1].pid, signal.SIGKILL)

    threading.Thread(target=kill_one, daemon=True).start()
    with pytest.raises(SeqrecError, match=r"died|Training failed"):
        launch(job, Topology(processes=2), tmp_path / "out")
    assert len(workers) == 2
    assert not psutil.wait_procs(workers, timeout=5)[1]


def test_a_diverging_loss_is_an_error(tmp_path):
    with pytest.raises(SeqrecError, match=r"diverged.*learning_rate"):
        fit_here(job_in(tmp_path), tmp_path / "out", table_learning_rate=1e6)
    assert not (tmp_path / "out/networks").exists()


def test_sequences_of_format_1_are_read_only_with_their_own_vocabulary(tmp_path):
    catalogue, path = Vocabulary(np.array([10, 20, 30])), tmp_path / "a.parquet"
    rows = making.sessions([[2, 0, 1]]).to_arrow()
    pq.write_table(pa.table(rows, metadata={FINGERPRINT: catalogue.fingerprint}), path)
    network, rng = Vocabulary(np.array([20, 30])), np.random.default_rng(0)
    [[read]] = Source.open([path], catalogue).buffers(network, rng)
    assert read.tracks.tolist() == [1, 0]
    with pytest.raises(SeqrecError, match="was made for vocabulary"):
        Source.open([path], network)


@pytest.mark.parametrize("output", making.OUTPUTS)
def test_growing_keeps_what_remaining_tracks_learnt(output):
    parent = making.network(40, hidden_size=32, output=output)
    making.train(parent, making.chain(800, 40), 6)
    keys = np.arange(5, 48)  # five retire, eight arrive
    fresh = [making.sessions([[0, 36, 37]])]
    grown = Shard.dealt(*grow(parent, Vocabulary(keys), np.full(43, 20), fresh, 0), World()).network
    assert making.chances(grown, [40]).sum() == pytest.approx(1, abs=1e-4)
    for track in range(5, 40):
        np.testing.assert_array_equal(
            making.state(grown, [track - 5]), making.state(parent, [track])
        )
    follows = [(track, (7 * track + 1) % 40) for track in range(5, 40) if (7 * track + 1) % 40 >= 5]
    assert (
        np.mean([making.chances(grown, [a - 5])[:35].argmax() == b - 5 for a, b in follows]) > 0.9
    )
