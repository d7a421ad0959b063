"""Whole models from generated logs, made as the pipeline makes them but without Spark."""

from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa

from seqrec_jobs.transforms.synth import World
from seqrec_model.blend.names import BLEND
from seqrec_model.data.catalogue import LABELS, Catalogue
from seqrec_model.data.counts import DAY_MS, Counts
from seqrec_model.data.feedback import Flag, classify
from seqrec_model.data.neighbour_counts import count_neighbours
from seqrec_model.data.sessions import Sessions
from seqrec_model.data.track_counts import count_listeners, count_plays
from seqrec_model.data.vocabulary import Vocabulary, keys_of
from seqrec_model.evaluation.cases import Holdout
from seqrec_model.inference.bundle import About, Bundle, Listeners
from seqrec_model.network.similarity import track_vectors
from seqrec_model.network.start import starting_network
from seqrec_model.network.vectors import with_labels
from seqrec_model.recommender import Recommender
from seqrec_model.runtime.arrays import run_offsets, run_starts
from seqrec_model.settings import ModelSettings
from seqrec_model.training.ranker import fit_ranker
from tests.model import making

DAYS, HOLDOUT_DAYS, LISTENERS = 8, 1, 200
UNPLAYED = range(20, 30)
"""Artist 0's third album."""


def log_of(world, flags):
    """Return plays by listener and time. Only the named flags are recorded."""
    days = [world.sessions(day, LISTENERS) for day in range(DAYS)]
    plays = {name: np.concatenate([day[name] for day in days]) for name in days[0]}
    order = np.lexsort((plays["start"], plays["user"]))
    order = order[~np.isin(plays["track"][order], UNPLAYED)]
    plays = {name: column[order] for name, column in plays.items()}
    bits = sum((plays[name] * Flag[name].value for name in flags), 0 * plays["user"])
    timed = plays["ms_played"] if "skipped" in flags else np.full(len(order), -1)
    silent = np.diff(plays["start"], prepend=0) > 1_800_000
    return plays | {
        "feedback": classify(timed, bits, 30),
        "opens": run_starts(plays["user"]) | silent,
    }


def profiles_of(plays, ids, end_ms):
    def look_up(user_id):
        mine = plays["user"] == (int(user_id[1:]) if user_id[1:].isdecimal() else -1)
        if not mine.any():
            return None
        return {
            "user_id": user_id,
            "track_ids": ids[plays["track"][mine]].tolist(),
            "feedback": plays["feedback"][mine].tolist(),
            "age_minutes": ((end_ms - plays["start"][mine]).clip(min=0) // 60_000).tolist(),
        }

    return look_up


@cache
def recommender(
    seed=0, flags=tuple(Flag.__members__), *, labelled=True, features=BLEND, tracks=1200
):
    """Tracks are `t0`, `t1`... and listeners `u0`, `u1`... Do not change what this returns."""
    world = World(tracks, LISTENERS, seed)
    everything, labels, end_ms = (
        log_of(world, flags),
        world.catalogue(),
        (DAYS - HOLDOUT_DAYS) * DAY_MS,
    )
    ids = np.array(labels["track_id"].to_pylist())
    keys = keys_of(ids.tolist())
    offsets = run_offsets(everything["opens"])
    held = np.repeat(everything["start"][offsets[:-1]] >= end_ms, np.diff(offsets))
    plays, newest = (
        {n: column[rows] for n, column in everything.items()} for rows in (~held, held)
    )

    if not labelled:
        blank = dict.fromkeys(LABELS, pa.nulls(tracks, pa.string()))
        labels = pa.table({"track_id": labels["track_id"]} | blank)
    numbers = np.arange(tracks)
    known = numbers if labelled else np.unique(plays["track"])
    catalogue = Catalogue.of(labels.append_column("key", [keys]).take(known).sort_by("key"))
    codes = catalogue.vocabulary.index(keys)[plays["track"]]
    sessions = Sessions(run_offsets(plays["opens"]), codes, plays["feedback"])
    kept = (sessions.lengths >= 5) & (sessions.lengths <= 50)
    counted = plays | {
        "code": codes,
        "kept": np.repeat(kept, sessions.lengths),
        "age_days": (end_ms - plays["start"]).clip(min=0) / DAY_MS,
        "counted": np.ones(len(codes), bool),
    }
    totals = count_plays(counted, len(catalogue)) | count_listeners(counted, len(catalogue))
    neighbours = count_neighbours(counted, len(catalogue), 100)

    vocabulary = Vocabulary(catalogue.keys[totals["kept"] > 0])
    rows = vocabulary.index(catalogue.keys)
    vectors = track_vectors(neighbours, rows, 64, seed)
    with_labels(vectors, catalogue.artists[rows >= 0], catalogue.genres[rows >= 0])
    network = starting_network(
        ModelSettings(hidden_size=64),
        vocabulary,
        totals["kept_positive"][rows >= 0] + 1,
        vectors=vectors,
        seed=seed,
    )
    learnt = sessions.take(np.flatnonzero(kept))
    making.train(network, learnt.renumbered(rows[learnt.tracks]), epochs=2, events=512)

    model = Bundle.of(network, catalogue, Counts.of(totals, catalogue), neighbours, About())
    profiles = profiles_of(plays, ids, end_ms)
    holdout = Holdout(
        Sessions(run_offsets(newest["opens"]), keys[newest["track"]], newest["feedback"]),
        [f"u{user}" for user in newest["user"][newest["opens"]]],
    )
    ranker = fit_ranker(model, holdout.split(1500)[0], profiles, features, making.EXACT)
    return Recommender(replace(model, ranker=ranker), Listeners(profiles))
