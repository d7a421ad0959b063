"""`score`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from seqrec_jobs.cli.command import Command, Result, day, input_arguments, without_spark
from seqrec_jobs.config.loading import Config


def _arguments(parser: ArgumentParser) -> None:
    input_arguments(parser)
    parser.add_argument("--model", default="champion", help="an alias or a version")
    parser.add_argument("--against", metavar="MODEL", help="another, to score on the same plays")
    parser.add_argument("--since", type=day, metavar="DATE", help="leave out earlier plays")


def _score(config: Config, args: Namespace) -> Result:
    without_spark()
    from seqrec_jobs.stages.score import score

    scored = score(config, [args.model, *filter(None, [args.against])], args.since)
    for warning in scored.warnings if args.json else ():
        print(warning)  # to standard error, like all but a command's result
    data = asdict(scored)
    return Result(data.pop("sides") | data, "\n".join(scored.lines()))


COMMANDS = [Command("score", "Score one or two versions on any log", _score, _arguments)]
