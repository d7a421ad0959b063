"""What `seqrec run` reports."""

from seqrec_jobs.cli.command import Result, table
from seqrec_jobs.gate.data_check import left_out_notes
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


def summarise(run: Run) -> Result:
    dataset, scored = run.record(DatasetRecord), run.record(EvaluateRecord)
    promotion, published = run.record(PromoteRecord), run.find(PublishRecord)
    data = {
        "as_of": str(run.as_of),
        "model_version": run.record(RegisterRecord).version,
        "promoted": promotion.promoted,
        "promotion": promotion.reason,
        "input": run.record(IngestRecord).model_dump(
            exclude={"cache_keys", "newest", "stage_seconds"}
        )
        | run.record(SessionizeRecord).model_dump(include={"duplicates", "days_done"}),
        "left_out": {str(day): fault for day, fault in dataset.check.left_out.items()},
        "funnel": dataset.funnel.to_json(),
        "train": run.record(TrainRecord).model_dump(exclude={"cache_key", "stage_seconds"})
        | {"parent_version": dataset.parent, "why": dataset.reason},
        **scored.model_dump(exclude={"cache_key", "stage_seconds"}),
        "stage_seconds": run.stage_seconds(),
    }
    if published:
        data["published"] = published.folder
    return Result(data, _text(run))


def _text(run: Run) -> str:
    dataset, trained = run.record(DatasetRecord), run.record(TrainRecord)
    scored, promotion = run.record(EvaluateRecord), run.record(PromoteRecord)
    funnel, published = dataset.funnel, run.find(PublishRecord)
    start = f"Warm start from version {dataset.parent}" if dataset.parent else "Full build"
    machines = f" {funnel.automated:,} automated," if funnel.automated else ""
    seconds = ", ".join(f"{stage} {time:.0f}" for stage, time in run.stage_seconds().items())
    outcome = "is the champion" if promotion.promoted else "is registered but not promoted"
    lines = [
        *_input(run.record(IngestRecord), run.record(SessionizeRecord)),
        *left_out_notes(dataset.check),
        f"{funnel.plays:,} plays in {funnel.sessions:,} sessions: "
        f"{funnel.too_short:,} too short, {funnel.too_long:,} too long, "
        f"{funnel.all_skipped:,} all skipped,{machines} {funnel.kept:,} kept.",
        f"{start} ({dataset.reason}): {trained.tracks:,} tracks, "
        f"{trained.events:,} events in {trained.seconds:.0f} s "
        f"on {trained.processes} x {trained.device}, {trained.precision}.",
        f"Blend: {scored.blend}.",
        "",
        _accuracy(scored),
        "",
        f"Seconds: {seconds}.",
        f"{run.settings.mlflow.model_name} version {run.record(RegisterRecord).version}, "
        f"for {run.as_of}, {outcome}: {promotion.reason}.",
    ]
    return "\n".join(lines + ([f"Published to {published.folder}"] if published else []))


def _input(source: IngestRecord, days: SessionizeRecord) -> list[str]:
    counts = {"duplicates": days.duplicates, "outside the window": days.outside_window}
    for fate, reasons in (("ignored", source.ignored), ("rejected", source.rejected)):
        counts |= {f"{fate} ({reason})": count for reason, count in reasons.items()}
    parts = [f"{source.rows:,} rows", *(f"{n:,} {what}" for what, n in counts.items() if n)]
    lines = [", ".join(parts) + "."]
    lines += [f"Rejected rows are in {folder}" for folder in source.rejected_rows[:3]]
    lines += [f"Still to be mended: {file}: {fault}" for file, fault in source.excused.items()]
    if not source.has_feedback:
        lines.append("The input has no feedback column, so every play counts as listened.")
    if source.unused_columns:
        lines.append(f"Columns that went unused: {', '.join(source.unused_columns)}.")
    return lines


def _accuracy(scored: EvaluateRecord) -> str:
    if "hit_rate_20" not in scored.metrics:
        return "No new plays to score on."
    names = {
        "HR@20": "hit_rate_20",
        "MRR@20": "mrr_20",
        "NDCG@20": "ndcg_20",
        "coverage": "coverage_20",
    }
    ranked = sorted(scored.systems.items(), key=lambda system: -system[1]["hit_rate_20"])
    rows = [
        [name.replace("_", " "), *(f"{figures[m]:.3f}" for m in names.values())]
        for name, figures in ranked
    ]
    title = f"Scored: {scored.scored} ({scored.metrics['cases']:,} plays)."
    return f"{title}\n{table([['', *names], *rows])}"
