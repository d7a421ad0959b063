"""Our names for columns and events, and when two names are the same."""

import unicodedata
from functools import lru_cache

FLAGS = ("liked", "downloaded", "skipped", "deleted")
DURATIONS = ("ms_played", "seconds_played", "percent_played", "fraction_played")
LENGTHS = ("track_ms", "track_seconds")
FIELDS = (
    *("user_id", "track_id", "artist", "title", "played_at", "ended_at", "event"),
    *DURATIONS,
    *LENGTHS,
    *FLAGS,
)

EVENT_WORDS = {
    "play": ("play", "played", "listen", "listened", "stream", "streamed", "scrobble"),
    "skip": ("skip", "skipped"),
    "like": ("like", "liked", "love", "loved", "favorite", "favourite", "thumbsup"),
    "unlike": ("unlike", "unliked", "unlove", "unfavorite", "unfavourite"),
    "download": ("download", "downloaded"),
    "undownload": ("undownload",),
    "delete": ("delete", "deleted", "dislike", "disliked", "ban", "banned", "thumbsdown"),
    "undelete": ("undelete", "undislike", "unban"),
    "ignore": (),
}
"""What a row of an event log can be, and the words for it that need no setting."""

EVENT_FLAGS = {
    "like": ("liked", True),
    "unlike": ("liked", False),
    "download": ("downloaded", True),
    "undownload": ("downloaded", False),
    "delete": ("deleted", True),
    "undelete": ("deleted", False),
}


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """Reduce a name to its letters and digits: `Played At`, `playedAt` and `played_at` agree."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))
