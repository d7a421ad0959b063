"""`prune`, `settings`, and `promote` by hand."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict, fields
from typing import Literal, get_args, get_origin

from seqrec_jobs.cli.command import Command, Result, table
from seqrec_jobs.config.loading import Config, flatten
from seqrec_jobs.config.passwords import redact_url
from seqrec_jobs.config.schedule import KEEP_VERSIONS
from seqrec_jobs.config.settings import Settings
from seqrec_model.errors import SeqrecError


def by_hand(config: Config, args: Namespace) -> Result:
    from seqrec_jobs.registry import champion
    from seqrec_jobs.registry.client import CHAMPION, Registry

    if args.as_of or not (args.version or args.release):
        raise SeqrecError("Give one of: a version, `previous`, --release, or --as-of DATE.")
    registry = Registry(config, create=False)
    if args.version:
        from seqrec_jobs.stages.promote_by_hand import promote_by_hand

        promote_by_hand(registry, args.version)
    if args.release:
        champion.reconcile(registry)
        champion.release(registry)
    live, held = registry.get(CHAMPION), champion.hold(registry)
    number, runs = live.number, "runs with its settings" if live.chosen else "runs"
    after = (
        "It is held there until `seqrec promote --release`."
        if held
        else f"Later {runs} may replace it."
    )
    return Result({"champion": number, "hold": held}, f"Version {number} is the champion. {after}")


def _prune_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--keep",
        type=int,
        metavar="N",
        help=f"newest versions to keep, besides those with an alias (default: {KEEP_VERSIONS})",
    )
    parser.add_argument("--dry-run", action="store_true", help="only say what would go")
    parser.add_argument(
        "--nightly", action="store_true", help="as each run ends: by schedule.keep_versions"
    )


def _prune(config: Config, args: Namespace) -> Result:
    from seqrec_jobs.stages.prune import prune, prune_nightly

    if args.nightly and (args.dry_run or args.keep is not None):
        raise SeqrecError("--nightly goes by schedule.keep_versions, without --keep or --dry-run.")
    keep = KEEP_VERSIONS if args.keep is None else args.keep
    pruned = prune_nightly(config) if args.nightly else prune(config, keep, dry_run=args.dry_run)
    verb = "Would remove" if args.dry_run else "Removed"
    versions = ", ".join(map(str, pruned.versions)) or "none"
    return Result(
        asdict(pruned),
        f"{verb} {pruned.folders:,} folders, {pruned.bytes / 2**20:,.0f} MiB. "
        f"Versions: {versions}.",
    )


def described_settings() -> dict[str, str]:
    """Return each setting's description, with its choices, by dotted key."""
    described = {}
    for section in fields(Settings):
        for field in fields(getattr(Settings(), section.name)):
            choices = get_args(field.type) if get_origin(field.type) is Literal else ()
            extra = f" One of: {', '.join(choices)}." if choices else ""
            described[f"{section.name}.{field.name}"] = field.metadata["description"] + extra
    return described


def _settings(config: Config, args: Namespace) -> Result:
    values = {
        key: redact_url(value) if isinstance(value, str) else value
        for key, value in flatten(asdict(config.settings)).items()
    }
    shown = {key: value for key, value in values.items() if value is not None}
    rows = [[key, shown.get(key, ""), text] for key, text in described_settings().items()]
    if not args.markdown:
        return Result(values, table([["setting", "value", "meaning"], *rows]))
    lines = [
        f"| `{key}` | {f'`{_toml(value)}`' if value != '' else ''} | {text} |"
        for key, value, text in rows
    ]
    return Result(values, "\n".join(["| Setting | Default | Meaning |", "|---|---|---|", *lines]))


def _toml(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _settings_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--markdown", action="store_true", help="as in docs/settings.md")


COMMANDS = [
    Command("prune", "Reclaim the space of old versions and tables", _prune, _prune_arguments),
    Command(
        "settings", "Every setting, with its value and meaning", _settings, _settings_arguments
    ),
]
