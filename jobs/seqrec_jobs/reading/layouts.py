"""Each input format, as data."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from seqrec_jobs.config.names import FIELDS
from seqrec_jobs.reading.delimited import Header


@dataclass(frozen=True)
class Layout:
    format: str
    columns: Mapping[str, tuple[str, ...]]
    """The source's names for each of our fields, the preferred one first."""
    needs: tuple[str, ...] = ()
    """The fields by which a file is known to have this layout."""
    ignore: Mapping[str, str] = field(default_factory=dict)
    """Reasons to leave a row out, each with an SQL condition on the fields as text."""
    skipped: str = ""
    """An SQL condition that also marks a play as skipped."""
    started: str = ""
    """SQL for a Unix time that, where there is one, is the start whatever the other times say."""
    may_be_newest_first: bool = False


# The services' own ids are missing from some rows or some kinds of export, so that one song would
# have two. Artist and title are always there.
LAYOUTS = (
    Layout(
        "plays",
        {name: (name,) for name in FIELDS}
        | {
            "artist": ("artist", "artist_name"),
            "title": ("title", "track_name", "track_title"),
            "event": ("event", "event_type", "action"),
        },
    ),
    Layout(
        "spotify",
        {
            "user_id": ("username",),
            "ended_at": ("ts",),
            "ms_played": ("ms_played",),
            "artist": ("master_metadata_album_artist_name",),
            "title": ("master_metadata_track_name",),
            "skipped": ("skipped",),
            "reason_end": ("reason_end",),
            "private": ("incognito_mode",),
            "offline": ("offline",),
            "offline_at": ("offline_timestamp",),
        },
        needs=("ended_at", "ms_played", "title"),
        ignore={
            "not a track (podcast, audiobook or video)": "{title} IS NULL",
            "private session": "lower({private}) IN ('true', '1')",
        },
        skipped="lower({reason_end}) IN ('fwdbtn', 'backbtn', 'endplay')",
        # `ts` is then when the device next synced. Some exports have 0 or 1 for "unknown".
        started="CASE WHEN lower({offline}) IN ('true', '1') AND length({offline_at}) >= 10 "
        "THEN {offline_at} END",
    ),
    Layout(
        "spotify",
        {
            "ended_at": ("endTime",),
            "ms_played": ("msPlayed",),
            "artist": ("artistName",),
            "title": ("trackName",),
        },
        needs=("ended_at", "ms_played", "title"),
        ignore={"unknown track": "{artist} = 'Unknown Artist' AND {title} = 'Unknown Track'"},
    ),
    Layout(
        "spotify",
        {
            "ended_at": ("endTime",),
            "ms_played": ("msPlayed",),
            "artist": ("podcastName", "authorName"),
            "title": ("episodeName", "chapterName", "audiobookName"),
        },
        needs=("ended_at", "ms_played", "title"),
        ignore={"not a track (podcast, audiobook or video)": "true"},
    ),
    Layout(
        "listenbrainz",
        {
            "user_id": ("user_name", "user_id"),
            "played_at": ("listened_at",),
            "artist": ("track_metadata.artist_name", "artist_name"),
            "title": ("track_metadata.track_name", "recording_name", "track_name"),
        },
        needs=("played_at", "artist", "title"),
        may_be_newest_first=True,
    ),
    Layout(
        "lastfm",
        {
            "user_id": ("user_id", "user", "username"),
            "played_at": ("uts", "utc_time", "timestamp", "date"),
            "artist": ("artist", "artist_name"),
            "title": ("track", "track_name", "title"),
        },
        needs=("played_at", "artist", "title"),
        may_be_newest_first=True,
    ),
)

HEADERLESS = {
    r"[^\t]+\t\d{4}-\d\d-\d\d[T ][^\t]+\t[-\da-f]*\t[^\t]*\t[-\da-f]*\t[^\t]*\t?": Header(
        ("user", "timestamp", "artist_mbid", "artist", "track_mbid", "track"), "\t", quoted=False
    ),
    r'.+,"?\d\d \w{3} \d{4},? \d\d:\d\d"?': Header(("artist", "album", "track", "utc_time"), ","),
}
"""Last.fm-1K, and the commonest Last.fm exporter, by what their rows look like."""

SPOTIFY_ACCOUNT = re.compile(r"/StreamingHistory(_music_)?\d[^/]*$", re.IGNORECASE)
SPOTIFY_EXTENDED = re.compile(r"/(Streaming_History_Audio|endsong)[^/]*$", re.IGNORECASE)

COMPANIONS = {
    "spotify": re.compile(
        r"(Playlist\d+|PlaylistInABottle|YourLibrary|Userdata|User(Address|Prompts|Attributes)"
        r"|Identity|Identifiers|Follow|Inferences|Marquee|Payments|Purchases|SearchQueries"
        r"|Wrapped\d+|YourSoundCapsule|DuoNewFamily|FamilyPlan|PodcastInteractivity\w*|MessageData"
        r"|CustomerServiceHistory\w*|VoiceInput\w*|AgentGateway|TasteProfile\w*)\.json"
    ),
    "listenbrainz": re.compile(r"user\.json|(feedback|pinned_recording)\.jsonl"),
}
"""The files in a service's download that hold no listens."""
MAY_BE_COMPANION = re.compile(r"(?!.*(history|endsong|listen|scrobble))\D.*\.jsonl?", re.IGNORECASE)

_MONTH, _DAY = "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
PARTITION = re.compile(
    rf"""/(
        (199\d|20[0-3]\d) (([-/]\d\d?){{1,3}} | {_MONTH}({_DAY}(\d\d)?)?)? | [^/]*=[^/]*
    )$""",
    re.VERBOSE,
)
"""A last folder that is a date or a `name=value`."""
NOT_A_PERSON = re.compile(
    r"""/(
        (my_?data|my_spotify_data|spotify[ _](account[ _]data|extended[ _]streaming[ _]history))
            ([ _-]\(?\d+\)?)?
        | (spotify|last\.?fm|listenbrainz|listens|plays|(un)?(dis)?likes|data|exports?)
            ([ ]\(?\d+\)?)?
    )$|"""
    + PARTITION.pattern,
    re.VERBOSE | re.IGNORECASE,
)
"""A last folder that the services, or a date, gave its name to."""
