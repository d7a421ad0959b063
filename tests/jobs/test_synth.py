from collections import Counter

import pyarrow.parquet as pq

from tests import running


def test_the_same_seed_gives_the_same_logs_and_none_are_overwritten(tmp_path, logs):
    size = "--plays", 36_000, "--tracks", 1200, "--days", 12, "--end", "2024-03-13"
    running.seqrec("synth", *size, "--output", tmp_path)
    assert pq.read_table(tmp_path / "plays").equals(pq.read_table(logs / "plays"))
    assert "already holds" in running.refusal("synth", *size, "--output", tmp_path)


def test_the_logs_have_every_kind_of_feedback_and_skewed_popularity(logs):
    plays = pq.read_table(logs / "plays").to_pydict()
    assert len(plays["track_id"]) == 36_000
    assert all(
        0 < sum(plays[flag]) < 18_000 for flag in ("liked", "downloaded", "skipped", "deleted")
    )
    assert sum(count for _, count in Counter(plays["track_id"]).most_common(120)) > 0.4 * 36_000
