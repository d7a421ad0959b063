"""SQL that reads one value: text, a number, a flag or a time. What it cannot be sure of is null."""

from dataclasses import dataclass

from seqrec_jobs.reading.limits import MAX_ID_CHARS
from seqrec_model.data.ids import SPACES

LONGEST_BYTES = 5 * MAX_ID_CHARS
"""A longer value is cut at once, to a length that is still too long for an id."""
NO_VALUE = "('', 'null', 'none', 'nan', 'na', 'n/a', '#n/a', 'nat', '\\n', '-')"
NUMERIC = frozenset(
    {"float", "double", "decimal", "tinyint", "smallint", "integer", "bigint", "hugeint"}
    | {"utinyint", "usmallint", "uinteger", "ubigint"}
)
NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
ROUNDED = r"\d([.,]\d{1,5})?E\+\d\d"
"""How a spreadsheet saves a long number, having lost its last digits."""

CLOCK = r"\d{4}[-/]\d\d?[-/]\d\d?[T ]\d\d?:\d\d(:\d\d(\.\d+)?)?"
OFFSET = r"(Z|[+-](0\d|1[0-4])(:?[0-5]\d)?)"
ZONE = r"[A-Z][a-z]+(/[A-Za-z_-]+){1,2}"
FULL_YEAR = r".*\d{4}.*"
DAYS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%Y", "%d.%m.%Y", "%Y-%m-%d")
HOURS = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")
SPELLINGS = [f"{day} {hour}" for day in DAYS for hour in HOURS]
"""Spellings besides ISO 8601 that leave no doubt about day and month."""


@dataclass(frozen=True)
class Column:
    name: str
    sql: str
    type: str = "varchar"


def literal(value: str) -> str:
    """Quote text for SQL."""
    escaped = value.encode(errors="replace").decode().replace("'", "''").replace("\0", "")
    return f"'{escaped}'"


def matches(sql: str, pattern: str) -> str:
    return f"regexp_full_match({sql}, {literal(pattern)})"


def as_text(column: Column) -> str:
    """Text without the spaces around it, with accents composed, and null when empty."""
    sql = column.sql
    if column.type in ("float", "double"):  # pandas makes floats of whole numbers with gaps
        exact = 2**24 if column.type == "float" else 2**53
        return f"""CASE WHEN isnan({sql}) THEN NULL
            WHEN abs({sql}) > {exact} THEN printf('%.5E', {sql})
            WHEN {sql} = floor({sql}) THEN {sql}::BIGINT::VARCHAR ELSE {sql}::VARCHAR END"""
    if column.type == "blob":
        sql = f"coalesce(try(decode({sql})), lower(hex({sql})))"
    elif column.type != "varchar":
        return f"{sql}::VARCHAR"
    plain = f"ascii({sql}) BETWEEN 33 AND 91 OR ascii({sql}) BETWEEN 93 AND 126"
    return f"""CASE WHEN strlen({sql}) > {LONGEST_BYTES} THEN left({sql}, {MAX_ID_CHARS + 1})
        WHEN ({plain}) AND strlen({sql}) = length({sql})
            AND ascii({sql}[-1]) > 32 THEN {sql}
        ELSE nullif(nullif(nfc_normalize(trim({sql}, '{SPACES}' || chr(0))), ''), '\\N') END"""


def is_given(column: Column) -> str:
    """Whether a cell that should hold a number, flag or time holds anything."""
    if column.type == "varchar":
        return f"coalesce(lower({column.sql}) NOT IN {NO_VALUE}, false)"
    if column.type in ("float", "double"):
        return f"coalesce(NOT isnan({column.sql}), false)"
    return f"({column.sql} IS NOT NULL)"


def as_number(column: Column) -> str:
    """A number. Milliseconds are whole, so `1,500` is read only as those, and `1.500` elsewhere."""
    sql, in_ms = column.sql, column.name in ("ms_played", "track_ms")
    percent = {"percent_played": 1, "fraction_played": 0.01}.get(column.name, "NULL")
    if column.type == "interval":
        return f"epoch({sql}) * {1000 if in_ms else 1}"
    if column.type in NUMERIC:
        return f"CASE WHEN NOT isnan({sql}::DOUBLE) THEN {sql}::DOUBLE END"
    if column.type != "varchar":
        return "NULL::DOUBLE"
    grouped = "[1-9]\\d{0,2}([, '\u00a0\u202f]\\d{3}){1,6}(\\.\\d+)?"
    with_comma = r"(\d{1,20}|[1-9]\d{0,2}([.\pZ]\d{3}){1,6}),\d+"
    doubtful = r"[1-9]\d{0,2}\.\d{3}" if in_ms else r"[1-9]\d{0,2},\d{3}"
    return f"""CASE WHEN {matches(sql, doubtful)} THEN NULL
        WHEN {matches(sql, NUMBER)} THEN try_cast({sql} AS DOUBLE)
        WHEN {matches(sql, grouped)} THEN regexp_replace({sql}, '[^0-9.]', '', 'g')::DOUBLE
        WHEN {matches(sql, with_comma)}
            THEN replace(regexp_replace({sql}, '[^0-9,]', '', 'g'), ',', '.')::DOUBLE
        WHEN {matches(sql, "[0-9.]+ ?%")}
            THEN try_cast(rtrim({sql}, ' %') AS DOUBLE) * {percent} END"""


