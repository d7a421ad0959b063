"""What `seqrec run` reports."""

from seqrec_jobs.cli.command import Result, table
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
from seqrec_jobs.storage.story import story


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
        "metrics": {"hit_rate_20": None, "mrr_20": None} | scored.metrics,
        "stage_seconds": run.stage_seconds(),
    }
    if published:
        data["published"] = published.folder
    return Result(data, _text(run))


def _text(run: Run) -> str:
    source = run.record(IngestRecord)
    seconds = ", ".join(f"{stage} {time:.0f}" for stage, time in run.stage_seconds().items())
    lines = [
        *_accuracy(run.record(EvaluateRecord)),
        f"Seconds: {seconds}.",
        *(f"Rejected rows are in {folder}" for folder in source.rejected_rows[:3]),
        *(f"Still to be mended: {file}: {fault}" for file, fault in source.excused.items()),
    ]
    return "\n".join([*lines, *story(run)])


def _accuracy(scored: EvaluateRecord) -> list[str]:
    if "hit_rate_20" not in scored.metrics:
        return []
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
    return [table([["", *names], *rows]), ""]
