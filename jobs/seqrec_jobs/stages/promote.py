"""Decide whether the night's version becomes the champion, and record why."""

import math
from typing import NamedTuple

from seqrec_jobs.config.loading import Config, dotted_keys
from seqrec_jobs.config.recipe import recipe
from seqrec_jobs.registry.champion import hold, set_champion
from seqrec_jobs.registry.client import CHAMPION, Registry, Version
from seqrec_jobs.registry.models import open_model
from seqrec_jobs.registry.tracking import log_metrics
from seqrec_jobs.stages.data_check import data_problems
from seqrec_jobs.storage.datasets import Dataset
from seqrec_jobs.storage.days import day_number
from seqrec_jobs.storage.facts import (
    DatasetFacts,
    Sample,
)
from seqrec_jobs.storage.records import (
    PromoteRecord,
    RegisterRecord,
)
from seqrec_jobs.storage.runs import Run
from seqrec_model.data.counts import DAY_MS
from seqrec_model.errors import SeqrecError
from seqrec_model.evaluation.cases import Holdout
from seqrec_model.evaluation.metrics import standard_error
from seqrec_model.evaluation.scoring import Scores, score, systems_of
from seqrec_model.recommender import Recommender
from seqrec_model.runtime.arrays import Array
from seqrec_model.runtime.workers import WorkerError

CLEARLY = 2.58
"""Standard errors by which a challenger must trail; chance alone does that one night in 200."""
COMPARED_CASES = 5000


class Verdict(NamedTuple):
    promoted: bool
    reason: str
    alarming: bool = False
    """Fails the stage, so that someone is told."""


def promote(run: Run) -> PromoteRecord:
    registry = Registry(run.config)
    with registry.lock("promote"):
        version, champion = (
            registry.get(run.record(RegisterRecord).version),
            registry.find(CHAMPION),
        )
        if champion and champion.number == version.number:
            return PromoteRecord(promoted=True, reason="it is the champion already")
        verdict = _judge(run, registry, version, champion)
        outcome = f"{'promoted' if verdict.promoted else 'not promoted'}: {verdict.reason}"
        registry.tag(version, promotion=outcome)
        registry.client.set_tag(version.run_id, "promotion", outcome)
        log_metrics(
            registry, version.run_id, {f"seconds.{s}": t for s, t in run.stage_seconds().items()}
        )
        if verdict.promoted:
            set_champion(registry, version)
    if verdict.alarming:
        raise SeqrecError(f"Version {version.number} is registered but {outcome}.")
    return PromoteRecord(promoted=verdict.promoted, reason=verdict.reason)


def _judge(run: Run, registry: Registry, version: Version, champion: Version | None) -> Verdict:
    try:
        challenger = reloaded(run.config, version)
    except Exception as error:  # whatever is wrong with it, it must not go live
        return Verdict(False, f"it does not reload and answer ({error})", alarming=True)
    if run.options.scheduled and (problems := data_problems(run, champion)):
        return Verdict(False, f"the data check failed: {'; '.join(problems)}", alarming=True)
    if champion is None:
        return Verdict(True, "it is the first model, and it reloads and answers")
    if held := hold(registry):
        return Verdict(False, f"the champion is held ({held}); see `seqrec promote --release`")
    if champion.as_of > version.as_of:
        return Verdict(False, f"the champion is for a later date, {champion.as_of}")
    if not run.options.promote and (departures := _departures(run, champion)):
        return Verdict(False, f"{', '.join(departures)} departs from the champion; add --promote")
    return _compare(run, registry, version, challenger, champion)


def reloaded(config: Config, version: Version) -> Recommender:
    recommender = open_model(config, version.number)
    model = recommender.model
    popular = model.network_tracks[model.network.popularity.argmax()]
    wanted = min(10, len(model.counts.popular))
    answer = recommender.recommend(
        [model.catalogue.labels["track_id"][int(popular)].as_py()], wanted
    )
    scores = {track["track_id"]: track["score"] for track in answer["tracks"]}
    if not (
        answer["personalized"]
        and len(scores) == wanted
        and all(map(math.isfinite, scores.values()))
    ):
        raise SeqrecError(f"its answer is {answer}")
    return recommender


def _departures(run: Run, champion: Version) -> list[str]:
    ours, overridden = recipe(run.settings), dotted_keys(run.config.overrides)
    return [key for key in ours if key in overridden and champion.recipe.get(key) != ours[key]]


def _compare(
    run: Run, registry: Registry, version: Version, challenger: Recommender, champion: Version
) -> Verdict:
    dataset = Dataset.of(run)
    sample = dataset.cases("sample").split(COMPARED_CASES)[0]
    if not (len(sample) and _unseen_by(champion, dataset)):
        return Verdict(True, "it reloads and answers; no plays are new to both it and the champion")
    try:
        incumbent = open_model(run.config, champion.number)
        theirs = _scores(incumbent, sample)
    except WorkerError:
        raise
    except (SeqrecError, OSError) as error:
        return Verdict(True, f"it reloads and answers, and the champion does not ({error})")
    ours = _scores(challenger, sample)
    if not ours.positive.any():
        return Verdict(True, "it reloads and answers; the sample has no positive play")
    findings, worse = [], False
    for way in ("network", "served"):
        new, old = _hits(ours, way), _hits(theirs, way)
        noise = standard_error(new - old, ours.sessions[ours.positive])
        worse |= bool((new - old).mean() < -CLEARLY * noise)
        findings.append(f"{way} {new.mean():.3f} against {old.mean():.3f}")
        log_metrics(
            registry,
            version.run_id,
            {f"promotion.{way}.challenger": new.mean(), f"promotion.{way}.champion": old.mean()},
        )
    return Verdict(
        not worse,
        f"it is {'clearly' if worse else 'not clearly'} worse than version {champion.number} on "
        f"{ours.positive.sum():,} plays new to both (hit rate: {', '.join(findings)})",
    )


def _unseen_by(champion: Version, dataset: Dataset) -> bool:
    """Is the sample newer than the champion or, in a rerun of its date, kept from it too?"""
    ours = dataset.table.facts.split.sample
    if ours.since_ms >= day_number(champion.as_of) * DAY_MS:
        return True
    trained = dataset.run.store.find(DatasetFacts, champion.dataset)
    theirs = trained.facts.split.sample if trained else Sample()
    return theirs.since_ms <= ours.since_ms and theirs.share >= ours.share


def _scores(recommender: Recommender, sample: Holdout) -> Scores:
    model = recommender.model
    cases = sample.cases(model, recommender.profiles)
    return score(model, systems_of(model), cases, likelihood=False)


def _hits(scores: Scores, way: str) -> Array:
    system = "blend" if way == "served" and "blend" in scores.ranks else "network"
    return (scores.ranks[system][scores.positive] > 0).astype(float)
