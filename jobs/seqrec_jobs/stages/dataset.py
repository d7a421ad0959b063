"""From the window's days to what training, the blend and evaluation read.

Plays are judged and counted in a table for each week, which also holds its sequences. This stage
makes those that have changed, and adds them all up:

catalogue.parquet         a row per track: key, id, labels, counts
cases/{holdout,sample}/   sessions to score models on
neighbours/{older,all}/   per track, without and with the holdout
profiles/{older,all}/     per listener, likewise
"""

import logging
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec_jobs.gate.changes import Days, changes_since
from seqrec_jobs.gate.data_check import check_data
from seqrec_jobs.reading.tracks import read_tracks, tracks_identity
from seqrec_jobs.registry.champion import reconcile
from seqrec_jobs.registry.client import Registry
from seqrec_jobs.spark.cluster import PLAYS_PER_TASK, Cluster
from seqrec_jobs.stages.plan import plan
from seqrec_jobs.storage import files, schemas
from seqrec_jobs.storage.days import day_number
from seqrec_jobs.storage.facts import (
    REASONS,
    DatasetFacts,
    DayFacts,
    FileFacts,
    Funnel,
    Split,
    WeekFacts,
)
from seqrec_jobs.storage.forgotten import Forgotten
from seqrec_jobs.storage.pieces import inputs_by_day
from seqrec_jobs.storage.records import (
    DatasetRecord,
    IngestRecord,
    SessionizeRecord,
)
from seqrec_jobs.storage.runs import Run
from seqrec_jobs.storage.tables import Table, cache_key
from seqrec_jobs.transforms.catalogue import build_catalogue
from seqrec_jobs.transforms.encode import encode
from seqrec_jobs.transforms.events import grouped_events
from seqrec_jobs.transforms.week_tables import WEEK_LAYOUT, week_tables
from seqrec_jobs.transforms.window import Window
from seqrec_model.data.vocabulary import Vocabulary
from seqrec_model.errors import SeqrecError

log = logging.getLogger("seqrec")
LAYOUT = 4
"""Raised when the same input gives another table, so that no earlier one is reused."""


