"""What `seqrec run` reports."""

from seqrec_jobs.cli.command import Result, table
from seqrec_jobs.runs import Record, Run


def summarise(run: Run) -> Result:
    source, dataset, trained, scored, promotion = (
        run.record(stage) for stage in ("ingest", "dataset", "train", "evaluate", "promote")
    )
    data = {
        "as_of": str(run.as_of),
        "run_id": scored["run_id"],
        "model_version": run.record("register")["version"],
        "promoted": promotion["promoted"],
        "promotion": promotion["reason"],
        "input": {k: v for k, v in source.items() if k not in ("keys", "newest", "stage_seconds")}
        | {name: run.record("sessionize")[name] for name in ("duplicates", "days_done")},
        "funnel": dataset["funnel"],
        "train": {k: v for k, v in trained.items() if k not in ("key", "stage_seconds")}
        | {"parent_version": dataset["parent"], "why": dataset["reason"]},
        **{name: scored[name] for name in ("metrics", "systems", "blend", "scored")},
        "stage_seconds": run.stage_seconds(),
    }
    if run.settings.publish.path:
        data["published"] = run.record("publish")["folder"]
    return Result(data, _text(data, run.settings.mlflow.model_name))


def _text(data: Record, model_name: str) -> str:
    funnel, trained = data["funnel"], data["train"]
    start = (
        f"Warm start from version {trained['parent_version']}"
        if trained["parent_version"]
        else "Full build"
    )
    machines = f" {funnel['automated']:,} automated," if funnel["automated"] else ""
    seconds = ", ".join(f"{stage} {time:.0f}" for stage, time in data["stage_seconds"].items())
    outcome = "is the champion" if data["promoted"] else "is registered but not promoted"
    lines = [
        *_input(data["input"], funnel["outside_window"]),
        f"{funnel['plays']:,} plays in {funnel['sessions']:,} sessions: "
        f"{funnel['too_short']:,} too short, {funnel['too_long']:,} too long, "
        f"{funnel['all_skipped']:,} all skipped,{machines} {funnel['kept']:,} kept.",
        f"{start} ({trained['why']}): {trained['tracks']:,} tracks, "
        f"{trained['events']:,} events in {trained['seconds']:.0f} s "
        f"on {trained['processes']} x {trained['device']}, {trained['precision']}.",
        f"Blend: {data['blend']}.",
        "",
        _accuracy(data),
        "",
        f"Seconds: {seconds}.",
        f"{model_name} version {data['model_version']}, for {data['as_of']}, "
        f"{outcome}: {data['promotion']}.",
    ]
    return "\n".join(lines + ([f"Published to {data['published']}"] if "published" in data else []))


def _input(source: Record, outside: int) -> list[str]:
    counts = {"duplicates": source["duplicates"], "outside the window": outside}
    for kind in ("ignored", "rejected"):
        counts |= {f"{kind} ({reason})": count for reason, count in source[kind].items()}
    lines = [
        ", ".join(
            [f"{source['rows']:,} rows", *(f"{n:,} {what}" for what, n in counts.items() if n)]
        )
        + "."
    ]
    lines += [f"Rejected rows are in {folder}" for folder in source["rejected_rows"][:3]]
    if not source["has_feedback"]:
        lines.append("The input has no feedback column, so every play counts as listened.")
    if source["unused_columns"]:
        lines.append(f"Columns that went unused: {', '.join(source['unused_columns'])}.")
    return lines


def _accuracy(data: Record) -> str:
    if "hit_rate_20" not in data["metrics"]:
        return "No new plays to score on."
    names = {
        "HR@20": "hit_rate_20",
        "MRR@20": "mrr_20",
        "NDCG@20": "ndcg_20",
        "coverage": "coverage_20",
    }
    ranked = sorted(data["systems"].items(), key=lambda system: -system[1]["hit_rate_20"])
    rows = [
        [name.replace("_", " "), *(f"{figures[m]:.3f}" for m in names.values())]
        for name, figures in ranked
    ]
    return f"Scored: {data['scored']} ({data['metrics']['cases']:,} plays).\n" + table(
        [["", *names], *rows]
    )
