"""`ingest` of one large file on one core and on two, and of many small files."""

import shutil
import tempfile
from pathlib import Path

import pyarrow.csv
import pyarrow.dataset
import pyarrow.parquet as pq

from tests import running
from tests.benchmarks.measuring import WORK, generated, measured, report


def prepared():
    folder = WORK / "one-file"
    if not folder.exists():
        logs = pyarrow.dataset.dataset(generated(50_000_000, 2_000_000) / "plays")
        (draft := WORK / "one-file.draft").mkdir(exist_ok=True)
        with pq.ParquetWriter(draft / "plays.parquet", logs.schema) as writer:
            for day in logs.get_fragments():
                writer.write_table(day.to_table())
        with pyarrow.csv.CSVWriter(draft / "plays.csv", logs.schema) as writer:
            for batch in logs.to_batches():
                if (draft / "plays.csv").stat().st_size < 1e9:
                    writer.write(batch)
        few = logs.head(60_000)
        (draft / "small").mkdir(exist_ok=True)
        for number in range(3000):
            pyarrow.csv.write_csv(few.slice(20 * number, 20), draft / f"small/{number}.csv")
        draft.rename(folder)
    return folder


def ingest(path, cores):
    """Return its seconds, and the files and megabytes that it stored."""
    home = Path(tempfile.mkdtemp(dir=WORK))
    command = running.command("ingest", "--home", home, "--input", path, "--as-of=2024-04-01")
    _, wall, _ = measured(["taskset", "-c", f"0-{cores - 1}", *command])
    sizes = [entry.stat().st_blocks * 512 for entry in home.rglob("*")]
    shutil.rmtree(home)
    return wall, len(sizes), sum(sizes) / 1e6


if __name__ == "__main__":
    for name in ("plays.parquet", "plays.csv"):
        one, two = (ingest(prepared() / name, cores)[0] for cores in (1, 2))
        report(name, one_core_s=one, two_cores_s=two, ratio=one / two)
    wall, entries, size = ingest(prepared() / "small", 2)
    report("3,000 small files", seconds=wall, entries=entries, MB=size)