def dataset(run: Run) -> DatasetRecord:
    settings, store, sessionized = run.settings, run.store, run.record(SessionizeRecord)
    registry = Registry(run.config)
    reconcile(registry)
    given_days = {day: store.get(DayFacts, key) for day, key in sessionized.days.items()}
    changes = changes_since(run, given_days)
    check = check_data(run, registry, given_days, changes)
    left_out = set(map(day_number, check.left_out))
    days = {day: table for day, table in given_days.items() if day not in left_out}
    day_keys = {day: table.cache_key for day, table in days.items()}
    sources = [store.get(FileFacts, key) for key in run.record(IngestRecord).cache_keys]
    events = inputs_by_day(sources, events=True)
    events = {d: given for d, given in events.items() if d < run.days.stop and d not in left_out}
    event_days = {day: given.digest for day, given in events.items()}
    chosen = plan(run, registry, days, event_days, changes)
    forgotten = Forgotten.of(run.config).fingerprint
    log.info("%s: %s", "Warm start" if chosen.parent else "Full build", chosen.reason)

    key = cache_key(
        (LAYOUT, WEEK_LAYOUT),
        day_keys,
        event_days,
        chosen.split,
        settings.filter,
        (settings.dataset.min_track_plays, settings.dataset.min_listed_share),
        (settings.blend.neighbours, settings.blend.profile_plays),
        settings.input.tracks
        and (
            tracks_identity(settings.input),
            settings.input.columns,
            settings.input.tracks_encoding,
        ),
        forgotten,
    )
    table = store.find(DatasetFacts, key)
    if table and not files.entries(table.file("cases")):  # `forget` has stripped it
        table = None
    if table is None or not all(store.find(WeekFacts, week) for week in table.facts.weeks):
        with store.staging() as staging:
            grouped = grouped_events(Cluster(settings), events, f"{staging}/events")
            split = table.facts.split if table else chosen.split
            plays = sum(day.facts.plays for day in days.values())
            window = Window(
                settings,
                split,
                week_tables(run, days, grouped, split),
                grouped,
                _id_files(sources, run.days),
                max(day.facts.newest for day in days.values()),
                max(2, -(-plays // PLAYS_PER_TASK)),
                store.draft(DatasetFacts, key),
                staging,
            )
            if table is None or table.facts.weeks != [week.cache_key for week in window.weeks]:
                table = store.commit(window.draft, _build(run, window, days, forgotten))
    return DatasetRecord(
        cache_key=key,
        parent=chosen.parent.number if chosen.parent else None,
        reason=chosen.reason,
        tracks=table.facts.tracks,
        funnel=table.facts.funnel.model_copy(update={"outside_window": sessionized.outside_window}),
        check=check,
    )


def _id_files(sources: list[Table[FileFacts]], days: range) -> list[tuple[str, str]]:
    chunks = dict.fromkeys(
        (source.folder, name.partition("/")[2])
        for source in sources
        for day, facts in (*source.facts.days.items(), *source.facts.event_days.items())
        if day in days or facts is source.facts.event_days.get(day)
        for name, _ in facts.pieces
    )
    return [(f"{folder}/tracks/{name}", f"{folder}/listeners/{name}") for folder, name in chunks]


def _build(run: Run, window: Window, days: Days, forgotten: str) -> DatasetFacts:
    settings, cluster = run.settings, Cluster(run.settings)
    described = (
        read_tracks(settings.input.tracks, settings.input) if settings.input.tracks else None
    )
    tracks = build_catalogue(cluster, window, described)
    fates = np.sum([week.facts.fates for week in window.weeks], axis=0)
    by_reason = dict(zip(REASONS, map(int, fates), strict=True))
    plays = sum(day.facts.plays for day in days.values())
    funnel = Funnel(plays=plays, sessions=int(fates.sum()), **by_reason)
    if _learnable(window, tracks, "all") < 2:
        raise SeqrecError(_nothing_left(window, funnel))
    if not window.split.warm and _learnable(window, tracks, "older") < 2:
        log.info("Too few sessions start before the holdout, so there is no holdout")
        split = Split(fresh_since_ms=window.newest_ms + 1, sample=window.split.sample)
        window = replace(window, split=split, weeks=week_tables(run, days, window.events, split))
        tracks = build_catalogue(cluster, window, described)
    tracks = encode(cluster, window, tracks)
    tracks = schemas.conform(tracks, schemas.catalogue_schema(window.periods))
    files.write_parquet(window.draft.file(schemas.CATALOGUE), tracks)
    return DatasetFacts(
        days={day: table.cache_key for day, table in days.items()},
        event_days=window.events.digests,
        funnel=funnel,
        split=window.split,
        tracks=len(tracks),
        parts=window.parts,
        newest_ms=window.newest_ms,
        catalogue=Vocabulary(tracks["key"].to_numpy()).fingerprint,
        forgotten=forgotten,
        weeks=[week.cache_key for week in window.weeks],
    )


def _learnable(window: Window, tracks: pa.Table, period: str) -> int:
    enough = pc.greater_equal(tracks[f"{period}.kept"], window.settings.dataset.min_track_plays)
    return len(tracks.filter(enough))


def _nothing_left(window: Window, funnel: Funnel) -> str:
    rules = window.settings.filter
    if funnel.kept:
        return (
            f"Nothing to learn: the {funnel.kept:,} kept sessions have fewer than two tracks "
            "that reach dataset.min_track_plays."
        )
    return (
        f"No session is left after filtering. Of {funnel.sessions:,} sessions, "
        f"{funnel.too_short:,} have fewer than filter.min_plays={rules.min_plays} plays, "
        f"{funnel.too_long:,} more than filter.max_plays={rules.max_plays}, "
        f"{funnel.all_skipped:,} only skips, and {funnel.automated:,} are of listeners "
        f"above filter.max_daily_plays={rules.max_daily_plays}."
    )
