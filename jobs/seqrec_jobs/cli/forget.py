"""`forget`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from seqrec_jobs.cli.command import Command, Result, without_spark
from seqrec_jobs.config.loading import Config
from seqrec_jobs.config.schedule import KEEP_VERSIONS


def _arguments(parser: ArgumentParser) -> None:
    parser.add_argument("listeners", nargs="+", metavar="USER_ID")


def _forget(config: Config, args: Namespace) -> Result:
    without_spark()
    from seqrec_jobs.stages.forget import forget

    done = forget(config, args.listeners)
    remains = [
        *([_weights(config, done.versions)] if done.versions else []),
        *(f"All that is in {place}, as this home is a copy." for place in done.not_reached),
        "A hash of each id, for good, by which later runs leave them out.",
        "Your own logs, backups and copies, and what a running server has loaded.",
    ]
    lines = [f"Listeners erased, and kept out of later runs: {done.listeners:,}."]
    lines += [f"No version had the listener {name!r}. Is it misspelt?" for name in done.not_found]
    lines += [f"Taken out of {batch}" for batch in done.batches_changed]
    lines += ["What remains:", *(f"- {line}" for line in remains)]
    return Result(asdict(done) | {"remains": remains}, "\n".join(lines))


def _weights(config: Config, versions: list[int]) -> str:
    keep = config.settings.schedule.keep_versions
    nights = max(keep or KEEP_VERSIONS, 2)
    until = "you prune them" if keep == 0 else f"{nights} more nights have been promoted"
    return (
        f"Weights and counts that learnt from them, in version {', '.join(map(str, versions))}, "
        f"until {until}. The next run is a full build without them. After two promotions, "
        "`seqrec prune --keep 2` removes the old versions at once, also those of seqrec 0.1.0, "
        "which never go unasked."
    )


COMMANDS = [Command("forget", "Erase listeners, and keep them out", _forget, _arguments)]
