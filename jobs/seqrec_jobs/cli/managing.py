"""`status`, `prune`, `settings`, and `promote` by hand."""

import re
from argparse import ArgumentParser, Namespace
from dataclasses import asdict, fields
from datetime import UTC, datetime
from typing import Any, Literal, get_args, get_origin

from seqrec_jobs.cli.command import Command, Result, table, without_spark
from seqrec_jobs.config.loading import Config, flatten
from seqrec_jobs.config.settings import Settings
from seqrec_model.errors import SeqrecError

RECENT = 7
PASSWORD = re.compile(r"(://[^/:]*:).*(?=@)|([?&]password=)[^&]*")


def promote_by_hand(config: Config, args: Namespace) -> Result:
    from seqrec_jobs.registry import champion
    from seqrec_jobs.registry.client import CHAMPION, Registry

    if args.as_of or not (args.version or args.release):
        raise SeqrecError("Give one of: a version, `previous`, --release, or --as-of DATE.")
    registry = Registry(config, create=False)
    if args.version:
        from seqrec_jobs.stages.promote import reloaded

        version = registry.get(args.version)
        reloaded(config, version)
        champion.set_champion_by_hand(registry, version)
    if args.release:
        champion.release(registry)
    number, held = registry.get(CHAMPION).number, champion.hold(registry)
    after = (
        "It is held there until `seqrec promote --release`."
        if held
        else "Later runs may replace it."
    )
    return Result({"champion": number, "hold": held}, f"Version {number} is the champion. {after}")


def _status(config: Config, args: Namespace) -> Result:
    without_spark()
    from seqrec_jobs.registry.champion import hold
    from seqrec_jobs.registry.client import CHAMPION, Registry
    from seqrec_jobs.storage.leases import holders
    from seqrec_jobs.storage.tables import Store

    data: dict[str, Any] = {"champion": None, "hold": None, "versions": []}
    data["running"] = holders(Store.of(config))
    lines = [f"Running now: {', '.join(data['running'])}."] if data["running"] else []
    if Registry.exists(config):
        registry = Registry(config, create=False)
        aliases, data["hold"] = registry.aliases(), hold(registry)
        for place, version in enumerate(registry.versions()):
            names = [alias for alias, number in aliases.items() if number == version.number]
            if place >= RECENT and not names:
                continue
            data["versions"].append(
                {
                    "version": version.number,
                    "aliases": names,
                    "as_of": str(version.as_of),
                    "age_days": (datetime.now(UTC).date() - version.as_of).days,
                    "hit_rate_20": registry.client.get_run(version.run_id).data.metrics.get(
                        "hit_rate_20"
                    ),
                    "promotion": version.tags.get("promotion", "not yet judged"),
                }
            )
            if CHAMPION in names:
                data["champion"] = data["versions"][-1]
    if live := data["champion"]:
        lines.append(
            f"Champion: version {live['version']}, on plays before {live['as_of']} "
            f"({live['age_days']} days ago)."
        )
    else:
        lines.append("No champion yet. Make one: seqrec run --input PATH")
    if data["hold"]:
        lines.append(f"Held: {data['hold']}. End that with `seqrec promote --release`.")
    rows = [
        [
            v["version"],
            " ".join(v["aliases"]),
            v["as_of"],
            "-" if v["hit_rate_20"] is None else f"{v['hit_rate_20']:.3f}",
            v["promotion"],
        ]
        for v in data["versions"]
    ]
    if rows:
        lines += ["", table([["version", "alias", "as_of", "HR@20", "outcome"], *rows])]
    return Result(data, "\n".join(lines))


def _prune_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--keep",
        type=int,
        default=RECENT,
        metavar="N",
        help=f"newest versions to keep, besides those with an alias (default: {RECENT})",
    )
    parser.add_argument("--dry-run", action="store_true", help="only say what would go")


def _prune(config: Config, args: Namespace) -> Result:
    from seqrec_jobs.stages.prune import prune

    pruned = prune(config, args.keep, dry_run=args.dry_run)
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
        key: PASSWORD.sub(r"\1\2***", value) if isinstance(value, str) else value
        for key, value in flatten(asdict(config.settings)).items()
    }
    rows = [[key, values.get(key, ""), text] for key, text in described_settings().items()]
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
    Command("status", "What is live, and how fresh", _status),
    Command("prune", "Reclaim the space of old versions and tables", _prune, _prune_arguments),
    Command(
        "settings", "Every setting, with its value and meaning", _settings, _settings_arguments
    ),
]
