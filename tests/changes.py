"""What can happen to a day's logs, as functions of a data frame."""

import numpy as np
import pandas as pd


def _random(rows):
    return np.random.default_rng(len(rows) + int(rows.ms_played.sum()))


def bad_join(rows):
    return rows.assign(track_id="x" + rows.track_id)


def half_bad_join(rows):
    return rows.assign(
        track_id=rows.track_id.mask(_random(rows).random(len(rows)) < 0.55, "x" + rows.track_id)
    )


def wrong_join(rows):
    """Each track gets the id of another."""
    ids = rows.track_id.unique()
    return rows.assign(
        track_id=rows.track_id.map(dict(zip(ids, _random(rows).permutation(ids), strict=True)))
    )


def shuffled(column):
    return lambda rows: rows.assign(**{column: _random(rows).permutation(rows[column])})


def half_shuffled(rows):
    chosen = _random(rows).random(len(rows)) < 0.5
    return rows.assign(track_id=rows.track_id.mask(chosen, shuffled("track_id")(rows).track_id))


def one_listener(rows):
    return rows.assign(user_id="unknown")


def in_seconds(rows):
    return rows.assign(ms_played=rows.ms_played // 1000)


def no_feedback(rows):
    return rows[["user_id", "track_id", "played_at"]]


def busy(times):
    return lambda rows: pd.concat(
        rows.assign(user_id=rows.user_id + "+" * copy) for copy in range(times)
    )


def quiet(share):
    """Keep that share of the listeners."""

    def change(rows):
        listeners = _random(rows).permutation(rows.user_id.unique())
        return rows[rows.user_id.isin(listeners[: max(int(share * len(listeners)), 1)])]

    return change


def releases(albums_in_ten):
    """So many albums in ten are new, and played as the old ones were."""

    def change(rows):
        new = (rows.track_id.str[1:].astype(int) // 10 * 7 + 3) % 10 < albums_in_ten
        return rows.assign(track_id=rows.track_id.mask(new, "new-" + rows.track_id))

    return change
