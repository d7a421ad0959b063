"""`status`."""

from argparse import Namespace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from seqrec_jobs.cli.command import Command, Result, table, without_spark
from seqrec_jobs.config.loading import Config
from seqrec_jobs.config.schedule import KEEP_VERSIONS

if TYPE_CHECKING:
    from seqrec_jobs.registry.client import Registry, Version


def _status(config: Config, args: Namespace) -> Result:
    without_spark()
    from seqrec_jobs.registry.client import Registry
    from seqrec_jobs.storage.leases import holders
    from seqrec_jobs.storage.tables import Store

    data: dict[str, Any] = {"champion": None, "hold": None, "versions": [], "published": {}}
    if Registry.exists(config):
        data |= _registered(Registry(config, create=False))
    data["running"] = holders(Store.of(config))
    return Result(data, "\n".join(_lines(data)))


def _registered(registry: "Registry") -> dict[str, Any]:
    from seqrec_jobs.registry.champion import hold, reconcile
    from seqrec_jobs.registry.client import CHAMPION
    from seqrec_jobs.storage.batches import current

    reconcile(registry)
    aliases, versions, champion = registry.aliases(), [], None
    for place, version in enumerate(registry.versions()):
        names = [alias for alias, number in aliases.items() if number == version.number]
        if place < KEEP_VERSIONS or names:
            versions.append(_described(registry, version, names))
        if CHAMPION in names:
            champion = versions[-1]
    batches = filter(None, map(current, registry.batch_places()))
    published = {batch.folder: batch.version for batch in batches}
    return {
        "champion": champion,
        "hold": hold(registry),
        "versions": versions,
        "published": published,
    }


def _described(registry: "Registry", version: "Version", aliases: list[str]) -> dict[str, Any]:
    from seqrec_jobs.registry.integrity import is_damaged

    checked = aliases and registry.is_local(version)  # others would have to be downloaded
    run = registry.run(version.run_id)
    metrics, scored = (run.data.metrics, run.data.tags.get("scored", "")) if run else ({}, "")
    # A warm start of seqrec 0.1.0 logged its parent's figures, as "version N on the plays since".
    own = "hit_rate_20" in metrics and not scored.startswith("version ")
    return {
        "version": version.number,
        "aliases": aliases,
        "as_of": str(version.as_of),
        "age_days": (datetime.now(UTC).date() - version.as_of).days,
        "hit_rate_20": metrics.get("hit_rate_20") if own else None,
        "scored": f"{metrics.get('cases', 0):,.0f} plays of {scored}" if own else None,
        "next_day_hit_rate_20": metrics.get("next_day.hit_rate_20"),
        "next_day_cases": metrics.get("next_day.cases"),
        "promotion": version.tags.get("promotion", "not yet judged"),
        "chosen_by_hand": version.chosen,
        "left_out": list(map(str, version.left_out)),
        "damaged": is_damaged(registry, version) if checked else None,
    }


def _lines(data: dict[str, Any]) -> list[str]:
    lines = [f"Running now: {', '.join(data['running'])}."] if data["running"] else []
    if live := data["champion"]:
        lines.append(
            f"Champion: version {live['version']}, on plays before {live['as_of']} "
            f"({live['age_days']} days ago)."
        )
        if live["left_out"]:
            lines.append(
                f"It leaves out {', '.join(live['left_out'])}, which failed the data check. Mend "
                "those logs, or accept them with promote.accept_days."
            )
        if live["chosen_by_hand"] and not data["hold"]:
            lines.append("It was chosen by hand. Only runs with its settings may replace it.")
    else:
        lines.append("No champion yet. Make one: seqrec run --input PATH")
    if data["hold"]:
        lines.append(f"Held: {data['hold']}. End that with `seqrec promote --release`.")
    lines += [
        f"Version {v['version']} ({' '.join(v['aliases'])}) is damaged, and cannot answer. Promote "
        "another; the next run also replaces a damaged champion."
        for v in data["versions"]
        if v["damaged"]
    ]
    for folder, version in data["published"].items():
        stale = live and live["version"] != version
        remedy = f", which is not the champion's: seqrec promote {live['version']}" if stale else ""
        lines.append(f"Current batch: {folder}{remedy}")
    return lines + _table(data["versions"]) if data["versions"] else lines


def _table(versions: list[dict[str, Any]]) -> list[str]:
    def figure(value: float | None, plays: str) -> str:
        return "-" if value is None else f"{value:.3f} on {plays}"

    header = "version", "alias", "as_of", "HR@20 on the next day", "HR@20 when it was made"
    rows = [
        [
            v["version"],
            " ".join(v["aliases"]),
            v["as_of"],
            figure(v["next_day_hit_rate_20"], f"{v['next_day_cases'] or 0:,.0f} plays"),
            figure(v["hit_rate_20"], v["scored"]),
        ]
        for v in versions
    ]
    outcomes = (f"Version {v['version']}: {v['promotion']}." for v in versions)
    advice = "Each figure is on other plays. `seqrec score` compares two versions on the same ones."
    return ["", table([header, *rows]), advice, "", *outcomes]


COMMANDS = [Command("status", "What is live, and how fresh", _status)]
