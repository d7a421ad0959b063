"""Make a version the champion, or roll back, and bring the published batch along."""

from dataclasses import replace

from seqrec_jobs.config.loading import Config
from seqrec_jobs.registry.champion import reconcile, set_champion_by_hand
from seqrec_jobs.registry.client import PREVIOUS, Registry, Version
from seqrec_jobs.registry.models import open_model, tried
from seqrec_jobs.stages.pipeline import run_alone
from seqrec_jobs.storage import files
from seqrec_jobs.storage.batches import current
from seqrec_jobs.storage.leases import working
from seqrec_jobs.storage.runs import Run
from seqrec_model.errors import SeqrecError


def promote_by_hand(registry: Registry, name: str) -> None:
    config = registry.config
    with working(config, "promote"):
        reconcile(registry)
        if name == PREVIOUS and not registry.find(PREVIOUS):
            raise SeqrecError(
                "No earlier champion is left to go back to, so nothing has changed. "
                "`seqrec status` lists the versions, and `seqrec promote VERSION` takes any."
            )
        version = registry.get(name)
        tried(open_model(config, version.number))
        set_champion_by_hand(registry, version)
    wanted = config.settings.publish.path and files.absolute(config.settings.publish.path)
    for place in registry.batch_places():
        batch = current(place)
        if batch.version != version.number if batch else place == wanted:
            _publish(config, version, place)


def _publish(config: Config, version: Version, place: str) -> None:
    """Write the batch of a version that never had one, or whose batch was pruned."""
    settings = replace(config.settings, publish=replace(config.settings.publish, path=place))
    try:
        run_alone(Run(replace(config, settings=settings), version.as_of), "publish")
    except (SeqrecError, OSError) as error:
        raise SeqrecError(
            f"Version {version.number} is the champion, but its batch is not in {place}: {error}"
        ) from None
