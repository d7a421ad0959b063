"""Decide whether the night's version becomes the champion, and record why."""

import math
from typing import NamedTuple

from seqrec_jobs.config import Config
from seqrec_jobs.etl.roles import Sample
from seqrec_jobs.runs import DAY_MS, Record, Run, day_number, recipe
from seqrec_jobs.training.champion import crown, hold
from seqrec_jobs.training.data_check import data_problems
from seqrec_jobs.training.datasets import Dataset
from seqrec_jobs.training.models import open_model
from seqrec_jobs.training.registry import CHAMPION, Version
from seqrec_jobs.training.tracking import log_metrics
from seqrec_model.arrays import Array
from seqrec_model.errors import SeqrecError
from seqrec_model.evaluation.cases import Holdout
from seqrec_model.evaluation.metrics import standard_error
from seqrec_model.evaluation.scoring import Scores, score, systems_of
from seqrec_model.evaluation.workers import WorkerError
from seqrec_model.recommender import Recommender

CLEARLY = 2.58
"""Standard errors by which a challenger must trail; chance alone does that one night in 200."""
COMPARED_CASES = 5000


class Verdict(NamedTuple):
    promoted: bool
    reason: str
    alarming: bool = False
    """Fails the stage, so that someone is told."""


def promote(run: Run) -> Record:
    registry = run.registry
    with registry.lock("promote"):
        version, champion = registry.get(run.record("register")["version"]), registry.find(CHAMPION)
        if champion and champion.number == version.number:
            return {"promoted": True, "reason": "it is the champion already"}
        verdict = _judge(run, version, champion)
        outcome = f"{'promoted' if verdict.promoted else 'not promoted'}: {verdict.reason}"
        registry.tag(version, promotion=outcome)
        registry.client.set_tag(version.run_id, "promotion", outcome)
        log_metrics(
            run, version.run_id, {f"seconds.{s}": t for s, t in run.stage_seconds().items()}
        )
        if verdict.promoted:
            crown(registry, version)
    if verdict.alarming:
        raise SeqrecError(f"Version {version.number} is registered but {outcome}.")
    return {"promoted": verdict.promoted, "reason": verdict.reason}


def _judge(run: Run, version: Version, champion: Version | None) -> Verdict:
    try:
        challenger = reloaded(run.config, version)
    except Exception as error:  # whatever is wrong with it, it must not go live
        return Verdict(False, f"it does not reload and answer ({error})", alarming=True)
    if run.options.scheduled and (problems := data_problems(run, champion)):
        return Verdict(False, f"the data check failed: {'; '.join(problems)}", alarming=True)
    if champion is None:
        return Verdict(True, "it is the first model, and it reloads and answers")
    if held := hold(run.registry):
        return Verdict(False, f"the champion is held ({held}); see `seqrec promote --release`")
    if champion.as_of > version.as_of:
        return Verdict(False, f"the champion is for a later date, {champion.as_of}")
    if not run.options.promote and (departures := _departures(run, champion)):
        return Verdict(False, f"{', '.join(departures)} departs from the champion; add --promote")
    return _compare(run, version, challenger, champion)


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
    ours, overridden = recipe(run.settings), run.config.overridden
    return [key for key in ours if key in overridden and champion.recipe.get(key) != ours[key]]


def _compare(run: Run, version: Version, challenger: Recommender, champion: Version) -> Verdict:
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
            run,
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
    ours = Sample(**dataset.table.facts["split"]["sample"])
    if ours.since_ms >= day_number(champion.as_of) * DAY_MS:
        return True
    trained = dataset.run.store.find("dataset", champion.dataset)
    theirs = Sample(**trained.facts["split"]["sample"]) if trained else Sample()
    return theirs.since_ms <= ours.since_ms and theirs.share >= ours.share


def _scores(recommender: Recommender, sample: Holdout) -> Scores:
    model = recommender.model
    cases = sample.cases(model, recommender.profiles)
    return score(model, systems_of(model), cases, likelihood=False)


def _hits(scores: Scores, way: str) -> Array:
    system = "blend" if way == "served" and "blend" in scores.ranks else "network"
    return (scores.ranks[system][scores.positive] > 0).astype(float)
