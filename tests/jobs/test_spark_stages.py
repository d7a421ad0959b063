"""`ingest`, `sessionize` and `dataset` on real Spark, against plain Python."""

from collections import Counter
from datetime import date
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqrec_jobs.config.loading import load_config
from seqrec_jobs.stages import dataset as dataset_stage
from seqrec_jobs.stages.pipeline import run_stage
from seqrec_jobs.stages.plan import Plan
from seqrec_jobs.storage.datasets import Dataset
from seqrec_jobs.storage.days import day_number
from seqrec_jobs.storage.facts import Sample, Split
from seqrec_jobs.storage.records import (
    DatasetRecord,
    IngestRecord,
    SessionizeRecord,
)
from seqrec_jobs.storage.runs import Options, Run
from seqrec_model.data.counts import DAY_MS
from seqrec_model.data.neighbours import COUNT_OF, NEXT
from seqrec_model.errors import SeqrecError
from tests.jobs.reference import Play, fate, sessions_of

AS_OF = date(2024, 3, 7)
END = day_number(AS_OF) * DAY_MS


def random_plays(rng, days):
    """Sessions around midnights, with ties, very long plays and all the ways of being dropped."""
    plays = []
    for day in days:
        for user in rng.choice(12, 8, replace=False):
            start = END + day * DAY_MS + int(rng.choice([0.3, 0.98, 0.999]) * DAY_MS)
            durations = [[3000], [0, 20_000, 200_000, 200_000], [200_000, 80_000_000]][
                rng.choice(3, p=[0.1, 0.85, 0.05])
            ]
            for _ in range(rng.choice([2, 6, 9, 60])):
                plays.append(
                    Play(f"u{user}", f"t{rng.integers(30)}", start, int(rng.choice(durations)))
                )
                start += min(plays[-1].ms, 300_000)
    return plays


def write(path, plays):
    users, tracks, starts, ms, _ = zip(*plays, strict=True)
    path.parent.mkdir(exist_ok=True)
    played_at = pa.array(starts, pa.timestamp("ms", "UTC"))
    pq.write_table(
        pa.table({"user_id": users, "track_id": tracks, "played_at": played_at, "ms_played": ms}),
        path,
    )


def prepared(folder, *overrides, **options):
    config = load_config(
        folder / "home", None, [f"input.path={folder / 'in'}", "spark.master=local[1]", *overrides]
    )
    run = Run(config, AS_OF, options=Options(**options))
    for stage in ("ingest", "sessionize", "dataset"):
        run_stage(run, stage)
    return run


def sequences(dataset, role):
    catalogue = dataset.catalogue
    ids = dict(zip(catalogue.keys.tolist(), catalogue.labels["track_id"].to_pylist(), strict=True))
    rows = [row for path in dataset.sequences(role) for row in pq.read_table(path).to_pylist()]
    return sorted([(ids[t], kind) for t, kind in zip(*row.values(), strict=True)] for row in rows)


def as_sequences(sessions):
    return sorted([(play.track, 3 if play.ms < 30_000 else 0) for play in s] for s in sessions)


