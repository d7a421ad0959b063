"""`seqrec preview`: show how input is understood, and store nothing."""

from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime
from tempfile import TemporaryDirectory
from typing import Any

from seqrec_jobs.cli.command import Command, Result, input_arguments
from seqrec_jobs.config.loading import Config, load_config
from seqrec_model.errors import SeqrecError


def _arguments(parser: ArgumentParser) -> None:
    input_arguments(parser)
    parser.add_argument("--limit", type=int, default=10, metavar="N", help="plays to show")


def _preview(config: Config, args: Namespace) -> Result:
    from seqrec_jobs.reading.plays import describe_rejected
    from seqrec_jobs.reading.summary import summarize
    from seqrec_jobs.reading.tracks import read_tracks
    from seqrec_jobs.transforms.origins import origin_of

    if args.limit < 0:
        raise SeqrecError(f"--limit is a number of plays, so it cannot be {args.limit}.")
    of_up = config.home / "airflow/settings.toml"
    if not config.settings.input.logs and of_up.exists():  # as `seqrec up` was last started
        config = load_config(config.home, of_up, config.overrides)
    settings = config.settings.input
    tracks = read_tracks(settings.tracks, settings) if settings.tracks else None
    with TemporaryDirectory(prefix="seqrec-") as staging:
        sources, parts = origin_of(config.settings, staging)
        if settings.table:
            sources = [part for some in parts(sources) for part in some]
        summary = summarize(sources, settings, limit=args.limit, now=datetime.now(UTC))
    data = dict(vars(summary))
    share = summary.rejected.total() / max(summary.rows, 1)
    data["too_many_rejected"] = share > settings.max_rejected_share
    lines = [*_counts(data), "", *_understood(data)]
    if tracks is not None:
        filled = {name: len(tracks) - tracks[name].null_count for name in tracks.column_names}
        data["tracks_file"] = {"filled": filled, "sample": tracks.slice(0, args.limit).to_pylist()}
        lines.append("Tracks file: " + ", ".join(f"{n:,} with {c}" for c, n in filled.items()))
    if summary.rejected:
        lines += ["", "Rejected, for example:", describe_rejected(summary.rejected_examples)]
    if data["too_many_rejected"]:
        lines.append(f"A run would stop: {share:.1%} is above input.max_rejected_share.")
    return Result(data, "\n".join([*lines, *_table(summary.sample)]))


def _counts(data: dict[str, Any]) -> list[str]:
    counts = {
        f"rows in {data['files']:,} file{'' if data['files'] == 1 else 's'}": data["rows"],
        "plays": data["plays"],
        "duplicates": data["duplicates"],
        **{
            f"{fate}: {why}": n for fate in ("ignored", "rejected") for why, n in data[fate].items()
        },
    }
    width = len(f"{data['rows']:,}")
    return [f"{count:>{width},}  {what}" for what, count in counts.items()]


def _understood(data: dict[str, Any]) -> list[str]:
    lines = []
    if data["plays"]:
        lines.append(
            f"Listeners: {data['listeners']:,}. Tracks: {data['tracks']:,}. "
            f"From {data['first_played_at']} to {data['last_played_at']}."
        )
        if data["mean_ms_played"] is not None:
            lines.append(f"The mean play lasts {data['mean_ms_played'] / 1000:,.1f} seconds.")
        if not data["has_feedback"]:
            lines.append("No column gives feedback, so every play counts as listened.")
    else:
        lines.append("There are no plays to learn from.")
    found = [ours + f" (from {name})" * (name != ours) for ours, name in data["columns"].items()]
    for label, names in {
        "Columns used": found,
        "Columns not used": data["unused_columns"],
        "Files without plays": data["files_without_rows"],
    }.items():
        if names:
            more = f" and {len(names) - 20:,} more" if len(names) > 20 else ""
            lines.append(f"{label}: {', '.join(map(_printable, names[:20]))}{more}")
    return lines


def _table(sample: list[dict[str, Any]]) -> list[str]:
    if not sample:
        return []
    names = list(dict.fromkeys(name for play in sample for name in play))
    rows = [names, *([_printable(play.get(name))[:60] for name in names] for play in sample)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]


def _printable(value: object) -> str:
    return "" if value is None else "".join(c if c.isprintable() else " " for c in str(value))


COMMANDS = [
    Command("preview", "Show how input is understood, and store nothing", _preview, _arguments)
]
