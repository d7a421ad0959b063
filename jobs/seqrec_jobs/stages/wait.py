"""Whether a day's logs have arrived."""

import logging
import time
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import NamedTuple

from seqrec_jobs.config.loading import Config
from seqrec_jobs.reading.sources import SourceFile, find_files
from seqrec_jobs.stages.ingest import newest_listening, require_sound
from seqrec_jobs.storage.days import day_number
from seqrec_jobs.storage.leases import working
from seqrec_jobs.transforms.input_tables import read_input
from seqrec_model.errors import SeqrecError

log = logging.getLogger("seqrec")


AT_ONCE, ZONE_HOURS, SETTLED_SECONDS = 4, 14, 60


class Arrival(NamedTuple):
    newest_play: datetime | None
    said: str


def wait_for_logs(config: Config, as_of: date, minutes: float) -> Arrival | None:
    """Say what has come, once that is a play near `as_of` or later; None after `minutes`."""
    schedule, given = config.settings.schedule, config.settings.input
    midnight = datetime(as_of.year, as_of.month, as_of.day, tzinfo=UTC)
    needed = midnight - timedelta(hours=schedule.quiet_hours)
    deadline = time.monotonic() + minutes * 60
    while True:
        if (given.table or _any_files(given.path)) and (come := _look(config, as_of, needed)):
            return come
        left = deadline - time.monotonic()
        if left <= 0:
            return None
        time.sleep(min(left, schedule.poll_minutes * 60))


def _look(config: Config, as_of: date, needed: datetime) -> Arrival | None:
    """Files that cannot be read have arrived too, and `ingest` is the task to say why."""
    with working(config, "ingest"):
        since = day_number((needed - timedelta(hours=ZONE_HOURS)).date())
        found = read_input(config, None, choose=partial(_likeliest, needed), since=since)
        try:
            require_sound(config, found, as_of)
        except SeqrecError:
            written = max(file.modified_ns for file in [*found.tables, *found.unreadable]) / 1e9
            if time.time() - written > SETTLED_SECONDS:  # else one may still be being written
                return Arrival(None, "some files have a fault, which `ingest` will report")
            return None
    newest = newest_listening(found)
    said = f"the newest play is from {newest:%F %H:%M} UTC" if newest else "no play has come"
    if newest and newest >= needed:
        return Arrival(newest, said)
    log.info("Waiting for a play from %s UTC or later; %s.", f"{needed:%F %H:%M}", said)
    return None


def _likeliest(needed: datetime, unread: list[SourceFile]) -> list[SourceFile]:
    """Pick a few files, and leave the history to Spark. None holds a play from after its time."""
    earliest = (needed - timedelta(hours=ZONE_HOURS)).timestamp() * 1e9
    late = [file for file in unread if not 0 < file.modified_ns < earliest]
    return late[-AT_ONCE:] + sorted(late, key=lambda file: file.modified_ns)[-AT_ONCE:]


def _any_files(path: str) -> bool:
    """Before the first delivery there are none, which is a reason to wait and not to fail."""
    try:
        return bool(find_files(path))
    except SeqrecError as error:
        if not path:
            raise
        log.info("%s", error)
        return False
