"""The list of tables that a run was made from. seqrec 0.1.0 put the input files' paths in it."""

import json
from pathlib import Path

from mlflow.entities import ViewType
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from seqrec_jobs.registry.client import Registry
from seqrec_jobs.storage.tables import Store

LINEAGE = "lineage.json"


def remove_paths(registry: Registry) -> None:
    """Take the paths, which may name listeners, out of every run's lineage."""
    client, token = registry.client, None
    while True:
        page = client.search_runs([registry.experiment_id], "", ViewType.ALL, page_token=token)
        for run in page:
            repository = get_artifact_repository(run.info.artifact_uri, registry.uri)
            if LINEAGE not in (file.path for file in repository.list_artifacts()):
                continue
            with Store.of(registry.config).scratch() as scratch:
                path = Path(repository.download_artifacts(LINEAGE, scratch))
                lineage = json.loads(path.read_text() or "{}")
                if isinstance(lineage.get("files"), dict):
                    path.write_text(json.dumps(lineage | {"files": list(lineage["files"])}))
                    repository.log_artifact(str(path))
        if not (token := page.token):
            return
