"""Put the night's version through the gate, and record the outcome."""

from seqrec_jobs.gate.checks import Objection, first_objection, grounds
from seqrec_jobs.gate.contest import Contest
from seqrec_jobs.registry.champion import reconcile, record_outcome, set_champion
from seqrec_jobs.registry.client import CHAMPION, Registry
from seqrec_jobs.registry.tracking import log_metrics
from seqrec_jobs.storage.records import PromoteRecord, RegisterRecord
from seqrec_jobs.storage.runs import Run


def promote(run: Run) -> PromoteRecord:
    registry = Registry(run.config)
    with registry.lock("promote"):
        while True:
            reconcile(registry)
            live, version = _live(registry), registry.get(run.record(RegisterRecord).version)
            contest = Contest(run, registry, version, registry.incumbent())
            if live == version.number:
                return PromoteRecord(promoted=True, reason="it is the champion already")
            objection = first_objection(contest)
            with registry.lock("aliases"):
                if _live(registry) == live:  # else someone has moved it in MLflow meanwhile
                    return _decide(contest, objection)


def _live(registry: Registry) -> int | None:
    return registry.aliases().get(CHAMPION)


def _decide(contest: Contest, objection: Objection | None) -> PromoteRecord:
    registry, version = contest.registry, contest.version
    reason = objection.reason if objection else grounds(contest)
    outcome = f"{'not promoted' if objection else 'promoted'}: {reason}"
    if not (objection and "served" in version.tags):  # a former champion keeps its history
        record_outcome(registry, version, outcome)
    seconds = {f"seconds.{stage}": time for stage, time in contest.run.stage_seconds().items()}
    log_metrics(registry, version.run_id, seconds | contest.figures())
    if objection is None:
        if contest.champion and contest.champion_is_damaged:
            registry.tag(contest.champion, served="damaged")
        set_champion(registry, version)
        return PromoteRecord(promoted=True, reason=reason)
    stays = f"Version {contest.champion.number} stays. " if contest.champion else ""
    alarm = (
        f"Version {version.number} is registered but {outcome}. {stays}If all is as it should be, "
        f"accept it: seqrec promote {version.number}"
    )
    return PromoteRecord(
        promoted=False,
        reason=reason,
        alarm=alarm * objection.alarming,
        transient=objection.transient,
    )
