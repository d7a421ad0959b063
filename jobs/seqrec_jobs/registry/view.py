"""The table of runs that `seqrec up` links to, as MLflow's default one shows no metric."""

import json

from seqrec_jobs.registry.client import Registry

KEY = "nightly"
CHARTS = r"^(next_day\.(hit_rate|mrr)_20$|epoch)"
COLUMNS = (
    "attributes.`Models`",
    "attributes.`Duration`",
    "metrics.`next_day.hit_rate_20`",
    "metrics.`hit_rate_20`",
    "tags.`scored`",
    "tags.`promotion`",
)


def runs_view(registry: Registry) -> str:
    """Save the view on the experiment, and return what follows the server's address to open it."""
    view = {"selectedColumns": COLUMNS, "chartsSearchFilter": CHARTS}
    tags = {
        "mlflow.experimentKind": "custom_model_development",
        f"mlflow.sharedViewState.{KEY}": json.dumps(view),
    }
    for key, value in tags.items():
        registry.client.set_experiment_tag(registry.experiment_id, key, value)
    query = f"workflowType=machine_learning&viewStateShareKey={KEY}"
    return f"/#/experiments/{registry.experiment_id}/runs?{query}"
