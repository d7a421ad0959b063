"""The commands that involve Airflow."""

import os
import shlex
import shutil
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from seqrec_jobs.cli.command import Command, Result, day, input_arguments
from seqrec_jobs.config.loading import Config, load_config
from seqrec_jobs.config.schedule import NOT_YET

DEMO_HOME = ".demo"


def _up_arguments(parser: ArgumentParser) -> None:
    input_arguments(parser)
    parser.add_argument("--airflow-port", type=int, metavar="N", help="default: 8080 if it is free")
    parser.add_argument("--mlflow-port", type=int, metavar="N", help="default: 5000 if it is free")


def _up(config: Config, args: Namespace) -> Result:
    from seqrec_jobs.local.up import up

    return Result(up(config, args.airflow_port, args.mlflow_port), "Stopped.")


def _backfill_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("first", metavar="FROM", type=day, help="the first as_of date")
    parser.add_argument("last", metavar="TO", type=day, help="the last, which is included")
    input_arguments(parser)
    parser.add_argument(
        "--train",
        choices=["last", "all", "none"],
        default="last",
        help="the dates that train a model; default: last",
    )
    parser.add_argument("--reprocess", action="store_true", help="also redo dates that are done")
    parser.add_argument("--dry-run", action="store_true", help="only list the dates")


def _backfill(config: Config, args: Namespace) -> Result:
    from seqrec_jobs.local.backfill import backfill

    options = {"train": args.train, "reprocess": args.reprocess, "dry_run": args.dry_run}
    days = backfill(config, args.first, args.last, **options)
    lines = [f"{one.as_of}  {'tables and a model' if one.trains else 'tables'}" for one in days]
    text = "\n".join(["Would make:" if args.dry_run else "Made:", *lines])
    nothing = (
        "Nothing to do: these dates are done, running or not yet due. --reprocess redoes them."
    )
    data = {"dry_run": args.dry_run, "dates": [asdict(one) for one in days]}
    return Result(data, text if days else nothing)


def _wait_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--as-of", type=day, required=True, metavar="DATE", help="the day after")
    parser.add_argument("--minutes", type=float, metavar="N", help="default: schedule.wait_hours")
    input_arguments(parser)


def _wait(config: Config, args: Namespace) -> Result:
    from seqrec_jobs.stages.wait import wait_for_logs

    minutes = config.settings.schedule.wait_hours * 60 if args.minutes is None else args.minutes
    come = wait_for_logs(config, args.as_of, minutes)
    if come is None:
        sys.exit(NOT_YET)
    newest = come.newest_play and come.newest_play.isoformat()
    return Result({"newest_play": newest}, f"The logs have arrived: {come.said}.")


def _demo(_: Config, args: Namespace) -> Result:
    from seqrec_jobs.local.demo import demo

    # Neither a real home's settings nor the last demo's apply.
    paths = {"input.path": args.input, "input.tracks": args.tracks}
    given = [*args.set, *(f"{key}={value}" for key, value in paths.items() if value)]
    home = args.home or DEMO_HOME
    done = demo(load_config(home, args.config or os.devnull, given))
    script = Path(sys.executable).with_name("seqrec")
    seqrec = "seqrec" if shutil.which("seqrec") == str(script) else os.path.relpath(script)
    where = f"--home {shlex.quote(home)}"
    title = f"After {', '.join(done.example)}:" if done.example else "For a new listener:"
    lines = [
        f"A model trained on the plays before {done.as_of} is registered as the champion.",
        f"\n{title}\n{done.recommendations}\n",
        f"Open Airflow and MLflow:  {seqrec} up {where}",
        f"Ask for next tracks:      {seqrec} recommend {where} TRACK...",
    ]
    return Result(asdict(done) | {"as_of": str(done.as_of)}, "\n".join(lines))


COMMANDS = [
    Command("demo", "Try the nightly DAG in a throw-away home, ./.demo", _demo, input_arguments),
    Command("up", "Run Airflow and the MLflow UI until interrupted", _up, _up_arguments),
    Command("backfill", "Run the nightly DAG for past dates", _backfill, _backfill_arguments),
    Command("wait", f"Wait for a day's logs; exit {NOT_YET} if late", _wait, _wait_arguments),
]
