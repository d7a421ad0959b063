"""`seqrec block`, on a home with two versions and a batch."""

from datetime import date

import pyarrow.parquet as pq
import pytest

import seqrec
from seqrec_jobs.config.loading import load_config
from seqrec_jobs.stages.block import block
from seqrec_jobs.stages.pipeline import run_stage
from seqrec_jobs.storage.runs import Run
from seqrec_model.errors import SeqrecError
from tests import calling, homes


def ids(tracks):
    return [track["track_id"] for track in tracks]


def test_a_block_reaches_loaded_versions_folders_and_batches_at_once(tmp_path):
    home = homes.released(tmp_path)
    publishing = [f"publish.path={tmp_path}/out", "publish.playlist_length=3"]
    batch = run_stage(Run(load_config(home, None, publishing), date(2024, 3, 7)), "publish").folder
    folder = next(home.glob("artifacts/models/*/artifacts"))
    models = [seqrec.load(name, home=home) for name in ("champion", "previous", folder)]

    def offered():
        answers = [
            m.answer({"plays": ["t0"], "playlist": p}) for m in models for p in (False, True)
        ]
        return ["t1" in ids(a["tracks"]) for a in [*answers, models[0].similar("t0", 400)]]

    def published():
        return [ids(row["tracks"] + row["playlist"]) for row in pq.read_table(batch).to_pylist()]

    before = published()
    assert all(offered())
    assert any("t1" in row for row in before)
    done = calling.seqrec("block", "--home", home, "artist 0 - album 0, no. 2", "typo")
    assert (done["unknown_tracks"], done["batches_changed"]) == (["typo"], [batch])
    assert not any(offered())
    assert published() == [[track for track in row if track != "t1"] for row in before]

    with pytest.raises(SeqrecError, match="'t2' is not blocked"):
        block(load_config(home), ["t2"], undo=True)
    assert block(load_config(home), ["artist 0 - album 0, no. 2"], undo=True).blocked == ["typo"]
    assert all(offered())
