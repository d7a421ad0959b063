"""The query that types a table's rows and says what becomes of each."""

from datetime import UTC, datetime

from seqrec_jobs.config.input import InputSettings
from seqrec_jobs.config.names import DURATIONS, EVENT_FLAGS, EVENT_WORDS, FLAGS, LENGTHS, fold
from seqrec_jobs.reading import values
from seqrec_jobs.reading.block import BLANK, LEFT_OUT, NESTED, NOT_A_ROW
from seqrec_jobs.reading.limits import MAX_ID_CHARS, MAX_PLAY_MS, SHOWN_CHARS
from seqrec_jobs.reading.mapping import Meaning
from seqrec_jobs.reading.text import UNDECODED
from seqrec_jobs.reading.values import Column, literal, matches

FUTURE = "time in the future"
LISTED_LENGTH = "listed_length"
"""The SQL function that looks a track's length up in the tracks file."""
EARLIEST_MS = int(datetime(1990, 1, 1, tzinfo=UTC).timestamp() * 1000)
TIMES = ("played_at", "ended_at")
NUMBERS = (*DURATIONS, *LENGTHS)
DAY_OR_MONTH = r"\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?\b.*"


def plays_query(source: str, meaning: Meaning, settings: InputSettings, now: datetime) -> str:
    """Select the columns of `PLAYS`, then `line`, `event`, `ignored`, `rejected` and `content`.

    `ignored` and `rejected` are reasons. A row with neither is a play, or else the `event` named.
    """
    cells = {name: _cell(name, column) for name, column in meaning.fields.items()}
    given = {name: Column(name, f"given_{name}", cell.type) for name, cell in cells.items()}
    as_text = {
        name: f"{given[name].sql}::VARCHAR" if name in given else "NULL::VARCHAR"
        for name in meaning.layout.columns
    }
    ignore = {
        "fault": f"fault IN ({literal(BLANK)}, {literal(NOT_A_ROW)}, {literal(LEFT_OUT)})",
        "NULL": "fault IS NOT NULL",
        **{literal(why): rule.format(**as_text) for why, rule in meaning.layout.ignore.items()},
        "'event set to ignore'": "event = 'ignore'",
    }
    started = "NULL"
    if meaning.layout.started:
        moment = Column("started", f"({meaning.layout.started.format(**as_text)})")
        started = values.as_time(moment, "UTC", "")
    skipped = "skipped"
    if meaning.layout.skipped:
        rule = meaning.layout.skipped.format(**as_text)
        skipped = f"CASE WHEN skipped THEN true ELSE coalesce({rule}, skipped) END"
    shown = ", ".join(
        f"'{name}': left({column.sql}::VARCHAR, {SHOWN_CHARS})" for name, column in given.items()
    )
    reject = {"fault": "fault IS NOT NULL"} | {
        literal(why): rule for why, rule in _faults(given, now).items()
    }
    return f"""
    WITH cells AS (
        SELECT line, fault, content, {_select({f"given_{n}": c.sql for n, c in cells.items()})}
        FROM ({source})
    ), typed AS (SELECT *, {_select(_typed(given, meaning, settings))} FROM cells
    ), timed AS (SELECT *, {_duration(given, meaning)} AS duration FROM typed
    ), started AS (SELECT *, coalesce({started}, {_start(given)}) AS start FROM timed
    ), judged AS (SELECT *, {_first(ignore)} AS ignored, {_first(reject)} AS reason FROM started)
    SELECT
        CASE WHEN reason IS NULL THEN user_id END AS user_id,
        CASE WHEN reason IS NULL THEN track_id END AS track_id,
        start AS played_at,
        try_cast(duration AS INTEGER) AS ms_played,
        liked,
        downloaded,
        CASE WHEN event = 'skip' THEN true ELSE {skipped} END AS skipped,
        deleted,
        left(title, {MAX_ID_CHARS}) AS title,
        left(artist, {MAX_ID_CHARS}) AS artist,
        line,
        CASE WHEN event NOT IN ('play', 'skip') THEN event END AS event,
        ignored,
        CASE WHEN ignored IS NULL THEN reason END AS rejected,
        CASE WHEN reason IS NOT NULL THEN coalesce(content, to_json({{{shown}}})::VARCHAR) END
            AS content
    FROM judged"""


def _select(expressions: dict[str, str]) -> str:
    return ", ".join(f"{sql} AS {name}" for name, sql in expressions.items())


def _first(cases: dict[str, str]) -> str:
    return f"CASE {' '.join(f'WHEN {rule} THEN {then}' for then, rule in cases.items())} END"


def _cell(name: str, column: Column) -> Column:
    """Make clean text of a column, unless it already has the type that we want."""
    if name in (*TIMES, *NUMBERS, *FLAGS) and column.type not in ("varchar", "blob"):
        return column
    return Column(name, values.as_text(column))


