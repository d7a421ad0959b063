"""What a play says about the listener's liking for its track."""

from enum import IntEnum, IntFlag

import numpy as np

from seqrec_model.runtime.arrays import Array

NO_DURATION = -1


class Feedback(IntEnum):
    LISTEN = 0
    LIKE = 1
    DOWNLOAD = 2
    SKIP = 3
    DELETE = 4


class Flag(IntFlag):
    """A play's boolean columns as bits. These values are stored in tables."""

    liked = 1
    downloaded = 2
    skipped = 4
    deleted = 8


_PRECEDENCE = {
    Flag.deleted: Feedback.DELETE,
    Flag.liked: Feedback.LIKE,
    Flag.downloaded: Feedback.DOWNLOAD,
    Flag.skipped: Feedback.SKIP,
}
_BY_FLAGS = np.array(
    [next((kind for flag, kind in _PRECEDENCE.items() if bits & flag), 0) for bits in range(16)],
    np.uint8,
)


def classify(ms_played: Array, flags: Array, listen_seconds: float) -> Array:
    """Name each play's feedback: delete, then like or download, then skip flag, then duration."""
    short = (ms_played != NO_DURATION) & (ms_played < listen_seconds * 1000)
    feedback: Array = _BY_FLAGS[flags | short.view(np.uint8) * np.uint8(Flag.skipped)]
    return feedback


def is_positive(feedback: Array) -> Array:
    return feedback < Feedback.SKIP.value


def standing_dislikes(tracks: Array, feedback: Array) -> Array:
    """Return the disliked tracks, oldest first. Only a like or a download ends a dislike."""
    if Feedback.DELETE.value not in feedback:
        return tracks[:0]
    said = np.flatnonzero((feedback != Feedback.LISTEN.value) & (feedback != Feedback.SKIP.value))
    last = np.sort(list(dict(zip(tracks[said].tolist(), said.tolist(), strict=True)).values()))
    standing: Array = tracks[last[feedback[last] == Feedback.DELETE.value]]
    return standing
