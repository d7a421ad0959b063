"""`block`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from seqrec_jobs.cli.command import Command, Result, table, without_spark
from seqrec_jobs.config.loading import Config


def _arguments(parser: ArgumentParser) -> None:
    help_ = 'an id or "artist - title"; with none, the blocked tracks are listed'
    parser.add_argument("names", nargs="*", metavar="TRACK", help=help_)
    parser.add_argument("--undo", action="store_true", help="let these be offered again")


def _block(config: Config, args: Namespace) -> Result:
    without_spark()
    from seqrec_jobs.stages.block import block

    done = block(config, args.names, undo=args.undo)
    lines = [f"Blocked tracks: {len(done.blocked):,}."]
    if not args.names:
        lines += [table([[track]]) for track in done.blocked]
    lines += [
        f"The champion has no track {track!r}. Is it misspelt?" for track in done.unknown_tracks
    ]
    lines += [f"Taken out of {batch}" for batch in done.batches_changed]
    return Result(asdict(done), "\n".join(lines))


COMMANDS = [Command("block", "Keep tracks out of all answers and batches", _block, _arguments)]
