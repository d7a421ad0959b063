"""One command per stage, as the DAG calls them."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from contextlib import suppress
from dataclasses import fields
from functools import partial

from seqrec_jobs.cli.command import Command, Result, day, input_arguments
from seqrec_jobs.cli.outcome import tell
from seqrec_jobs.config.loading import Config, flatten
from seqrec_jobs.config.stages import STAGES

BULKY = ("keys", "days.", "curves", "systems.", "metrics.")


def promote_argument(parser: ArgumentParser) -> None:
    help_ = "let it be champion although its settings or its input depart from the champion's"
    parser.add_argument("--promote", action="store_true", help=help_)


def _arguments(name: str, parser: ArgumentParser) -> None:
    parser.add_argument(
        "--as-of",
        type=day,
        required=name != "promote",
        metavar="DATE",
        help="use plays before DATE 00:00 UTC",
    )
    parser.add_argument("--run-id", default="", metavar="TEXT", help="the same for a run's stages")
    input_arguments(parser)
    if name in ("ingest", "sessionize"):
        parser.add_argument("--reprocess", action="store_true", help="redo unchanged input too")
    if name == "evaluate":
        parser.add_argument("--link", default="", metavar="URL", help="for MLflow to link back to")
    if name == "train":
        parser.add_argument("--node-rank", type=int, default=0, metavar="N", help="of train.nodes")
    if name == "promote":
        parser.add_argument(
            "version", nargs="?", help="set the champion by hand; `previous` rolls back"
        )
        parser.add_argument("--release", action="store_true", help="end a rollback's hold")
        parser.add_argument("--scheduled", action="store_true", help=SUPPRESS)  # the DAG of 0.1.0
        promote_argument(parser)


def _run(name: str, config: Config, args: Namespace) -> Result:
    if name == "promote" and (args.version or args.release or not args.as_of):
        from seqrec_jobs.cli.managing import by_hand

        return by_hand(config, args)
    from seqrec_jobs.stages.pipeline import run_alone
    from seqrec_jobs.storage.runs import Options, Run
    from seqrec_jobs.storage.story import mlflow_page, promoted_version, story

    given = {field.name: vars(args)[field.name] for field in fields(Options) if field.name in args}
    run = Run(config, args.as_of, args.run_id, Options(**given))
    try:
        record = run_alone(run, name)
    finally:
        with suppress(OSError):
            tell(story=story(run), mlflow=mlflow_page(run), promoted=promoted_version(run))
    data = record.to_json() if record else {}
    lines = [f"{key}: {value}" for key, value in flatten(data).items() if not key.startswith(BULKY)]
    return Result(data, "\n".join(lines))


COMMANDS = [
    Command(name, f"Stage: {stage.help}", partial(_run, name), partial(_arguments, name))
    for name, stage in STAGES.items()
]
