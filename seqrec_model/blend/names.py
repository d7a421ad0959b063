"""The ranker's features, by name. Each group's members are its columns, in order.

A ranker is stored with the names that it was fitted on. So features may be added or reordered, but
one that a stored ranker reads must keep its name and its meaning. None depends on the session's
feedback, which acts through `steering` alone.
"""

from enum import IntEnum, auto


class Columns(IntEnum):
    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[int]) -> int:
        return count


class FromNetwork(Columns):
    """All zero for a track that the network lacks."""

    known = auto()
    log_prob = auto()  # above a floor of -20
    share_of_best = auto()  # its square root, among the candidates
    prob_root = auto()  # the fourth root
    cosine_to_last = auto()
    cosine_to_session = auto()  # the mean over its last 10 plays


class FromTrack(Columns):
    """Logs of what all listeners did. These are the columns of `Counts.features`."""

    plays = auto()
    listeners = auto()
    positive_share = auto()
    plays_3_days = auto()  # faded with that time constant
    plays_21_days = auto()
    plays_21_days_or_none = auto()  # log(1 + n), which does not spread the rarely played
    days_since_first = auto()
    days_since_last = auto()
    artist_tracks = auto()
    place_in_artist = auto()  # by plays of late


class FromNeighbours(Columns):
    """How often the candidate was played around the session's tracks, per play of those."""

    next = auto()  # up to `near_lately`: around the last play alone
    next_count = auto()  # not per play
    ahead = auto()
    next_lately = auto()
    previous = auto()
    near = auto()
    near_lately = auto()
    earlier_ahead = auto()  # around the plays before the last, fading fast
    earlier_next = auto()
    earlier_previous = auto()
    recent_near = auto()  # around all of them, fading fast
    all_near = auto()  # from here on, fading slowly
    all_near_lately = auto()
    near_cosine = auto()  # per play of both tracks
    sources = auto()  # how many of the plays have it as a neighbour


class FromHistory(Columns):
    """The candidate's plays in stretches of the listener's history that are like the session."""

    after_last = auto()
    after_last_two = auto()
    after_last_in_context = auto()
    two_after_recent = auto()
    around = auto()
    around_squared = auto()
    preceded = auto()
    most_around = auto()


class FromHabits(Columns):
    """The listener's own plays of the candidate."""

    positive = auto()
    negative = auto()
    positive_lately = auto()
    negative_lately = auto()
    positive_of_newest = auto()  # faded by plays since, not by days
    recency = auto()
    last_sign = auto()
    artist_lately = auto()


class FromSession(Columns):
    """The candidate beside the session's own plays."""

    played = auto()
    recency = auto()
    plays_since = auto()
    is_last = auto()
    repeats = auto()
    followed_last = auto()
    artist = auto()
    artist_of_last = auto()
    artist_of_second_last = auto()
    genre_1 = auto()
    genre_2 = auto()


class FromContext(Columns):
    """The session itself, the same for every candidate."""

    familiar_share = auto()
    repeat_share = auto()
    same_artist_share = auto()
    usual_next = auto()
    usual_near = auto()
    last_usual_next = auto()
    length = auto()
    last_track_plays = auto()
    profile_tracks = auto()
    on_repeat = auto()
    is_start = auto()  # there is no session yet, so the profile's last plays stand in for one


class FromAttention(Columns):
    """The network's attention on the candidate's plays in the profile."""

    positive = auto()
    negative = auto()
    newest = auto()
    among_similar = auto()
    after_similar = auto()
    two_after_similar = auto()


class FromCatalogue(Columns):
    """The candidate's place among its artist's tracks."""

    unplayed = auto()
    next_on_album = auto()
    artist_in_profile = auto()  # the listener's positive plays of the artist, old ones fading


GROUPS: dict[str, type[Columns]] = {
    "network": FromNetwork,
    "track": FromTrack,
    "neighbours": FromNeighbours,
    "history": FromHistory,
    "habits": FromHabits,
    "session": FromSession,
    "context": FromContext,
    "attention": FromAttention,
    "catalogue": FromCatalogue,
}
FEATURES = tuple(f"{group}.{column.name}" for group, kind in GROUPS.items() for column in kind)
BLEND = tuple(name for name in FEATURES if not name.startswith("attention."))
"""What the blend's ranker reads."""
HEAD = (
    *(
        name
        for name in FEATURES
        if name.startswith(("network.", "session.", "attention.", "catalogue."))
    ),
    *(f"track.{name}" for name in ("plays", "artist_tracks", "place_in_artist")),
    *(name for name in FEATURES if name.startswith("context.") and "usual" not in name),
)
"""What the network's own head reads, where the blend is off: no count of tracks played together."""


def columns_of(group: str) -> slice:
    start = FEATURES.index(f"{group}.{GROUPS[group](0).name}")
    return slice(start, start + len(GROUPS[group]))
