"""Score one or two registered versions on the same plays of any log."""

from dataclasses import dataclass, replace
from datetime import date

from seqrec_jobs.config.loading import Config
from seqrec_jobs.registry.client import Registry, Version
from seqrec_jobs.registry.models import open_model
from seqrec_jobs.registry.scores import log_scoring
from seqrec_jobs.stages.ingest import require_sound
from seqrec_jobs.storage.days import day_number, time_of
from seqrec_jobs.storage.facts import Figures
from seqrec_jobs.storage.leases import working
from seqrec_jobs.storage.tables import Store
from seqrec_jobs.transforms.cases import Drawn, drawn_cases
from seqrec_jobs.transforms.input_tables import read_input
from seqrec_model.data.counts import DAY_MS
from seqrec_model.errors import SeqrecError
from seqrec_model.evaluation.metrics import differences
from seqrec_model.evaluation.scoring import Scores, scores_of

SIDES = ("model", "against")
SHOWN = {"hit_rate_20": "HR@20", "mrr_20": "MRR@20"}


@dataclass(frozen=True)
class Scored:
    plays: str
    """Which they are."""
    cases: int
    sides: dict[str, Figures]
    """With each one's `version`, and in `trained_on` the cases from before its date."""
    difference: Figures
    """The model's figures less the other's."""
    warnings: list[str]
    run_id: str = ""

    def lines(self) -> list[str]:
        rows = {f"Version {side['version']}": side for side in self.sides.values()}
        rows |= {"Difference": self.difference} if self.difference else {}
        lines = [f"On {self.cases:,} plays of {self.plays}, with 95% intervals."]
        for label, row in rows.items():
            shown = (
                f"{title} {row[n]:.3f} ({row[f'{n}_low']:.3f} to {row[f'{n}_high']:.3f})"
                for n, title in SHOWN.items()
            )
            lines.append(f"{label}: {', '.join(shown)}")
        if self.difference:
            low, high = self.difference["hit_rate_20_low"], self.difference["hit_rate_20_high"]
            better = self.sides[SIDES[high < 0]]["version"]
            clear = f"Version {better} has the higher hit rate."
            lines.append("The hit rates do not clearly differ." if low <= 0 <= high else clear)
        return lines + self.warnings


def score(config: Config, names: list[str], since: date | None) -> Scored:
    registry = Registry(config, create=False)
    versions = dict(zip(SIDES, map(registry.get, names), strict=False))
    drawn = _drawn(config, since)
    scores = {s: scores_of(open_model(config, v.number), drawn.cases) for s, v in versions.items()}
    ours = scores["model"]
    if not (cases := int(ours.positive.sum())):
        raise SeqrecError("Every play that could be scored is a skip, so there is no hit rate.")
    sides = {side: _figures(versions[side], scores[side], drawn) for side in versions}
    warnings = [
        f"Warning: {side['trained_on']:,} of these plays are from before {version.as_of}, so "
        f"version {version.number} has learnt any that were in its logs, which flatters it. Leave "
        f"them out with --since {max(v.as_of for v in versions.values())}."
        for side, version in zip(sides.values(), versions.values(), strict=True)
        if side["trained_on"]
    ]
    ranks = [each.ranks["served"] for each in scores.values()]
    gains = differences(ranks[0], ranks[1], ours.positive, ours.sessions) if ranks[1:] else {}
    first, last = (time_of(int(at)).date() for at in (drawn.starts.min(), drawn.starts.max()))
    scored = Scored(f"sessions from {first} to {last}", cases, sides, gains, warnings)
    return replace(scored, run_id=_logged(Registry(config), scored))


def _drawn(config: Config, since: date | None) -> Drawn:
    """Read the log into tables that are thrown away, so that the home gains no listener's plays."""
    settings, first = config.settings, day_number(since) if since else 0
    with working(config, "score"), Store.of(config).scratch() as scratch:
        storage = replace(settings.storage, root=scratch)
        found = read_input(
            apart := replace(config, settings=replace(settings, storage=storage)), None
        )
        require_sound(apart, found, None)
        tables = list(found.tables.values())
        drawn = drawn_cases(tables, range(first, 10**6), settings, settings.evaluate.cases)
    if drawn is None:
        when = f" from {since} on" if since else ""
        raise SeqrecError(f"The input has no session of two plays or more{when}, to score on.")
    return drawn


def _figures(version: Version, scores: Scores, drawn: Drawn) -> Figures:
    earlier = drawn.starts[scores.sessions[scores.positive]] < day_number(version.as_of) * DAY_MS
    return {"version": version.number, "trained_on": int(earlier.sum())} | scores.figures("served")


def _logged(registry: Registry, scored: Scored) -> str:
    versions = {side: str(figures["version"]) for side, figures in scored.sides.items()}
    groups = scored.sides | {"difference": scored.difference}
    figures = {f"score.{g}.{n}": value for g, found in groups.items() for n, value in found.items()}
    name = "score " + " against ".join(f"v{number}" for number in versions.values())
    given, figures["score.cases"] = versions | {"plays": scored.plays}, scored.cases
    return log_scoring(registry, name, given, figures, scored.lines())
