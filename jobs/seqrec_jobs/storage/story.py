"""What a run has read, kept, trained and decided so far, in sentences.

The command line, Airflow and MLflow all show these. They name no input file, as a path may name a
listener.
"""

from seqrec_jobs.storage.records import (
    DatasetRecord,
    EvaluateRecord,
    IngestRecord,
    PromoteRecord,
    PublishRecord,
    RegisterRecord,
    SessionizeRecord,
    TrainRecord,
)
from seqrec_jobs.storage.runs import Run


def story(run: Run) -> list[str]:
    lines = []
    if source := run.find(IngestRecord):
        lines += _read(source, run.find(SessionizeRecord))
    if dataset := run.find(DatasetRecord):
        lines += [*dataset.check.left_out_notes(), _kept(dataset)]
    if dataset and (trained := run.find(TrainRecord)):
        start = f"Warm start from version {dataset.parent}" if dataset.parent else "Full build"
        lines.append(
            f"{start} ({dataset.reason}): {trained.tracks:,} tracks, "
            f"{trained.events:,} events in {trained.seconds:.0f} s "
            f"on {trained.processes} x {trained.device}, {trained.precision}."
        )
    if scored := run.find(EvaluateRecord):
        lines += [f"Blend: {scored.blend}.", _accuracy(scored)]
    if (registered := run.find(RegisterRecord)) and (verdict := run.find(PromoteRecord)):
        outcome = "is the champion" if verdict.promoted else "is registered but not promoted"
        lines.append(
            f"{run.settings.mlflow.model_name} version {registered.version}, "
            f"for {run.as_of}, {outcome}: {verdict.reason}."
        )
    if published := run.find(PublishRecord):
        lines.append(f"Published to {published.folder}")
    return lines


def mlflow_page(run: Run) -> str:
    scored, address = run.find(EvaluateRecord), run.config.mlflow_ui
    if not (scored and address):
        return ""
    page = f"experiments/{scored.experiment_id}/runs/{scored.run_id}"
    return f"{address}/#/{page}?workflowType=machine_learning"


def promoted_version(run: Run) -> int | None:
    verdict = run.find(PromoteRecord)
    return run.record(RegisterRecord).version if verdict and verdict.promoted else None


def _read(source: IngestRecord, days: SessionizeRecord | None) -> list[str]:
    counts = (
        {"duplicates": days.duplicates, "outside the window": days.outside_window} if days else {}
    )
    for fate, reasons in (("ignored", source.ignored), ("rejected", source.rejected)):
        counts |= {f"{fate} ({reason})": count for reason, count in reasons.items()}
    parts = [f"{source.rows:,} rows", *(f"{n:,} {what}" for what, n in counts.items() if n)]
    fresh = (
        f" Days that are new or have changed: {days.days_done} of {len(days.days)}." if days else ""
    )
    lines = [f"Read {', '.join(parts)}.{fresh}"]
    if not source.has_feedback:
        lines.append("The input has no feedback column, so every play counts as listened.")
    if source.unused_columns:
        lines.append(f"Columns that went unused: {', '.join(source.unused_columns)}.")
    return lines


def _kept(dataset: DatasetRecord) -> str:
    funnel = dataset.funnel
    machines = f" {funnel.automated:,} automated," if funnel.automated else ""
    return (
        f"{funnel.plays:,} plays in {funnel.sessions:,} sessions: "
        f"{funnel.too_short:,} too short, {funnel.too_long:,} too long, "
        f"{funnel.all_skipped:,} all skipped,{machines} {funnel.kept:,} kept."
    )


def _accuracy(scored: EvaluateRecord) -> str:
    if "hit_rate_20" not in (figures := scored.metrics):
        return "No new plays to score on."
    return (
        f"HR@20 {figures['hit_rate_20']:.3f} ({figures['hit_rate_20_low']:.3f} to "
        f"{figures['hit_rate_20_high']:.3f}) and MRR@20 {figures['mrr_20']:.3f}, on "
        f"{figures['cases']:,} plays of {scored.scored}."
    )
