import pyarrow as pa
import pyarrow.fs as pafs
import pyarrow.parquet as pq
import pytest

from seqrec_jobs.reading.sources import find_files, stat_file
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


def test_a_file_is_described_by_size_and_time(logs):
    file = stat_file(str(logs / DATA[0]))
    assert (file.size, file.modified_ns) == (3, (logs / DATA[0]).stat().st_mtime_ns)


@pytest.mark.parametrize(
    ("path", "message"),
    [("missing", "Check the path"), ("*.tsv", "Check the path"), ("*.zip", "Unpack an archive")],
)
def test_finding_nothing_is_an_error(logs, path, message):
    with pytest.raises(SeqrecError, match=f"No data files found at .*{message}"):
        find_files(f"{logs}/{path}")


def test_objects_are_read_through_the_s3_file_system(tmp_path, monkeypatch):
    monkeypatch.setattr(
        files, "_s3", lambda: pafs.SubTreeFileSystem(str(tmp_path), pafs.LocalFileSystem())
    )
    save(tmp_path / "bucket/logs/1.csv", f"{HEADER}\nu,a,{TEN}")
    table = pa.table({"user_id": ["u"], "track_id": ["b"], "played_at": [TEN]})
    pq.write_table(table, tmp_path / "bucket/logs/2.parquet")
    assert find_files("s3://bucket/*/1.*")[0].address == "s3://bucket/logs/1.csv"
    assert read("s3://bucket/logs/").column("track_id") == ["a", "b"]
