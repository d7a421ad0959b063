"""One epoch through the real DAG, at 100,000, 5M and 50M plays of a catalogue of 2M tracks.

Memory is that of all processes together, Airflow's included. Arguments: the numbers of plays.
"""

import json
import shutil
import sys
import time

from seqrec_jobs.config.stages import STAGES
from tests import running
from tests.benchmarks.measuring import WORK, generated, measured, report

home, night = WORK / "full-size", "2024-04-01"
for plays in map(int, sys.argv[1:] or (100_000, 5_000_000, 50_000_000)):
    logs, samples, in_stages = generated(plays, 2_000_000), {}, 0
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir()
    (home / "seqrec.toml").write_text(
        f"[input]\npath = '{logs}/plays'\ntracks = '{logs}/tracks.parquet'\n[train]\nepochs = 1\n"
    )
    _, wall, peak = measured(
        running.command("backfill", night, night, "--home", home),
        lambda gib, samples=samples: samples.update({time.time(): gib}),
    )
    for stage in STAGES:
        for path in home.glob(f"tables/runs/*/{stage}.json"):
            record, end = json.loads(path.read_text()), path.stat().st_mtime
            start = end - record["stage_seconds"] - 1
            most = max(gib for moment, gib in samples.items() if start <= moment <= end + 1)
            details = {n: record[n] for n in ("tracks", "events", "seconds") if n in record}
            report(f"  {stage}", wall_s=record["stage_seconds"], GiB=most, **details)
            in_stages += record["stage_seconds"]
    report(f"{plays:,} plays", wall_s=wall, outside_stages_s=wall - in_stages, GiB=peak)
