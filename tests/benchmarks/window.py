"""`dataset` for one more day, on windows of 60 and of 180 days of the same service."""

import shutil

from tests import running
from tests.benchmarks.measuring import WORK, generated, measured_seqrec, report

SHORT = "train.epochs=1", "model.hidden_size=8", "blend.fit_cases=2000", "evaluate.cases=500"
"""The first night is only there to be continued."""


def one_more_day(days):
    logs, home = generated(18_100_000, 500_000, 181), WORK / "window"
    shutil.rmtree(home, ignore_errors=True)
    settings = (f"--set={each}" for each in (*SHORT, f"dataset.window_days={days}"))
    given = (
        "--home",
        home,
        "--input",
        logs / "plays",
        "--tracks",
        logs / "tracks.parquet",
        *settings,
    )
    running.seqrec("run", *given, "--as-of=2024-03-31")
    for stage in ("ingest", "sessionize", "dataset"):
        record, wall, _ = measured_seqrec(stage, *given, "--as-of=2024-04-01")
    assert record["parent"]
    return wall


if __name__ == "__main__":
    short, long = one_more_day(60), one_more_day(180)
    report("Seconds", days_60=short, days_180=long, ratio=long / short)
