import os
import signal
import threading
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch

from seqrec_model.data.vocabulary import Vocabulary
from seqrec_model.errors import SeqrecError
from seqrec_model.network.growth import grow
from seqrec_model.network.storage import load_network, save_network
from seqrec_model.training import fit as fitting
from seqrec_model.training.distributed import World
from seqrec_model.training.fit import Data, fit
from seqrec_model.training.launch import Job, Topology, launch
from seqrec_model.training.step import prepare
from seqrec_model.training.stream import Source
from tests.model import making

SHORT = replace(making.EXACT, epochs=2, patience=2, fresh_epochs=1, batch_events=64)


def job_in(folder, settings=SHORT, make=making.chain, **model):
    """Files of very different sizes, down to one session. The holdout has 10 new tracks."""
    older = [making.write(folder / f"{n}.parquet", make(n, 40, seed=n), 50) for n in (1, 7, 203)]
    fresh = [making.write(folder / "fresh.parquet", make(41, 50), 50)]
    save_network(making.network(40, **model), folder / "start")
    everything = making.vocabulary(50)
    return Job(
        folder / "start", False, older, fresh, everything, everything, np.ones(50, int), settings
    )


def fit_here(job, folder, **changes):
    older, fresh = (Source.open(paths, job.catalogue) for paths in (job.older, job.fresh))
    data = Data(older, fresh, job.vocabulary, job.popularity)
    progress = fit(
        load_network(job.start), data, replace(job.settings, **changes), World(), folder, warm=False
    )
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


@pytest.mark.parametrize(("output", "events"), [("huffman", 64), ("huffman", 16), ("sampled", 64)])
def test_two_ranks_match_one_on_uneven_data(tmp_path, output, events):
    """With 64 events the ranks exchange rows; with 16 states, and one is often idle."""
    job = job_in(
        tmp_path, replace(SHORT, batch_events=events), making.random_sessions, output=output
    )
    progress, alone = fit_here(job, tmp_path / "one")
    report = launch(job, Topology(processes=2), tmp_path / "two")
    assert (report.processes, report.progress.events) == (2, progress.events)
    making.assert_same_weights(final(tmp_path / "two"), alone, 2e-3)


@pytest.mark.parametrize("size", [2, 3, 8])
def test_ranks_share_out_every_target_once_and_touch_the_same_rows(tmp_path, size):
    job, net, seen = job_in(tmp_path), making.network(40), 0
    source = Source.open(job.older, job.catalogue)
    for sessions in source.batches(net.vocabulary, 30, np.random.default_rng(0)):
        shares = [
            prepare(net, sessions, SHORT, World(rank=r, size=size), np.random.default_rng(0))
            for r in range(size)
        ]
        assert sum(share.kinds.sum() for share in shares if not share.idle) == shares[0].targets
        assert all(
            torch.equal(share.plan.uses.touched, shares[0].plan.uses.touched) for share in shares
        )
        seen += shares[0].targets
    assert seen == source.plays - 211


def test_the_exchange_stops_growing_with_the_catalogue_but_for_a_number_per_branch(monkeypatch):
    monkeypatch.setattr(torch.distributed, "all_reduce", lambda tensor: None)  # only sizes matter
    sent, besides_branches = [], []
    for tracks in (40, 2000, 50_000):
        net, world = making.network(tracks), World(size=2)
        plays = np.random.default_rng(0).integers(tracks, size=(30, 9))
        making.train(net, making.sessions(plays), world=world)
        sent.append(world.bytes_exchanged)
        besides_branches.append(sent[-1] - 4 * net.tree.depths[plays[:, 1:]].sum())
    assert sent[0] < besides_branches[1] == besides_branches[2]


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
    job.fresh[0] = making.write(job.fresh[0], making.sessions([[3, 45, 46, 47]] * 400), 50)
    _, net = fit_here(job, tmp_path / "out", fresh_epochs=4)
    assert len(load_network(tmp_path / "out/networks/holdout").vocabulary) == 40
    assert making.chances(net, [3, 45]).argmax() == 46


@pytest.mark.parametrize(("dies_at", "minutes"), [(3, 0), (30, 0), (50, 0), (50, 10)])
def test_resuming_gives_the_model_of_an_unbroken_run(tmp_path, monkeypatch, dies_at, minutes):
    job, steps, real = job_in(tmp_path), [], fitting.take_step

    def step(*arguments):
        steps.append(None)
        if len(steps) == dies_at:
            raise KeyboardInterrupt
        return real(*arguments)

    expected, unbroken = fit_here(job, tmp_path / "clean")
    monkeypatch.setattr(fitting, "CHECK_EVERY", 2)
    monkeypatch.setattr(fitting, "take_step", step)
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


def test_sequences_of_another_vocabulary_are_refused(tmp_path):
    with pytest.raises(SeqrecError, match="was made for vocabulary"):
        Source.open(job_in(tmp_path).older, making.vocabulary(51))


@pytest.mark.parametrize("output", making.OUTPUTS)
def test_growing_keeps_what_remaining_tracks_learnt(output):
    parent = making.network(40, hidden_size=32, output=output)
    making.train(parent, making.chain(800, 40), 6)
    keys = np.arange(5, 48)  # five retire, eight arrive
    grown = grow(parent, Vocabulary(keys), np.full(43, 20), [making.sessions([[0, 36, 37]])], 0)
    assert making.chances(grown, [40]).sum() == pytest.approx(1, abs=1e-4)
    for track in range(5, 40):
        np.testing.assert_array_equal(
            making.state(grown, [track - 5]), making.state(parent, [track])
        )
    follows = [(track, (7 * track + 1) % 40) for track in range(5, 40) if (7 * track + 1) % 40 >= 5]
    assert (
        np.mean([making.chances(grown, [a - 5])[:35].argmax() == b - 5 for a, b in follows]) > 0.9
    )
