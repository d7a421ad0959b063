"""The columns of what the reader gives, and of every stored table."""

from collections.abc import Iterable

import pyarrow as pa

from seqrec_model.data.counts import TOTALS

TIME = pa.timestamp("ms", tz="UTC")

PLAYS = pa.schema(
    [
        ("user_id", pa.string()),
        ("track_id", pa.string()),
        ("played_at", TIME),
        ("ms_played", pa.int32()),  # null where the source does not say; so are the flags
        ("liked", pa.bool_()),
        ("downloaded", pa.bool_()),
        ("skipped", pa.bool_()),
        ("deleted", pa.bool_()),
        ("title", pa.string()),
        ("artist", pa.string()),
    ]
)
SAME_PLAY = ("user_id", "track_id", "played_at", "ms_played")
"""Rows that agree on these are one play."""

EVENTS = pa.schema(
    [
        ("user_id", pa.string()),
        ("track_id", pa.string()),
        ("at", TIME),
        ("flag", pa.string()),  # liked, downloaded or deleted
        ("value", pa.bool_()),  # false takes the flag back, as an unlike does
    ]
)

REJECTED = pa.schema(
    [("file", pa.string()), ("row", pa.int64()), ("reason", pa.string()), ("content", pa.string())]
)

TRACKS = pa.schema(
    [
        *(
            (name, pa.string())
            for name in ("track_id", "title", "artist", "genre_1", "genre_2", "genre_3", "album")
        ),
        ("track_number", pa.int32()),
        ("available", pa.bool_()),
    ]
)

# In tables, `user`, `track` and `key` are 64-bit keys of ids, `start` is in Unix milliseconds, `ms`
# is the duration or NO_DURATION, and `flags` has the bits of `Flag`.

_MOMENT = [("user", pa.int64()), ("track", pa.int64()), ("start", pa.int64())]
KEYED_PLAYS = pa.schema([*_MOMENT, ("ms", pa.int32()), ("flags", pa.uint8())])
KEYED_EVENTS = pa.schema([*_MOMENT, ("flag", pa.uint8()), ("value", pa.bool_())])
LISTENER_IDS = pa.schema([("key", pa.int64()), ("user_id", pa.string())])
TRACK_IDS = pa.schema([("key", pa.int64()), *map(TRACKS.field, ("track_id", "title", "artist"))])

DAY = KEYED_PLAYS.append(pa.field("opens", pa.bool_()))
"""Sorted by listener and time. `opens` marks the first play of a session."""
JUDGED = pa.schema(
    [
        *_MOMENT,
        *((name, pa.uint8()) for name in ("flags", "feedback", "subset")),
        *((name, pa.bool_()) for name in ("opens", "opens_piece")),
    ]
)
"""A week's plays, in the same order. `flags` are the plays' own; `feedback` heeds events too."""

_FEEDBACK = ("feedback", pa.list_(pa.uint8()))
SEQUENCES = pa.schema([("tracks", pa.list_(pa.int64())), _FEEDBACK])
"""A row per session. Its tracks are keys; in format 1, catalogue indices."""
CASES = pa.schema([*SEQUENCES, ("user_id", pa.string()), ("opens", pa.bool_())])
"""A long session is cut into rows, and `opens` marks its first. Format 1 lacks that column."""
PROFILES = pa.schema(
    [
        ("user_id", pa.string()),
        ("track_ids", pa.list_(pa.string())),
        _FEEDBACK,
        ("age_minutes", pa.list_(pa.int32())),
        ("disliked", pa.list_(pa.string())),  # not in format 1
    ]
)
PLAYED = pa.schema(
    [
        ("key", pa.int64()),
        ("tracks", pa.list_(pa.int32())),
        _FEEDBACK,
        PROFILES.field("age_minutes"),
        ("disliked", pa.list_(pa.int32())),
    ]
)
"""The same by the listener's key, with catalogue indices. Format 1 has no such files."""
NEIGHBOURS = pa.schema(
    [
        ("tracks", pa.large_list(pa.int32())),
        ("counts", pa.large_binary()),
        ("plays", pa.float32()),
        ("plays_lately", pa.float32()),
    ]
)

_RANKED = pa.list_(pa.struct([("track_id", pa.string()), ("score", pa.float32())]))
PUBLISHED = pa.schema(
    [
        ("user_id", pa.string()),
        ("tracks", _RANKED),
        ("playlist", _RANKED),
        ("model_version", pa.int32()),
    ]
)


CATALOGUE = "catalogue.parquet"


def catalogue_schema(periods: Iterable[str]) -> pa.Schema:
    """A row per track, sorted by key, with its totals in each period.

    `listed` marks those in the tracks file. Format 1 lacks the columns from `album` to there.
    """
    totals = [(f"{period}.{name}", pa.float32()) for period in periods for name in TOTALS]
    return pa.schema([("key", pa.int64()), *TRACKS, ("listed", pa.bool_()), *totals])


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Return the schema's columns. One that is missing, or does not fit its type, is an error."""
    return table.select(schema.names).cast(schema.with_metadata(table.schema.metadata or {}))