def test_any_history_of_changes_to_the_files_gives_the_result_of_one_pass(tmp_path):
    rng, files, seen_days = np.random.default_rng(0), {}, set()
    changes = ["add", "add", "late", "overlap", "correct", "remove", "rewrite unchanged"]
    for step, change in enumerate(changes):
        name = (
            f"{step}.parquet" if change in ("add", "late", "overlap") else rng.choice(list(files))
        )
        if change == "add":
            files[name] = random_plays(rng, range(-6 + 3 * step, -3 + 3 * step))
        elif change == "late":
            files[name] = random_plays(rng, [-5])
        elif change == "overlap":
            files[name] = files["0.parquet"][:100]
        elif change == "correct":
            files[name][5] = files[name][5]._replace(ms=7)
        if change == "remove":
            del files[name]
            (tmp_path / "in" / name).unlink()
        else:
            write(tmp_path / "in" / name, files[name])

        run = prepared(tmp_path)
        plays = [play for file in sorted(files) for play in files[file] if play.start < END]
        expected, funnel = sessions_of(plays, 1_800_000), dict(run.record(DatasetRecord).funnel)
        assert {reason: funnel[reason] for reason in set(map(fate, expected))} == Counter(
            map(fate, expected)
        )
        assert (funnel["plays"], funnel["sessions"]) == (sum(map(len, expected)), len(expected))
        dataset, kept = Dataset.of(run), [s for s in expected if fate(s) == "kept"]
        assert sorted(sequences(dataset, "older") + sequences(dataset, "fresh")) == as_sequences(
            kept
        )

        days = {
            tuple(
                (file, play)
                for file in sorted(files)
                for play in files[file]
                if play.start // DAY_MS == day
            )
            for day in {play.start // DAY_MS for play in plays}
        }
        assert run.record(SessionizeRecord).days_done == len(days - seen_days), change
        assert run.record(IngestRecord).files_read == (change != "remove")
        seen_days |= days


def test_counts_before_the_holdout_know_nothing_of_it(tmp_path):
    plays = random_plays(np.random.default_rng(1), range(-6, 1))
    write(tmp_path / "in/a.parquet", plays)
    run = prepared(
        tmp_path, "dataset.holdout_share=0.3", "dataset.window_days=5", "blend.profile_plays=40"
    )
    dataset, inside = (
        Dataset.of(run),
        [play for play in plays if END - 5 * DAY_MS <= play.start < END],
    )
    assert run.record(DatasetRecord).funnel.outside_window == len(plays) - len(inside) > 0
    everything, cutoff = (
        sessions_of(inside, 1_800_000),
        dataset.table.facts.split.fresh_since_ms,
    )
    older = [session for session in everything if session[0].start < cutoff]
    assert 0.5 < sum(map(len, older)) / len(inside) < 0.9
    assert sequences(dataset, "older") == as_sequences(s for s in older if fate(s) == "kept")

    ids = dataset.catalogue.labels["track_id"].to_pylist()
    for period, sessions in (("older", older), ("all", everything)):
        vocabulary, popularity = dataset.vocabulary(period)
        listened = Counter(
            p.track for s in sessions if fate(s) == "kept" for p in s if p.ms >= 30_000
        )
        assert popularity.tolist() == [
            listened[ids[i]] + 1 for i in dataset.keys.index(vocabulary.keys)
        ]

        pairs = Counter((a.track, b.track) for s in sessions for a, b in pairwise(s))
        found = dataset.neighbours(period)
        owners = np.repeat(np.arange(len(ids)), np.diff(found.offsets))
        counted = zip(owners, found.tracks, COUNT_OF[found.counts[:, NEXT]], strict=True)
        assert {(ids[a], ids[b]): round(float(n)) for a, b, n in counted if n} == pairs

        user = max(everything, key=lambda session: session[0].start)[0].user
        history = [play.track for session in sessions for play in session if play.user == user]
        assert dataset.profiles(period)(user)["track_ids"] == history[-40:]
    assert dataset.profiles("all")("nobody") is None
    assert (
        prepared(tmp_path, "dataset.window_days=5", reprocess=True)
        .record(SessionizeRecord)
        .days_done
        == 5
    )


def test_a_machine_is_counted_but_not_learnt_from(tmp_path):
    bot = [Play("bot", "spam", END - 2 * DAY_MS + n * 1000, 40_000) for n in range(6000)]
    write(tmp_path / "in/a.parquet", bot + random_plays(np.random.default_rng(2), range(-6, -1)))
    run = prepared(tmp_path, "filter.long_sessions=split")
    assert run.record(DatasetRecord).funnel.automated == 120
    assert "spam" not in Dataset.of(run).catalogue.labels["track_id"].to_pylist()


def test_a_track_left_on_repeat_is_not_the_most_popular(tmp_path):
    loop = [Play("one", "loop", END - 2 * DAY_MS + n * 40_000, 40_000) for n in range(2000)]
    hit = [Play(f"fan{n}", "hit", END - 2 * DAY_MS, 40_000) for n in range(150)]
    others = random_plays(np.random.default_rng(2), range(-6, -1))
    write(tmp_path / "in/a.parquet", loop + hit + others)
    dataset = Dataset.of(prepared(tmp_path))
    popular = dataset.catalogue.labels["track_id"].take(dataset.counts("all").popular[:2])
    assert popular.to_pylist() == ["hit", "loop"]


def test_likes_in_rows_of_their_own_reach_later_plays_only(tmp_path):
    rows = [
        f"u{user},t{n % 3},2024-03-0{day}T10:0{n}:00Z,40000,play"
        for day in (1, 3)
        for user in (1, 2)
        for n in range(5)
    ]
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.csv").write_text(
        "\n".join(
            [
                "user_id,track_id,played_at,ms_played,event",
                *rows,
                "u1,t2,2024-03-02T00:00:00Z,,like",
                "u2,t2,2024-03-08T00:00:00Z,,like",
                "u2,t1,2024-03-04T00:00:00Z,,dislike",
                "u3,t0,2024-03-04T00:00:00Z,,dislike",
            ]
        )
    )
    dataset = Dataset.of(prepared(tmp_path))
    found = sequences(dataset, "older") + sequences(dataset, "fresh")
    assert sorted([kind for _, kind in session] for session in found) == [[0] * 5] * 3 + [
        [0, 0, 1, 0, 0]
    ]
    profiles = dataset.profiles("all")
    assert [profiles(user)["disliked"] for user in ("u1", "u2", "u3")] == [[], ["t1"], ["t0"]]


