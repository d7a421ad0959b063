"""The ablation table of docs/benchmarks.md, on the holdout of the last 90 days of `listens`."""

import json
import sys

from tests import running
from tests.benchmarks.measuring import WORK, real_data

VARIANTS = (
    "model.layers=1",
    "model.dropout=0",
    "model.feedback_gates=false",
    "train.negative_weight=0",
    "model.feedback_gates=false train.negative_weight=0",
    "blend.network=false",
    "model.shortcut=false blend.enabled=false",
    "model.repeat_head=false blend.enabled=false",
    "model.cell=gru blend.enabled=false",
    "model.cell=rnn blend.enabled=false",
    "model.tree_order=plain blend.enabled=false",
    "model.output=genre blend.enabled=false",
    "model.output=sampled blend.enabled=false",
    "model.output=full blend.enabled=false",
)
COMMON = (
    "dataset.window_days=90",
    "dataset.holdout_share=0.15",
    "train.epochs=4",
    "blend.fit_cases=25000",
)

listens = real_data() / "listens"
result = running.seqrec(
    *("sweep", "--name", "ablation", "--home", WORK / "ablation"),
    *("--input", listens / "train.parquet", "--tracks", listens / "tracks.parquet"),
    *(f"--set={setting}" for setting in COMMON),
    *(f"--variant={variant}" for variant in sys.argv[1:] or VARIANTS),
)
(WORK / "ablation/report.json").write_text(json.dumps(result))
for run in result["runs"]:
    figures = [
        f"{run['systems'][system][name]:.3f}" if system in run["systems"] else ""
        for system in ("network", "blend")
        for name in ("hit_rate_20", "mrr_20", "skipped_hit_rate_20")
    ]
    print(f"| {run['variant'].removesuffix(' blend.enabled=false')} | {' | '.join(figures)} |")
