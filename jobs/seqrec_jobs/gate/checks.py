"""The gate: a list of checks, of which the first that objects decides.

It fails closed. A check that cannot be made is an objection too.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from seqrec_jobs.config.passwords import redact
from seqrec_jobs.gate.changes import is_later
from seqrec_jobs.gate.comparison import Comparison
from seqrec_jobs.gate.contest import Contest
from seqrec_jobs.registry.champion import hold
from seqrec_jobs.registry.failures import explained
from seqrec_model.errors import SeqrecError, TransientError
from seqrec_model.evaluation.obedience import disobedience
from seqrec_model.inference.bundle import Bundle

COLLAPSE = 0.6
"""The share of the champion's hit rate below which a challenger has collapsed. It is the limit
where a smaller gap proves little: for the network alone, and on plays that both have learnt."""


class Objection(NamedTuple):
    reason: str
    """With its remedy."""
    alarming: bool = True
    """Fails the run, so that someone is told. Otherwise the champion simply stays."""
    transient: bool = False


def it_answers(contest: Contest) -> Objection | None:
    try:
        _ = contest.challenger
    except Exception as error:  # whatever is wrong with it, it must not go live
        return Objection(f"it does not reload and answer ({redact(str(error))})")
    return None


def it_obeys_feedback(contest: Contest) -> Objection | None:
    finding = disobedience(contest.challenger)
    return Objection(f"it does not obey feedback: {finding}") if finding else None


def its_data_is_sound(contest: Contest) -> Objection | None:
    findings = contest.data.faults + ([] if contest.meant_to_differ else contest.data.differences)
    return Objection(f"the data check failed: {'. Also, '.join(findings)}") if findings else None


def no_person_has_ruled_it_out(contest: Contest) -> Objection | None:
    if held := hold(contest.registry):
        state = "damaged, and held" if contest.champion_is_damaged else "held"
        reason = f"the champion is {state} ({held}); see `seqrec promote --release`"
        return Objection(reason, alarming=contest.champion_is_damaged)
    parent = contest.registry.find(contest.version.parent) if contest.version.parent else None
    for version in filter(None, [contest.version, parent]):
        if version.rolled_back:
            return Objection(f"version {version.number} was rolled back", alarming=False)
    return None


def it_is_not_older(contest: Contest) -> Objection | None:
    if contest.champion and is_later(contest.run, contest.champion):
        reason = f"the champion is for a later date, {contest.champion.as_of}"
        return Objection(reason, alarming=False)
    return None


def it_is_no_experiment(contest: Contest) -> Objection | None:
    if contest.run.options.promote or not contest.departures:
        return None
    reason = f"{', '.join(contest.departures)} departs from the champion; add --promote"
    if contest.champion and contest.champion.chosen:
        reason += ", or end the choice of it by hand with `seqrec promote --release`"
    return Objection(reason, alarming=False)


def it_has_learnt_something(contest: Contest) -> Objection | None:
    due = contest.champion_is_damaged or contest.listeners_were_forgotten
    if contest.data.nothing_new and not (
        due or contest.changed_settings or contest.meant_to_differ
    ):
        return Objection("no play has come since the champion", alarming=False)
    return None


def it_keeps_the_catalogue(contest: Contest) -> Objection | None:
    if contest.rival is None or contest.meant_to_differ or contest.listeners_were_forgotten:
        return None
    settings = contest.run.settings
    finding = catalogue_shrinkage(
        contest.challenger.model,
        contest.rival_model.model,
        settings.promote.max_shrink,
        labelled=bool(settings.input.tracks),
    )
    return Objection(f"the catalogue has shrunk: {finding}") if finding else None


def there_is_evidence(contest: Contest) -> Objection | None:
    cases = _cases(contest.on_new_plays) + _cases(contest.on_good_plays)
    least = contest.run.settings.promote.min_cases
    if contest.rival is None or cases >= least:
        return None
    return Objection(
        f"there is too little evidence: {cases} plays to compare it with version "
        f"{contest.rival.number} on, and promote.min_cases is {least}. Give it more logs"
    )


def it_is_no_worse(contest: Contest) -> Objection | None:
    served = 1 - contest.run.settings.promote.max_drop
    limits = [(contest.on_new_plays, {"served": served}), (contest.on_good_plays, {})]
    if any(
        comparison.clearly_below(shares.get(way, COLLAPSE))
        for comparisons, shares in limits
        for way, comparison in comparisons.items()
    ):
        reason = f"it is clearly worse than {_evidence(contest)}. Compare their runs in MLflow"
        return Objection(reason, alarming=not contest.run.options.promote)
    return None


CHECKS: list[Callable[[Contest], Objection | None]] = [
    it_answers,
    its_data_is_sound,
    no_person_has_ruled_it_out,
    it_is_not_older,
    it_is_no_experiment,
    it_has_learnt_something,
    it_keeps_the_catalogue,
    it_obeys_feedback,
    there_is_evidence,
    it_is_no_worse,
]


def first_objection(contest: Contest) -> Objection | None:
    for check in CHECKS:
        try:
            with explained(contest.run.config):
                objection = check(contest)
        except (SeqrecError, OSError) as error:
            cause = redact(str(error)).rstrip(".")
            reason = f"it could not be checked ({cause}). Put that right and run again"
            return Objection(reason, transient=isinstance(error, TransientError | OSError))
        if objection:
            return objection
    return None


def grounds(contest: Contest) -> str:
    """Say why a challenger that has passed the checks is promoted."""
    if contest.champion is None:
        return "it is the first model, and it reloads and answers"
    damage = "the champion is damaged, and " if contest.champion_is_damaged else ""
    if contest.rival is None:
        return f"{damage}it reloads and answers"
    return f"{damage}it is not clearly worse than {_evidence(contest)}"


def catalogue_shrinkage(ours: Bundle, theirs: Bundle, most: float, *, labelled: bool) -> str | None:
    """Compare the played tracks. Which ones are played varies, so the limit for that is half."""
    played, played_before = ours.counts.popular, theirs.counts.popular
    if 2 * len(played) < len(played_before):
        return (
            f"it knows {len(played):,} played tracks, and the champion {len(played_before):,}. "
            "Check that all of the input is there"
        )
    keys = ours.catalogue.keys[played], theirs.catalogue.keys[played_before]
    _, now, before = np.intersect1d(*keys, assume_unique=True, return_indices=True)
    marks = {"are on offer": (ours.catalogue.available, theirs.catalogue.available)}
    if labelled:
        marks["have an artist"] = ours.catalogue.artists >= 0, theirs.catalogue.artists >= 0
    for what, (marked, marked_before) in marks.items():
        count, was = marked[played[now]].sum(), marked_before[played_before[before]].sum()
        if count < (1 - most) * was:
            return (
                f"{count:,} of the champion's played tracks {what}, down from {was:,}. Check that "
                "the tracks file is whole"
            )
    return None


def _cases(comparisons: dict[str, Comparison]) -> int:
    return len(comparisons["served"].sessions) if comparisons else 0


def _evidence(contest: Contest) -> str:
    assert contest.rival is not None
    kinds = {"new to both": contest.on_new_plays, "known to be good": contest.on_good_plays}
    parts = [
        f"{_cases(found):,} plays {kind} (hit rate: "
        f"{', '.join(f'{way} {comparison}' for way, comparison in found.items())})"
        for kind, found in kinds.items()
        if found
    ]
    return f"version {contest.rival.number} on {' and '.join(parts)}"
