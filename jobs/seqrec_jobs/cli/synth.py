"""`synth`."""

from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime

from seqrec_jobs.cli.command import Command, Result, day
from seqrec_jobs.config.loading import Config


def _arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--plays", type=int, default=200_000, metavar="N")
    parser.add_argument("--tracks", type=int, default=5000, metavar="N", dest="track_count")
    parser.add_argument("--days", type=int, default=30, metavar="N")
    parser.add_argument(
        "--end", type=day, metavar="DATE", help="the day after the last; default: today"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    parser.add_argument("--output", required=True, metavar="DIR")


def _run(config: Config, args: Namespace) -> Result:
    from seqrec_jobs.transforms.synth import synth

    end = args.end or datetime.now(UTC).date()
    paths = synth(
        args.output,
        plays=args.plays,
        tracks=args.track_count,
        days=args.days,
        end=end,
        seed=args.seed,
    )
    following = f"seqrec run --input {paths['plays']} --tracks {paths['tracks']}"
    text = f"Wrote {args.plays:,} plays. Next: {following}"
    return Result({**paths, "example": ["t0", "t1"]}, text)


COMMANDS = [Command("synth", "Generate seeded, learnable listening logs", _run, _arguments)]
