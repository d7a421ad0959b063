"""Work is shared out by size, and that never changes the result."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqrec_jobs.reading import spans
from seqrec_jobs.spark.cluster import PLAYS_PER_TASK, shared_out
from seqrec_jobs.stages import sessionize
from seqrec_jobs.storage.datasets import Dataset
from seqrec_jobs.storage.digests import digest_of, joined
from seqrec_jobs.storage.facts import DayFacts, FileFacts
from seqrec_jobs.storage.records import DatasetRecord, IngestRecord, SessionizeRecord
from seqrec_jobs.transforms import input_tables
from seqrec_model.errors import SeqrecError
from tests.jobs.test_spark_stages import prepared, random_plays, sequences, write

PLAYS = random_plays(np.random.default_rng(3), range(-6, -1))


def result(run):
    dataset = Dataset.of(run)
    found = sorted(sequences(dataset, "older") + sequences(dataset, "fresh"))
    return run.record(SessionizeRecord).days, run.record(DatasetRecord).funnel, found


@pytest.fixture(scope="module")
def from_one_file(tmp_path_factory):
    write((folder := tmp_path_factory.mktemp("one")) / "in/a.parquet", PLAYS)
    return result(prepared(folder))


def test_a_large_file_and_large_days_are_shared_by_tasks(tmp_path, monkeypatch, from_one_file):
    monkeypatch.setattr(spans, "LEAST_BYTES", 0)
    monkeypatch.setattr(spans, "SPAN_ROWS", 200)
    monkeypatch.setattr(sessionize, "PLAYS_PER_TASK", 20)
    write(tmp_path / "in/a.parquet", PLAYS)
    run = prepared(tmp_path)
    [key], days = run.record(IngestRecord).cache_keys, run.record(SessionizeRecord).days
    assert run.store.get(FileFacts, key).facts.chunks == -(-len(PLAYS) // 200) > 2
    assert max(len(run.store.get(DayFacts, day).facts.files) for day in days.values()) > 2
    assert result(run) == from_one_file


def test_small_files_share_tables_but_not_faults(tmp_path, monkeypatch, from_one_file):
    monkeypatch.setattr(input_tables, "MANY_SMALL", 10)
    monkeypatch.setattr(input_tables, "USUAL_GROUP", 8)
    for number, start in enumerate(range(0, len(PLAYS), size := len(PLAYS) // 40)):
        write(tmp_path / f"in/{number}.parquet", PLAYS[start : start + size])
    run = prepared(tmp_path)
    assert len(run.record(IngestRecord).cache_keys) < 16
    assert result(run) == from_one_file

    (tmp_path / "in/99.csv").write_text("user_id,track_id,played_at\nu,t,soon\n")
    read = prepared(tmp_path).record(IngestRecord)
    assert (read.rows, sum(read.rejected.values())) == (len(PLAYS) + 1, 1)
    assert 1 <= read.files_read <= 32
    assert prepared(tmp_path).record(IngestRecord).files_read == 0
    shutil.copy(tmp_path / "in/0.parquet", tmp_path / "in/7b.parquet")
    (tmp_path / "in/7b.parquet").write_bytes(b"PAR1 cut off")
    with pytest.raises(SeqrecError, match=r"7b\.parquet"):
        prepared(tmp_path)


def test_shares_of_lengths_follow_the_tracks_file(tmp_path):
    rows = [f"u{d},t{n},2024-03-0{d}T10:0{n}:00Z,50" for d in (1, 2, 3) for n in range(5)]
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.csv").write_text(
        "\n".join(["user_id,track_id,played_at,percent_played", *rows])
    )
    for seconds, kind in ((100, 0), (40, 3)):
        listed = ["track_id,Length", *(f"t{n},{seconds}" for n in range(4))]
        (tmp_path / "t.csv").write_text("\n".join(listed))
        options = f"input.tracks={tmp_path}/t.csv", "input.columns.track_seconds=length"
        found = result(prepared(tmp_path, *options))[2]
        assert [[feedback for _, feedback in session] for session in found] == [
            [kind] * 4 + [0]
        ] * 3
    with pytest.raises(SeqrecError, match="neither they nor"):
        prepared(tmp_path, options[0])


@given(st.lists(st.integers(-3, 3), min_size=2, max_size=30), st.data())
def test_a_digest_follows_the_rows_and_their_order_but_not_the_cuts(values, data):
    def digest(some):
        return digest_of({"start": np.array(some, np.int64)})

    cut, other = data.draw(st.integers(0, len(values))), data.draw(st.permutations(values))
    assert joined((digest(run), len(run)) for run in (values[:cut], values[cut:])) == digest(values)
    assert (digest(other) == digest(values)) == (other == values)


@given(st.lists(st.integers(1, 2 * PLAYS_PER_TASK), min_size=1, max_size=50), st.integers(1, 8))
def test_tasks_cover_the_items_and_grow_in_number_with_the_work(plays, cores):
    tasks = [plays[own] for own in shared_out(plays, cores)]
    assert [count for task in tasks for count in task] == plays
    assert all(sum(task[:-1]) <= PLAYS_PER_TASK for task in tasks)
