"""Read each new or changed input file into a table, and stop at one that is unsound."""

import logging
from collections import Counter, defaultdict
from datetime import date, datetime, timedelta

from seqrec_jobs.config.loading import Config
from seqrec_jobs.gate.calendar import listening_days
from seqrec_jobs.reading.plays import check_rejected
from seqrec_jobs.reading.sources import SourceFile
from seqrec_jobs.spark.cluster import Cluster
from seqrec_jobs.storage import files
from seqrec_jobs.storage.days import day_of, time_of
from seqrec_jobs.storage.facts import (
    Stored,
)
from seqrec_jobs.storage.forgotten import Forgotten
from seqrec_jobs.storage.leases import working
from seqrec_jobs.storage.records import (
    IngestRecord,
)
from seqrec_jobs.storage.runs import Run
from seqrec_jobs.storage.tables import Store, cache_key
from seqrec_jobs.transforms.input_tables import Input, read_input
from seqrec_model.errors import SeqrecError

log = logging.getLogger("seqrec")


def ingest(run: Run) -> IngestRecord:
    found = read_input(run.config, Cluster(run.settings), reprocess=run.options.reprocess)
    excused = require_sound(run.config, found, run.as_of)
    tables = list(found.tables.values())
    facts = [table.facts for table in tables]
    return IngestRecord(
        cache_keys=[table.cache_key for table in tables],
        rows=sum(file.rows for file in facts),
        ignored=sum((Counter(file.ignored) for file in facts), Counter()),
        rejected=sum((Counter(file.rejected) for file in facts), Counter()),
        rejected_rows=[table.file("rejected") for table in tables if table.facts.rejected],
        newest=max((day.newest for file in facts for day in file.days.values()), default=None),
        has_feedback=any(file.has_feedback for file in facts),
        unused_columns=sorted({name for file in facts for name in file.unused_columns}),
        files_read=found.files_read,
        excused=excused,
    )


def newest_listening(found: Input) -> datetime | None:
    """Return when the last play of the newest day of real listening started."""
    plays: Counter[int] = Counter()
    newest: dict[int, int] = defaultdict(int)
    for table in found.tables.values():
        for day, rows in table.facts.days.items():
            plays[day] += rows.rows
            newest[day] = max(newest[day], rows.newest)
    if not plays:
        return None
    last = listening_days(plays)[-1]
    if strays := sum(count for day, count in plays.items() if day > last):
        log.warning("Plays dated after %s are too few to count: %d", day_of(last), strays)
    return time_of(newest[last])


def require_sound(config: Config, found: Input, as_of: date | None) -> dict[str, str]:
    """Stop at a file that cannot be read, or at too many rejected rows.

    So that one bad file does not stop every night, it counts only up to the date that first met
    it, while most files are sound. Return what is wrong with those that no longer count.
    """
    settings, store = config.settings.input, Store.of(config)
    faults = found.unreadable | {
        source: f"{rejected:,} of its {table.facts.rows:,} rows are rejected"
        for source, table in found.tables.items()
        if (rejected := sum(table.facts.rejected.values()))
        > settings.max_rejected_share * table.facts.rows
    }
    excused = {}
    readable = sum(len(table.facts.members) or 1 for table in found.tables.values())
    if as_of and 2 * len(faults) < readable + len(found.unreadable):
        excused = {s: fault for s, fault in faults.items() if _first_met(store, s, as_of) < as_of}
    for source, fault in found.unreadable.items():
        if source not in excused:
            raise SeqrecError(fault)
    facts = [table.facts for source, table in found.tables.items() if source not in excused]
    check_rejected(
        sum(sum(file.rejected.values()) for file in facts),
        sum(file.rows for file in facts),
        [example for file in facts for example in file.examples][:5],
        settings,
    )
    forgotten, notes = Forgotten.of(config), {}
    for source, fault in excused.items():
        theirs = forgotten.mentioned([f"{source.address} {fault}"])[0]
        address, fault = ("", "a forgotten listener's file") if theirs else (source.address, fault)
        log.warning("Still to be mended: %s: %s", address, fault)
        notes[address] = fault
    return notes


def day_after_listening(config: Config, cluster: Cluster | None) -> date:
    """Return the default `as_of`."""
    with working(config, "ingest"):
        found = read_input(config, cluster)
    if (newest := newest_listening(found)) is None:
        require_sound(config, found, None)
        count = sum(table.facts.rows for table in found.tables.values())
        rows = f"{count:,} rows, but none is a play" if count else "no rows"
        raise SeqrecError(f"No plays in {config.settings.input.logs}: it has {rows}.")
    return newest.date() + timedelta(days=1)


class _BadFile(Stored):
    format: int = 1
    first_met: date


def _first_met(store: Store, source: SourceFile, as_of: date) -> date:
    address = f"{store.root}/bad_files/{cache_key(source.address, source.size)}.json"
    if (noted := _BadFile.parse(files.read_bytes(address))) is None:
        noted = _BadFile(first_met=as_of)
        files.write_bytes(address, noted.model_dump_json().encode())
    return noted.first_met
