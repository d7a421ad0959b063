"""Whether a day's logs have arrived."""

import logging
import time
from datetime import UTC, date, datetime, timedelta

from seqrec_jobs.config.loading import Config
from seqrec_jobs.reading.sources import find_files
from seqrec_jobs.stages.ingest import read_input, require_sound
from seqrec_jobs.storage.leases import working
from seqrec_model.errors import SeqrecError

log = logging.getLogger("seqrec")


def wait_for_logs(config: Config, as_of: date, minutes: float) -> datetime | None:
    """Return the newest play's time once it is near `as_of` or later; None after `minutes`."""
    schedule = config.settings.schedule
    midnight = datetime(as_of.year, as_of.month, as_of.day, tzinfo=UTC)
    needed = midnight - timedelta(hours=schedule.quiet_hours)
    deadline = time.monotonic() + minutes * 60
    while True:
        newest = _newest_play(config, as_of) if _any_files(config.settings.input.path) else None
        if newest and newest >= needed:
            return newest
        found = f"the newest is from {newest:%F %H:%M}" if newest else "there are none"
        log.info("Waiting for a play from %s UTC or later; %s.", f"{needed:%F %H:%M}", found)
        left = deadline - time.monotonic()
        if left <= 0:
            return None
        time.sleep(min(left, schedule.poll_minutes * 60))


def _newest_play(config: Config, as_of: date) -> datetime | None:
    with working(config, "ingest"):
        found = read_input(config, None)
        require_sound(config, found, as_of)
    return found.newest_listening()


def _any_files(path: str) -> bool:
    """Before the first delivery there are none, which is a reason to wait and not to fail."""
    try:
        return bool(find_files(path))
    except SeqrecError as error:
        if not path:
            raise
        log.info("%s", error)
        return False
