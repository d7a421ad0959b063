"""Airflow's own record of a run, as a task receives it."""

from datetime import datetime

from airflow.sdk.api.datamodels._generated import DagRun


def run_of(run_type="scheduled", moment="2024-12-11T02:00:00+00:00", **fields):
    when = datetime.fromisoformat(moment)
    blank = ["data_interval_start", "data_interval_end", "start_date", "end_date", "partition_key"]
    return DagRun(
        **{"logical_date": when, **dict.fromkeys(blank), **fields},
        dag_id="seqrec_nightly",
        run_id=f"{run_type}__{moment}",
        run_after=when,
        run_type=run_type,
        state="running",
        consumed_asset_events=[],
    )