def as_flag(column: Column) -> str:
    if column.type == "boolean":
        return column.sql
    word = f"lower({column.sql}::VARCHAR)"
    return f"""CASE WHEN {word} IN ('false', 'f', 'no', 'n', '0', '0.0') THEN false
        WHEN {word} IN ('true', 't', 'yes', 'y', '1', '1.0') THEN true END"""


def as_time(column: Column, zone: str, pattern: str) -> str:
    """Milliseconds since 1970. `zone` is for times that name none."""
    sql = column.sql
    if column.type.startswith(("timestamp with time zone", "timestamptz")):
        return f"try(epoch_ms({sql}::TIMESTAMPTZ))"
    if column.type.startswith("timestamp"):
        return _local(f"{sql}::TIMESTAMP", zone)
    if pattern:
        parsed = f"try_strptime({sql}::VARCHAR, {literal(pattern)})"
        own = f"epoch_ms({parsed})" if "%z" in pattern else _local(parsed, zone)
        return f"coalesce({own}, {as_time(column, zone, '')})"
    if column.type in NUMERIC - {"float"}:  # 32 bits hold a Unix time only to two minutes
        return _unix(f"{sql}::DOUBLE")
    if column.type != "varchar":
        return "NULL::BIGINT"
    iso = f"upper({sql})"
    for old, new in (
        (r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", r"\1-\2-\3T\4:\5:\6"),
        (r"(:\d\d),(\d)", r"\1.\2"),
        (r" ?(UTC|GMT)$", "Z"),
        (r"(:[\d.]+) ?(?:UTC|GMT)?([Z+-])", r"\1\2"),
    ):
        iso = f"regexp_replace({iso}, '{old}', '{new}')"
    spaced = rf"regexp_replace({sql}, ',?\pZ+', ' ', 'g')"
    spelt = f"CASE WHEN {matches(sql, FULL_YEAR)} THEN try_strptime({spaced}, {SPELLINGS}) END"
    unzoned = f"CASE WHEN {matches(iso, CLOCK)} THEN try_cast({iso} AS TIMESTAMP) END"
    return f"""CASE WHEN {matches(sql, CLOCK + "Z")} THEN epoch_ms(try_cast({sql} AS TIMESTAMP))
        WHEN {matches(sql, CLOCK)} THEN {_local(f"try_cast({sql} AS TIMESTAMP)", zone)}
        WHEN {matches(sql, CLOCK + OFFSET)} THEN epoch_ms(try_cast({sql} AS TIMESTAMPTZ))
        WHEN {matches(sql, ROUNDED)} THEN NULL
        WHEN {matches(sql, CLOCK + " " + ZONE)} THEN try(epoch_ms(timezone(
            regexp_extract({sql}, '\\S+$'),
            try_cast(regexp_replace({sql}, ' \\S+$', '') AS TIMESTAMP))))
        WHEN {matches(sql, NUMBER)} THEN {_unix(f"try_cast({sql} AS DOUBLE)")}
        WHEN {matches(iso, CLOCK + OFFSET)} THEN epoch_ms(try_cast({iso} AS TIMESTAMPTZ))
        ELSE {_local(f"coalesce({spelt}, {unzoned})", zone)} END"""


def _local(clock: str, zone: str) -> str:
    """Place a clock time in a zone; null for one that the clocks jumped over."""
    if zone == "UTC":
        return f"epoch_ms({clock})"
    instant = f"timezone({literal(zone)}, {clock})"
    exists = f"timezone({literal(zone)}, {instant}) = {clock}"
    return f"try(CASE WHEN {exists} THEN epoch_ms({instant}) END)"


def _unix(number: str) -> str:
    """From 1990 on, counts of seconds, milli-, micro- and nanoseconds cannot be mistaken."""
    scale = f"""CASE WHEN {number} < 1e11 THEN 1e6 WHEN {number} < 1e14 THEN 1e3
        WHEN {number} < 1e17 THEN 1 ELSE 1e-3 END"""
    return f"try_cast({number} * {scale} AS BIGINT) // 1000"
