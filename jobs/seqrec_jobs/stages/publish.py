"""Write every active listener's next tracks and playlist, from the champion, to Parquet."""

from datetime import timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from seqrec_jobs.config.schedule import PublishSettings
from seqrec_jobs.registry.champion import reconcile, show_champions_batch
from seqrec_jobs.registry.client import Registry
from seqrec_jobs.registry.integrity import checked, read_bundle
from seqrec_jobs.registry.models import open_model
from seqrec_jobs.spark.cluster import Cluster, executor_folder
from seqrec_jobs.stages.block import take_out
from seqrec_jobs.storage import files, schemas
from seqrec_jobs.storage.batches import SUCCESS, Batch, note
from seqrec_jobs.storage.blocked import blocklist_of
from seqrec_jobs.storage.columns import part_name
from seqrec_jobs.storage.profiles import PLAYS_PER_GROUP, Profiles, with_profiles
from seqrec_jobs.storage.records import (
    PublishRecord,
)
from seqrec_jobs.storage.runs import Run
from seqrec_jobs.storage.tables import publish_folder
from seqrec_model.data.counts import DAY_MS
from seqrec_model.data.feedback import Feedback
from seqrec_model.errors import SeqrecError
from seqrec_model.inference.bundle import Bundle
from seqrec_model.recommender import Recommender
from seqrec_model.runtime.threads import at_most_threads

SEED_PLAYS = 20
GROUPS_PER_TASK = 2**19 // PLAYS_PER_GROUP
FLAGS = {
    Feedback.LIKE: "liked",
    Feedback.DOWNLOAD: "downloaded",
    Feedback.SKIP: "skipped",
    Feedback.DELETE: "deleted",
}


def publish(run: Run) -> PublishRecord:
    settings = run.settings.publish
    if not settings.path:
        raise SeqrecError("Say where to write with --set publish.path=FOLDER.")
    registry = Registry(run.config)
    reconcile(registry)
    version = registry.champion_before(run.as_of + timedelta(days=1))
    if version is None:
        raise SeqrecError(f"There is no champion for {run.as_of} to publish from.")
    dataset = with_profiles(run.store, version.dataset)
    if dataset is None:
        raise SeqrecError(
            f"The listener profiles of version {version.number} are missing or damaged in "
            f"{run.store.root}. A run whose model is promoted makes new ones."
        )
    profiles, tasks = Profiles(dataset), []
    for address in map(profiles.address, range(profiles.parts)):
        groups = range(files.open_parquet(address).num_row_groups)
        tasks += [(address, groups[g : g + GROUPS_PER_TASK]) for g in groups[::GROUPS_PER_TASK]]
    batch = Batch(files.absolute(settings.path), f"{run.as_of}-v{version.number}")
    folder = batch.folder
    note(run.config, batch)
    # A profile's ages count back from the newest play that its model saw.
    oldest_minutes = (
        dataset.facts.newest_ms - (run.days.stop - settings.active_days) * DAY_MS
    ) / 60_000
    blocked = blocklist_of(run.store)()
    cluster, model = Cluster(run.settings), str(read_bundle(registry, version, checked))
    with run.store.staging() as staged:
        if not cluster.is_local:  # executors may reach neither MLflow nor the home
            files.copy_folder(model, staged)
            model = staged
        work = partial(_write, settings, model, version.number, blocked, folder, oldest_minutes)
        listeners = sum(cluster.map("Publish", work, list(enumerate(tasks))))
    if (now := blocklist_of(run.store)()) != blocked:  # some files were written before the change
        take_out(folder, list(now), open_model(run.config, version.number).model.catalogue)
    with registry.lock("aliases"):  # the champion may have changed meanwhile
        batch.mark(SUCCESS)
        show_champions_batch(registry, batch.place)
    return PublishRecord(folder=folder, listeners=listeners, version=version.number)


@at_most_threads(1)
def _write(
    settings: PublishSettings,
    model: str,
    version: int,
    blocked: tuple[str, ...],
    folder: str,
    oldest_minutes: float,
    task: tuple[int, tuple[str, range]],
) -> int:
    part, (address, groups) = task
    recommender, rows = Recommender(Bundle.load(_here(model)), None, lambda: blocked), []
    for profile in files.open_parquet(address).read_row_groups(list(groups)).to_pylist():
        if not profile["track_ids"] or profile["age_minutes"][-1] > oldest_minutes:
            continue
        session = recommender.session(profile=profile)
        last = zip(
            profile["track_ids"][-SEED_PLAYS:], profile["feedback"][-SEED_PLAYS:], strict=True
        )
        session.play(*({"track_id": t} | ({FLAGS[kind]: True} if kind else {}) for t, kind in last))
        tracks, playlist = session.recommend(settings.k), session.playlist(settings.playlist_length)
        row = profile["user_id"], tracks["tracks"], playlist["tracks"], version
        rows.append(dict(zip(schemas.PUBLISHED.names, row, strict=True)))
    files.write_parquet(
        f"{folder}/{part_name(part)}", pa.Table.from_pylist(rows, schemas.PUBLISHED)
    )
    return len(rows)


def _here(folder: str) -> Path:
    """Download a remote folder, once for all of an executor's tasks."""
    if not files.is_remote(folder):
        return Path(folder)
    target = executor_folder() / f"seqrec-{folder.rpartition('/')[2]}"
    if not target.exists():
        with TemporaryDirectory(dir=target.parent) as scratch:
            files.copy_folder(folder, f"{scratch}/whole")
            publish_folder(Path(scratch, "whole"), target)
    return target
