from collections import Counter

import pyarrow.parquet as pq

from tests import calling


def test_the_same_seed_gives_the_same_logs_and_none_are_overwritten(tmp_path, logs):
    size = "--plays", 16_800, "--tracks", 600, "--days", 14, "--end", "2024-03-15"
    calling.seqrec("synth", *size, "--output", tmp_path)
    assert pq.read_table(tmp_path / "plays").equals(pq.read_table(logs / "plays"))
    assert "already holds" in calling.refusal("synth", *size, "--output", tmp_path)


def test_the_logs_have_every_kind_of_feedback_and_skewed_popularity(logs):
    plays = pq.read_table(logs / "plays").to_pydict()
    assert len(plays["track_id"]) == 16_800
    assert all(
        0 < sum(plays[flag]) < 8400 for flag in ("liked", "downloaded", "skipped", "deleted")
    )
    assert sum(count for _, count in Counter(plays["track_id"]).most_common(60)) > 0.4 * 16_800
