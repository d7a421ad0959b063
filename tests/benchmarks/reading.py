"""Time and peak memory of the reader, for each file format at one size and ten times that.

Run with `python -m tests.benchmarks.reading`. Each reading is a new process on one thread.
"""

import json
import re
import subprocess
import sys
import time
from argparse import ArgumentParser
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from seqrec_jobs.config.input import InputSettings
from seqrec_jobs.reading.plays import read_plays
from seqrec_jobs.reading.sources import stat_file
from seqrec_jobs.reading.tables import connect

FORMATS = {
    "parquet": (2_000_000, "FORMAT parquet"),
    "csv": (300_000, "FORMAT csv"),
    "csv.gz": (300_000, "FORMAT csv, COMPRESSION gzip"),
    "tsv": (300_000, "FORMAT csv, DELIMITER '\t'"),
    "jsonl": (300_000, "FORMAT json"),
    "json": (300_000, "FORMAT json, ARRAY true"),
}
"""The smaller size of each format, and how DuckDB writes it."""


def write(path: Path, rows: int, options: str) -> None:
    played_at = "to_timestamp(1700000000 + i)"
    if "parquet" not in options:
        played_at = "strftime(epoch_ms((1700000000 + i) * 1000), '%Y-%m-%dT%H:%M:%SZ')"
    with connect(str(path)) as connection:
        connection.execute(
            f"""COPY (
                SELECT 'u' || i // 20 % 100000 AS user_id, 't' || hash(i) % 1000000 AS track_id,
                    {played_at} AS played_at, (hash(i) % 300000)::INTEGER AS ms_played,
                    i % 50 = 0 AS liked
                FROM range({rows}) AS numbers(i)
            ) TO ? ({options})""",
            [str(path)],
        )


def measure(path: str) -> dict[str, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    chunks = read_plays(stat_file(path), InputSettings(), now=datetime.now(UTC))
    plays = sum(len(chunk.plays) for chunk in chunks)
    # ru_maxrss would include the parent's peak, which a new process inherits.
    peak_kb = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return {
        "plays": plays,
        "seconds": time.perf_counter() - wall,
        "cpu_seconds": time.process_time() - cpu,
        "peak_mb": int(peak_kb) / 1024,
    }


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=list(FORMATS), help=", ".join(FORMATS))
    parser.add_argument("--read", metavar="FILE", help="measure this file alone, as JSON")
    args = parser.parse_args()
    if args.read:
        print(json.dumps(measure(args.read)))
        return
    print("| Format | Rows | Seconds | CPU seconds | Rows a second | Peak memory, MB |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in args.formats:
        smaller, options = FORMATS[name]
        for rows in (smaller, 10 * smaller):
            with TemporaryDirectory() as folder:
                path = Path(folder, f"plays.{name}")
                write(path, rows, options)
                command = [sys.executable, "-m", "tests.benchmarks.reading", "--read", str(path)]
                result = json.loads(subprocess.check_output(command))
            assert result["plays"] == rows
            print(
                f"| {name} | {rows:,} | {result['seconds']:.1f} | {result['cpu_seconds']:.1f} "
                f"| {rows / result['seconds']:,.0f} | {result['peak_mb']:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
