"""From the window's days to what training, the blend and evaluation read.

catalogue.parquet         a row per track: key, id, labels, counts
sequences/{older,fresh}/  kept sessions as catalogue indices
cases/{holdout,sample}/   sessions to score models on
neighbours/{older,all}/   per track, without and with the holdout
profiles/{older,all}/     per listener, likewise
"""

import logging
from dataclasses import asdict, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec_jobs import files
from seqrec_jobs.etl import catalogue, encode, sessionize
from seqrec_jobs.etl.cluster import Cluster
from seqrec_jobs.etl.columns import read_columns
from seqrec_jobs.etl.plan import plan
from seqrec_jobs.etl.sessions import REASONS
from seqrec_jobs.etl.window import Window
from seqrec_jobs.reading.sources import stat_file
from seqrec_jobs.reading.tracks import read_tracks
from seqrec_jobs.runs import Record, Run
from seqrec_jobs.tables import Table, key_of
from seqrec_model.errors import SeqrecError
from seqrec_model.vocabulary import Vocabulary

log = logging.getLogger("seqrec")
PLAYS_PER_TASK = 2_500_000


def dataset(run: Run) -> Record:
    settings, store, sessionized = run.settings, run.store, run.record("sessionize")
    days = {int(day): store.get("sessionize", key) for day, key in sessionized["days"].items()}
    sources = [store.get("ingest", key) for key in run.record("ingest")["keys"]]
    events = sessionize.inputs_by_day(sources, "event_days")
    events = {day: given for day, given in events.items() if day < run.days.stop}
    event_days = {day: key_of(given.digests) for day, given in events.items()}
    chosen = plan(run, days, event_days)
    log.info("%s: %s", "Warm start" if chosen.parent else "Full build", chosen.reason)

    key = key_of(
        sessionized["days"],
        event_days,
        chosen.split,
        settings.filter,
        settings.dataset.min_track_plays,
        (settings.blend.neighbours, settings.blend.profile_plays),
        settings.input.tracks
        and (
            stat_file(settings.input.tracks),
            settings.input.columns,
            settings.input.tracks_encoding,
        ),
    )
    table = store.find("dataset", key)
    if table is None:
        plays = sum(day.facts["plays"] for day in days.values())
        window = Window(
            settings,
            chosen.split,
            store.draft("dataset", key),
            [day.file(sessionize.FILE) for day in days.values()],
            [piece for given in events.values() for piece in given.pieces],
            _id_files(sources, run.days),
            max(day.facts["newest"] for day in days.values()),
            max(2, -(-plays // PLAYS_PER_TASK)),
        )
        window.draft.facts.update(days=sessionized["days"], event_days=event_days)
        table = store.commit(_build(window, plays))
    return {
        "key": key,
        "parent": chosen.parent and chosen.parent.number,
        "reason": chosen.reason,
        "tracks": table.facts["tracks"],
        "funnel": {"outside_window": sessionized["outside_window"]} | table.facts["funnel"],
    }


def _id_files(sources: list[Table], days: range) -> list[tuple[str, str]]:
    chunks = dict.fromkeys(
        (source.folder, name.removeprefix("plays/"))
        for source in sources
        for day, facts in source.facts["days"].items()
        if int(day) in days
        for name, _ in facts["pieces"]
    )
    return [(f"{folder}/tracks/{name}", f"{folder}/listeners/{name}") for folder, name in chunks]


def _build(window: Window, plays: int) -> Table:
    settings, draft, cluster = window.settings, window.draft, Cluster(window.settings)
    described = (
        read_tracks(settings.input.tracks, settings.input) if settings.input.tracks else None
    )
    tracks = catalogue.build_catalogue(cluster, window, described)
    fates = np.sum(
        [read_columns(window.scratch("funnel", p))["sessions"] for p in range(window.parts)], axis=0
    )
    funnel = dict(zip(REASONS, map(int, fates), strict=True))
    funnel = {"plays": plays, "sessions": sum(funnel.values())} | funnel
    if _learnable(window, tracks, "all") < 2:
        raise SeqrecError(_nothing_left(window, funnel))
    if not window.split.warm and _learnable(window, tracks, "older") < 2:
        log.info("Too few sessions start before the holdout, so there is no holdout")
        window = replace(window, split=replace(window.split, fresh_since_ms=window.newest_ms + 1))
        tracks = catalogue.build_catalogue(cluster, window, described)
    files.write_parquet(draft.file(catalogue.FILE), tracks)

    send = partial(encode.encode_listeners, window)
    receive = partial(encode.write_neighbours, window, len(tracks))
    cluster.shuffle("Encode and count neighbours", send, range(window.parts), receive, window.parts)
    files.remove_folder(draft.file("scratch"))
    draft.facts.update(
        funnel=funnel,
        split=asdict(window.split),
        tracks=len(tracks),
        parts=window.parts,
        newest_ms=window.newest_ms,
        catalogue=Vocabulary(tracks["key"].to_numpy()).fingerprint,
    )
    return draft


def _learnable(window: Window, tracks: pa.Table, period: str) -> int:
    enough = pc.greater_equal(tracks[f"{period}.kept"], window.settings.dataset.min_track_plays)
    return len(tracks.filter(enough))


def _nothing_left(window: Window, funnel: dict[str, int]) -> str:
    rules = window.settings.filter
    if funnel["kept"]:
        return (
            f"Nothing to learn: the {funnel['kept']:,} kept sessions have fewer than two tracks "
            "that reach dataset.min_track_plays."
        )
    return (
        f"No session is left after filtering. Of {funnel['sessions']:,} sessions, "
        f"{funnel['too_short']:,} have fewer than filter.min_plays={rules.min_plays} plays, "
        f"{funnel['too_long']:,} more than filter.max_plays={rules.max_plays}, "
        f"{funnel['all_skipped']:,} only skips, and {funnel['automated']:,} are of listeners "
        f"above filter.max_daily_plays={rules.max_daily_plays}."
    )