def test_a_dislike_in_a_session_kept_back_for_promotion_reaches_the_profile(tmp_path, monkeypatch):
    rows = [
        f"u{day},t{n},2024-03-0{day}T10:0{n}:00Z,{n == 4}" for day in (1, 2, 6) for n in range(5)
    ]
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.csv").write_text("\n".join(["user_id,track_id,played_at,deleted", *rows]))
    split = Split(fresh_since_ms=END, sample=Sample(since_ms=END - DAY_MS, share=1))
    monkeypatch.setattr(dataset_stage, "plan", lambda *_: Plan(split, "the last day is kept back"))
    profile = Dataset.of(prepared(tmp_path)).profiles("all")("u6")
    assert (profile["track_ids"], profile["disliked"]) == ([], ["t4"])


@pytest.mark.parametrize(("listed", "withheld"), [(28, {"t0", "t28", "t29"}), (10, {"t0"})])
def test_the_tracks_file_says_what_may_be_offered(tmp_path, listed, withheld):
    """One that lists most played tracks is the catalogue; a short one only gives labels."""
    write(tmp_path / "in/a.parquet", random_plays(np.random.default_rng(2), range(-6, -1)))
    rows = [f"t{n},{n > 0},," for n in range(listed)] + ["new2,,Debut,2", "new1,,Debut,1"]
    (tmp_path / "t.csv").write_text("\n".join(["track_id,available,album,track_number", *rows]))
    catalogue = Dataset.of(prepared(tmp_path, f"input.tracks={tmp_path}/t.csv")).catalogue
    ids = np.array(catalogue.labels["track_id"])
    assert (len(ids), set(ids[~catalogue.available])) == (32, withheld)
    assert ids[catalogue.following[ids == "new1"]] == ["new2"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("user_id,track_id,played_at\n", "No plays in the 365 days"),
        ("user_id,track_id\nu,t\n", "no column for played_at"),
        (
            "user_id,track_id,played_at\nu,t,2024-03-01T10:00:00Z\n",
            "No session is left.*1 have fewer",
        ),
        ("user_id,track_id,played_at\nu,t,2020-03-01T10:00:00Z\n", "run from 2020-03-01"),
        ("user_id,track_id,played_at\nu,t,2024-03-01T10:00:00Z\nu,t,soon\n", "rejected"),
    ],
)
def test_unusable_input_is_named(tmp_path, rows, message):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.csv").write_text(rows)
    with pytest.raises(SeqrecError, match=message):
        prepared(tmp_path)
    assert not list(Path(tmp_path).glob("home/tables/dataset/*/manifest.json"))