def _typed(given: dict[str, Column], meaning: Meaning, settings: InputSettings) -> dict[str, str]:
    # The services write UTC, whatever the listener's clock says.
    zone = settings.timezone if meaning.layout.format == "plays" else "UTC"
    typed = dict.fromkeys(("artist", "title", "event"), "NULL::VARCHAR")
    typed |= dict.fromkeys(FLAGS, "NULL::BOOLEAN") | dict.fromkeys(NUMBERS, "NULL::DOUBLE")
    typed |= dict.fromkeys(TIMES, "NULL::BIGINT")
    typed["track_id"] = "given_artist || ' - ' || given_title"
    for name, column in given.items():
        if name in TIMES:
            typed[name] = values.as_time(column, zone, settings.time_format)
        elif name in NUMBERS:
            typed[name] = values.as_number(column)
        elif name in FLAGS:
            typed[name] = values.as_flag(column)
        else:
            typed[name] = _event(settings) if name == "event" else column.sql
    return typed


def _event(settings: InputSettings) -> str:
    words = {word: event for event, known in EVENT_WORDS.items() for word in known}
    words |= {fold(word): fold(event) for word, event in settings.events.items()}
    word = r"regexp_replace(lower(given_event), '[^\pL\pN]', '', 'g')"
    return f"""CASE WHEN given_event IS NULL THEN NULL
        ELSE coalesce(MAP {{{", ".join(f"{literal(k)}: '{v}'" for k, v in words.items())}}}[{word}],
            'unknown') END"""


def _duration(given: dict[str, Column], meaning: Meaning) -> str:
    length = "coalesce(track_ms, track_seconds * 1000)"
    if meaning.needs_lengths:
        length = f"{LISTED_LENGTH}(track_id)"
    ways = {
        "ms_played": "ms_played",
        "seconds_played": "seconds_played * 1000",
        "percent_played": f"percent_played / 100 * {length}",
        "fraction_played": f"fraction_played * {length}",
    }
    known = [sql for name, sql in ways.items() if name in given]
    return f"coalesce({', '.join([*known, 'ended_at::DOUBLE - played_at'])})"


def _start(given: dict[str, Column]) -> str:
    if "ended_at" not in given:
        return "played_at"
    return f"""coalesce(played_at, CASE WHEN event IN {tuple(EVENT_FLAGS)} THEN ended_at
        ELSE try(ended_at - duration::BIGINT) END)"""


def _faults(given: dict[str, Column], now: datetime) -> dict[str, str]:
    """Each reason to reject a row, with its condition. The first that holds is reported."""
    texts = [
        given[name].sql for name in ("user_id", "track_id", "artist", "title") if name in given
    ]
    ids = ("user_id", "track_id")
    faults = {
        "text in another encoding (set input.encoding, such as cp1252)": " OR ".join(
            f"contains({sql}, '{UNDECODED}')" for sql in texts
        ),
        "a list or object in place of an id or name": " OR ".join(
            f"{sql} = '{NESTED}'" for sql in texts
        ),
        "no user_id": "user_id IS NULL OR user_id = 'NULL'",
        "no track_id" if "track_id" in given else "no artist or title": (
            "track_id IS NULL OR track_id = 'NULL'"
        ),
        f"id longer than {MAX_ID_CHARS} characters": " OR ".join(
            f"(strlen({name}) > {MAX_ID_CHARS} AND length({name}) > {MAX_ID_CHARS})" for name in ids
        ),
        "id rounded by a spreadsheet (export it as text)": " OR ".join(
            f"(contains({name}, '+') AND {matches(name, values.ROUNDED)})" for name in ids
        ),
        "unknown event (give its meaning with input.events.WORD)": "event = 'unknown'",
    }
    for name, column in given.items():
        unread = f"{name} IS NULL AND {values.is_given(column)}"
        if name in TIMES:
            text = f"{column.sql}::VARCHAR"
            for why, pattern in {
                "could be day or month first (set input.time_format)": DAY_OR_MONTH,
                "has no time of day": r"\d{4}-\d\d-\d\d",
                "was rounded by a spreadsheet (export it as text)": values.ROUNDED,
                "does not exist on the calendar or the clock": values.CLOCK + "Z?",
            }.items():
                faults[f"{name} {why}"] = f"{unread} AND {matches(text, pattern)}"
            faults[f"{name} is not ISO 8601 or Unix time (set input.time_format)"] = unread
        elif name in NUMBERS:
            faults[f"{name} is not a plain number"] = unread
            faults[f"{name} is negative"] = f"{name} < 0"
        elif name in FLAGS:
            faults[f"{name} is not true or false"] = unread
    return faults | {
        "no time": "played_at IS NULL AND ended_at IS NULL",
        "ends before it starts": "ended_at < played_at",
        "played for more than 24 hours": f"duration > {MAX_PLAY_MS}",
        "an end but no duration": "start IS NULL",
        "time before 1990": f"start < {EARLIEST_MS}",
        FUTURE: f"start > {int(now.timestamp() * 1000)}",
    }
