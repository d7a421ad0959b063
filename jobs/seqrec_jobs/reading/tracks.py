"""Read the tracks file."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from seqrec_jobs.config.input import InputSettings
from seqrec_jobs.config.names import fold
from seqrec_jobs.reading.block import BLANK, NESTED, NOT_A_ROW
from seqrec_jobs.reading.limits import MAX_ID_CHARS
from seqrec_jobs.reading.mapping import listed, match, own_names
from seqrec_jobs.reading.sources import find_files
from seqrec_jobs.reading.tables import Relation, connect, read_tables
from seqrec_jobs.reading.text import UNDECODED
from seqrec_jobs.reading.values import ROUNDED, Column, as_flag, as_text, is_given, matches
from seqrec_jobs.storage.schemas import TRACKS
from seqrec_model.errors import SeqrecError

NAMES = {name: (name,) for name in TRACKS.names} | {
    "title": ("title", "track_name", "track_title"),
    "artist": ("artist", "artist_name"),
    "artist_id": ("artist_id",),
    "genre_1": ("genre_1", "genre"),
    "album": ("album", "album_name", "album_title"),
    "album_id": ("album_id",),
    "track_number": ("track_number", "track_no"),
    "available": ("available", "is_available"),
    "track_ms": ("track_ms", "duration_ms", "length_ms"),
    "track_seconds": ("track_seconds", "duration_seconds", "length_seconds"),
}
LENGTHS = pa.schema([TRACKS.field("track_id"), ("track_ms", pa.float64())])
_LENGTHS: dict[str, dict[str, float]] = {}
"""Those last read, as a task reads many files of logs."""


def read_tracks(path: str, settings: InputSettings, *, may_be_empty: bool = False) -> pa.Table:
    """Return `TRACKS`, one row a track in file order. A repeated track keeps its first values.

    It is unavailable if any of its rows says so. The logs' names for track_id, title and artist
    are understood here too.
    """
    tracks = _rows(path, settings, TRACKS)
    if not (len(tracks) or may_be_empty):
        raise SeqrecError(f"{path} holds no tracks. Export it again, or leave out --tracks.")
    if len(tracks["track_id"].unique()) == len(tracks):
        return tracks
    firsts = [(name, "min" if name == "available" else "first") for name in TRACKS.names[1:]]
    merged = tracks.group_by("track_id", use_threads=False).aggregate(firsts)
    return merged.rename_columns(TRACKS.names).take(
        pc.index_in(tracks["track_id"].unique(), merged["track_id"])
    )


def tracks_identity(settings: InputSettings) -> list[tuple[object, ...]]:
    """Return what changes whenever the tracks file does."""
    return [file.identity for file in find_files(settings.tracks)] if settings.tracks else []


def length_lookup(settings: InputSettings) -> Callable[[pa.Array], pa.Array]:
    """Return a function from ids to lengths in milliseconds, null where the file has none."""
    if _LENGTHS.keys() != {key := repr((tracks_identity(settings), settings))}:
        rows = _rows(settings.tracks, settings, LENGTHS).drop_null()
        if not len(rows):
            raise SeqrecError(
                "The logs say what share of a track was played, but neither they nor "
                f"{settings.tracks} say how long it is. Name input.columns.track_ms or "
                "input.columns.track_seconds."
            )
        _LENGTHS.clear()
        _LENGTHS[key] = dict(zip(*rows[::-1].to_pydict().values(), strict=True))
    lengths = _LENGTHS[key]
    return lambda ids: pa.array(map(lengths.get, ids.to_pylist()), pa.float64())


def _rows(path: str, settings: InputSettings, schema: pa.Schema) -> pa.Table:
    given = own_names(settings)
    names = {ours: (given.get(ours, ""), *theirs) for ours, theirs in NAMES.items()}
    wanted = frozenset(fold(name) for theirs in names.values() for name in theirs) - {""}
    parts = []
    for file in find_files(path):
        with connect(file.address) as connection:
            for table in read_tables(
                connection,
                file,
                wanted,
                encoding=settings.tracks_encoding,
                headerless={},
                short_rows=True,
            ):
                query = _query(file.address, table, names)
                for rows in connection.sql(query).to_arrow_reader(100_000):
                    _refuse_faults(file.address, rows)
                    parts.append(rows.select(schema.names).cast(schema))
    return pa.Table.from_batches(parts, schema)


def _query(address: str, table: Relation, names: dict[str, tuple[str, ...]]) -> str:
    fields = match(address, table.columns, names)
    if "track_id" not in fields and not fields.keys() >= {"artist", "title"}:
        raise SeqrecError(
            f"{address} has no column for track_id. Its columns are: {listed(table.columns)}.\n"
            "Give that name to the column that holds the ids used in the logs."
        )
    cells = ", ".join(
        f"{as_text(fields[name]) if name in fields else 'NULL::VARCHAR'} AS {name}"
        for name in names
    )
    track_id = "track_id" if "track_id" in fields else "artist || ' - ' || title"
    # "3/12" is the third. A number that cannot be read, such as "A1", only loses the album's order.
    number = r"try_cast(regexp_extract(track_number, '^(\d+)(\.0+| ?/ ?\d+)?$', 1) AS INTEGER)"
    flag = Column("available", "available")
    available = as_flag(flag)
    labels = ", ".join(name for name in names if name not in ("track_ms", "track_seconds"))
    everything = f"concat_ws(', ', {labels})"
    return f"""
    SELECT left({track_id}, {MAX_ID_CHARS}) AS track_id, left(title, {MAX_ID_CHARS}) AS title,
        left(coalesce(artist, artist_id), {MAX_ID_CHARS}) AS artist,
        left(COLUMNS('^genre_'), {MAX_ID_CHARS}) AS '\\0', line,
        left(coalesce(album_id, album), {MAX_ID_CHARS}) AS album, {number} AS track_number,
        {available} AS available,
        coalesce(try(track_ms::DOUBLE), try(track_seconds::DOUBLE) * 1000) AS track_ms,
        CASE WHEN fault IS NOT NULL THEN fault
            WHEN contains({everything}, '{UNDECODED}')
                THEN 'text in another encoding (set input.tracks_encoding, such as cp1252)'
            WHEN contains({everything}, '{NESTED}') THEN 'a list or object in place of a value'
            WHEN {track_id} IS NULL THEN 'no track_id'
            WHEN length({track_id}) > {MAX_ID_CHARS} THEN 'id longer than {MAX_ID_CHARS} characters'
            WHEN {matches(track_id, ROUNDED)} THEN 'id rounded by a spreadsheet (export it as text)'
            WHEN {is_given(flag)} AND {available} IS NULL THEN 'available is not true or false'
        END AS problem
    FROM (SELECT line, fault, {cells} FROM ({table.source}))
    WHERE CASE WHEN fault IS NULL THEN {everything} <> ''
        ELSE fault NOT IN ('{BLANK}', '{NOT_A_ROW}') END"""


def _refuse_faults(address: str, rows: pa.RecordBatch) -> None:
    for row in rows.filter(rows["problem"].is_valid()).slice(0, 1).to_pylist():
        raise SeqrecError(
            f"{address}, row {row['line']}: {row['problem']}. Mend or remove the row."
        )
