"""`run` and `sweep`: every stage in one process, without Airflow."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from itertools import product
from typing import Any

from seqrec_jobs.cli.command import Command, Result, day, input_arguments, table
from seqrec_jobs.cli.stages import promote_argument
from seqrec_jobs.config.loading import Config, load_config
from seqrec_model.errors import SeqrecError


def _common(parser: ArgumentParser) -> None:
    input_arguments(parser)
    help_ = "use plays before DATE 00:00 UTC; default: the day after the newest listening"
    parser.add_argument("--as-of", type=day, metavar="DATE", help=help_)


def _run_arguments(parser: ArgumentParser) -> None:
    _common(parser)
    promote_argument(parser)


def _run(config: Config, args: Namespace) -> Result:
    from seqrec_jobs.cli.summary import summarise
    from seqrec_jobs.stages.pipeline import run_stages
    from seqrec_jobs.storage.runs import Options

    last = "publish" if config.settings.publish.path else "promote"
    return summarise(run_stages(config, args.as_of, Options(promote=args.promote), last))


def _sweep_arguments(parser: ArgumentParser) -> None:
    _common(parser)
    parser.add_argument("--name", default="sweep", help="the `sweep` tag of its MLflow runs")
    parser.add_argument(
        "--grid",
        action="append",
        default=[],
        metavar="KEY=A,B",
        help="try every combination of these",
    )
    parser.add_argument(
        "--variant",
        action="append",
        default=[],
        metavar="'KEY=VALUE ...'",
        help="try these changes beside the unchanged settings",
    )


def _sweep(config: Config, args: Namespace) -> Result:
    from seqrec_jobs.stages.pipeline import run_stages
    from seqrec_jobs.storage.records import EvaluateRecord, TrainRecord
    from seqrec_jobs.storage.runs import Options

    if not (args.grid or args.variant):
        raise SeqrecError(
            "Say what to try, such as --grid model.layers=1,2 or --variant model.cell=gru."
        )
    axes = [
        [f"{key}={value}" for value in values.split(",")]
        for key, _, values in (axis.partition("=") for axis in args.grid)
    ]
    changes = [
        [*point, *variant.split()] for point in product(*axes) for variant in ["", *args.variant]
    ]
    paths = [
        f"input.path={config.settings.input.path}",
        f"input.tracks={config.settings.input.tracks}",
    ]
    # Only the network from before the holdout is scored, so nothing need be trained after it.
    base = ["train.fresh_epochs=0", *config.overrides, *paths]
    configs = [load_config(config.home, config.file, [*base, *change]) for change in changes]

    results: list[dict[str, Any]] = []
    for change, variant in zip(changes, configs, strict=True):
        label = " ".join(change) or "unchanged"
        options = Options(sweep=args.name, name=f"{args.name}: {label}")
        run = run_stages(replace(variant, overrides=()), args.as_of, options, "evaluate")
        scored, trained = run.record(EvaluateRecord), run.record(TrainRecord)
        results.append(
            {"variant": label, "epochs": trained.best_epoch}
            | {"events_per_second": round(trained.events / trained.seconds)}
            | scored.model_dump(include={"run_id", "metrics", "systems", "scored"})
        )
    return Result({"runs": results}, _compared(results))


def _compared(results: list[dict[str, Any]]) -> str:
    metrics = {"HR@20": "hit_rate_20", "MRR@20": "mrr_20", "skipped": "skipped_hit_rate_20"}
    columns = [(system, label) for system in ("network", "blend") for label in metrics]
    rows: list[list[object]] = [["variant", *(" ".join(c) for c in columns), "epochs", "events/s"]]
    for result in results:
        cells = [_cell(result["systems"].get(s, {}), metrics[label]) for s, label in columns]
        rows.append(
            [result["variant"], *cells, result["epochs"], f"{result['events_per_second']:,}"]
        )
    plays = " or ".join(dict.fromkeys(result["scored"] for result in results))
    return f"{table(rows)}\nOn {plays}. ± is half of a 95% interval."


def _cell(figures: dict[str, float], name: str) -> str:
    if f"{name}_low" not in figures:
        return f"{figures[name]:.3f}" if name in figures else "-"
    return f"{figures[name]:.3f} ±{(figures[f'{name}_high'] - figures[f'{name}_low']) / 2:.3f}"


COMMANDS = [
    Command("run", "Run every stage, from logs to a registered model", _run, _run_arguments),
    Command(
        "sweep", "Compare settings as MLflow runs; registers nothing", _sweep, _sweep_arguments
    ),
]
