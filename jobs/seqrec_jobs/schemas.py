"""What the reader gives and the Spark stages take."""

import pyarrow as pa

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
        (name, pa.string())
        for name in ("track_id", "title", "artist", "genre_1", "genre_2", "genre_3")
    ]
)
