import os
import time

import pyarrow as pa
import pyarrow.fs as pafs
import pyarrow.parquet as pq
import pytest

from seqrec_jobs.reading.sources import find_files
from seqrec_jobs.storage import files
from seqrec_model.errors import SeqrecError
from tests.jobs.reading.samples import HEADER, TEN, read, save

DATA = ["_late.csv", "day=2/part-0", "day=10/2.JSON", "day=10/10.json", "x [1]/Licensed.csv.gz"]
OTHER = ["_SUCCESS", "README.txt", "COPYING", "day=2/.part-0.crc", "_temporary/0/a.csv", "a.zip"]


@pytest.fixture
def logs(tmp_path):
    for name in DATA + OTHER:
        save(tmp_path / name, "abc")
    return tmp_path


@pytest.mark.parametrize(
    ("path", "found"),
    [
        ("", DATA),
        ("day=*", DATA[1:4]),
        ("*.csv", DATA[:1]),
        ("**/*.csv*", [DATA[0], DATA[4]]),
        ("day=1[0-9]/1?.json", [DATA[3]]),
        ("x [1]", DATA[4:]),
        ("x [1]/*.gz", DATA[4:]),
        ("README.txt", ["README.txt"]),
    ],
)
def test_data_files_are_found_in_natural_order(logs, monkeypatch, path, found):
    monkeypatch.chdir(logs)
    assert [file.address for file in find_files(f"./{path}")] == [str(logs / n) for n in found]


def test_a_file_that_is_corrected_in_place_is_another(logs):
    [before], path = find_files(str(logs / DATA[0])), logs / DATA[0]
    time.sleep(0.02)
    save(path, "abd")
    os.utime(path, ns=(0, before.modified_ns))
    [after] = find_files(str(path))
    assert (after.size, after.modified_ns) == (before.size, before.modified_ns)
    assert after.identity != before.identity


def test_what_may_hold_plays_is_read_or_named(logs, caplog):
    save(logs / "MONDAY", "abc")
    save(logs / "_bob_/a.csv", "abc")
    assert str(logs / "MONDAY") in [file.address for file in find_files(str(logs))]
    assert [r.args[0] for r in caplog.records] == [f"{logs}/_bob_", f"{logs}/a.zip"]


@pytest.mark.parametrize("use", [find_files, lambda address: files.write_bytes(address, b"")])
def test_an_unknown_scheme_is_never_a_local_folder(tmp_path, monkeypatch, use):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SeqrecError, match="Cannot use wasb://"):
        use("wasb://bucket/a")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("path", "message"),
    [("missing", "Check the path"), ("*.tsv", "Check the path"), ("*.zip", "Unpack an archive")],
)
def test_finding_nothing_is_an_error(logs, path, message):
    with pytest.raises(SeqrecError, match=f"No data files found at .*{message}"):
        find_files(f"{logs}/{path}")


def test_objects_are_read_through_their_file_system(tmp_path, monkeypatch):
    system = pafs.SubTreeFileSystem(str(tmp_path), pafs.LocalFileSystem())
    monkeypatch.setattr(files, "_remote", lambda scheme, host: (system, host))
    save(tmp_path / "bucket/logs/1.csv", f"{HEADER}\nu,a,{TEN}")
    table = pa.table({"user_id": ["u"], "track_id": ["b"], "played_at": [TEN]})
    pq.write_table(table, tmp_path / "bucket/logs/2.parquet")
    assert find_files("s3://bucket/*/1.*")[0].address == "s3://bucket/logs/1.csv"
    assert read("s3://bucket/logs/").column("track_id") == ["a", "b"]
