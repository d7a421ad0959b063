"""A file that is cut into spans reads as the whole does."""

import json
import random
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqrec_jobs.config.input import InputSettings
from seqrec_jobs.reading import spans
from seqrec_jobs.reading.plays import read_plays
from seqrec_jobs.reading.sources import find_files
from seqrec_jobs.storage import files
from tests.jobs.reading.samples import HEADER, NOW, TEN, save

TRACKS = ["t", "é", '"a,b"', '"two\nlines"', '"x\n\ny, z"', '"open', 'shut"', '12"', ""]


@pytest.fixture(autouse=True)
def _small_spans(monkeypatch):
    monkeypatch.setattr(spans, "LEAST_BYTES", 0)
    monkeypatch.setattr(spans, "SPAN_BYTES", 701)
    monkeypatch.setattr(spans, "SPAN_ROWS", 23)


def outcome(parts, settings):
    chunks = [chunk for part in parts for chunk in read_plays(part, settings, now=NOW)]
    return (
        [row for chunk in chunks for row in chunk.plays.to_pylist()],
        [row for chunk in chunks for row in chunk.rejected.to_pylist()],
        sum((Counter(chunk.ignored) for chunk in chunks), Counter()),
    )


def check(path, *, is_cut=True, **given):
    [file], settings = find_files(str(path)), InputSettings(**given)
    parts, whole = spans.in_spans(file, settings), outcome([file], settings)
    assert (len(parts) > 2) == is_cut
    assert len(whole[0]) > 50
    assert whole[1]
    assert outcome(parts, settings) == whole


def lines(seed):
    rng = random.Random(seed)
    return [f"u{n},{rng.choice(TRACKS) if rng.random() < 0.4 else 't'},{TEN}" for n in range(100)]


@pytest.mark.parametrize("seed", range(6))
def test_csv_with_line_breaks_and_stray_quotes(tmp_path, seed):
    start, end = ["", "\ufeff", "An\u2028export\f\n\n"][seed % 3], ["\n", "\r\n"][seed % 2]
    check(save(tmp_path / "a", start + end.join([HEADER, *lines(seed)])))


def test_csv_without_a_header_in_another_encoding(tmp_path):
    path = save(tmp_path / "a", "\n".join(lines(0)).encode("cp1252"))
    check(path, header=HEADER, encoding="cp1252")


def test_text_that_cannot_be_cut_stays_whole(tmp_path):
    content = "\n".join([HEADER, *lines(0)])
    check(save(tmp_path / "a", content.encode("utf-16")), is_cut=False)
    check(save(tmp_path / "b", content), is_cut=False, newest_first=True)
    check(save(tmp_path / "c", json.dumps(records(), indent=1)), is_cut=False)


def records():
    rows = [{"user_id": f"u{n}", "track_id": "t", "played_at": TEN} for n in range(100)]
    return rows[:70] + [{"track_id": "t", "played_at": TEN}] * 30


def test_json_lines_whose_last_spans_lack_a_key(tmp_path):
    check(save(tmp_path / "a", "\n".join(map(json.dumps, records()))))


@pytest.mark.parametrize("group", [7, 1000])
@pytest.mark.parametrize("copied", [False, True])
def test_parquet(tmp_path, monkeypatch, group, copied):
    pq.write_table(pa.Table.from_pylist(records()), tmp_path / "a", row_group_size=group)
    if copied:  # as from an object store
        system = files.locate(str(tmp_path))[0]
        monkeypatch.setattr(files, "locate", lambda address: (system, address))
        monkeypatch.setattr(files, "is_remote", lambda _: True)
    check(tmp_path / "a")
