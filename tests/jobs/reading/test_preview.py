import json
import os
import subprocess
import sys

import pytest

from tests.jobs.reading.samples import HEADER, TEN, save


@pytest.fixture
def preview(tmp_path):
    header = f"{HEADER},ms_played,event\n"
    save(tmp_path / "logs/1.csv", f"{header}v,a,{TEN},5,\nu,z,{TEN},,\nu,b,{TEN},7,\n,,,,\n")
    save(
        tmp_path / "logs/2.csv", f"{header}u,z,{TEN},,\nu,b,{TEN},,like\nu,c,1980-01-01 10:00,1,\n"
    )

    def preview(*arguments):
        command = [sys.executable, "-m", "seqrec_jobs", "preview", "--home", "home", *arguments]
        environment = os.environ | {"TZ": "America/New_York"}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return preview


def test_the_counts_add_up_and_nothing_is_stored(preview, tmp_path):
    done = preview("--input", "logs", "--limit", "2", "--json")
    assert (done.returncode, done.stderr) == (0, "")
    data = json.loads(done.stdout)
    assert (data["rows"], data["plays"], data["duplicates"]) == (7, 3, 1)
    assert data["ignored"] == {"blank": 1, "like, download or delete event (applied to plays)": 1}
    assert data["rejected"] == {"time before 1990": 1}
    assert data["sample"] == [
        {"user_id": "u", "track_id": "z", "played_at": TEN, "ms_played": None},
        {"user_id": "u", "track_id": "b", "played_at": TEN, "ms_played": 7},
    ]
    assert [path.name for path in tmp_path.iterdir()] == ["logs"]


def test_the_text_shows_rejected_rows_and_that_a_run_would_stop(preview):
    text = preview("--input", "logs").stdout
    assert "2.csv, row 4: time before 1990" in text
    assert "A run would stop: 14.3%" in text


def test_a_mistake_is_a_message(preview):
    done = preview("--input", "nowhere")
    assert done.returncode == 1
    assert done.stderr.startswith("seqrec: No data files found at nowhere")
