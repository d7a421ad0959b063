"""A listener's profile as arrays."""

from typing import NamedTuple

from seqrec_model.runtime.arrays import Array


class Played(NamedTuple):
    """A row of the profile table, with catalogue indices for ids."""

    tracks: Array
    feedback: Array
    age_minutes: Array
    disliked: Array
