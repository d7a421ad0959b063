"""Seeded listening logs with something to learn, at any size.

Tracks come in albums of ten, three albums to an artist, and each artist has a style. A listener
likes two styles, picks albums by Zipf popularity, tends to play on in album order, and skips what
is not to their taste. Some sessions are too short, too long, or all skipped.
"""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

from seqrec_jobs.storage import files, schemas
from seqrec_jobs.storage.columns import Columns, concatenate, take
from seqrec_jobs.storage.days import day_number, day_of
from seqrec_model.data.counts import DAY_MS
from seqrec_model.errors import SeqrecError
from seqrec_model.runtime.arrays import Array, offsets_of

ALBUM, ARTIST = 10, 30
GENRES = ("rock", "pop", "jazz", "hip hop", "country", "electronic", "folk", "classical")
SLOTS = 4
"""A listener has at most this many sessions a day, six hours apart."""
MEAN_PLAYS = 16


@dataclass(frozen=True)
class World:
    tracks: int
    listeners: int
    seed: int

    @property
    def styles(self) -> int:
        return min(max(self.tracks // (4 * ARTIST), 1), 64)

    def sessions(self, day: int, count: int) -> Columns:
        """Return the plays of `count` sessions that start on a day, session by session."""
        rng = np.random.default_rng([self.seed, day])
        user, slot = np.divmod(rng.choice(self.listeners * SLOTS, count, replace=False), SLOTS)
        kind = rng.choice(4, count, p=[0.8, 0.14, 0.02, 0.04])  # usual, short, long, all skipped
        lengths = rng.integers(np.array([5, 1, 51, 5])[kind], np.array([31, 5, 66, 9])[kind])
        session, firsts = np.repeat(np.arange(count), lengths), offsets_of(lengths)[:-1]
        plays = len(session)

        tastes = (user * 7919 + rng.integers(2, size=count) * (user // 3 + 1)) % self.styles
        stray = rng.random(plays) < 0.12
        jumps = stray | np.roll(stray, 1) | (rng.random(plays) < 0.3)
        jumps[firsts] = True
        style = np.where(stray, rng.integers(self.styles, size=plays), tastes[session])
        # Artists take turns at the styles, and within a style a track's rank is log-uniform.
        rank = np.expm1(rng.random(plays) * np.log1p(self.tracks / self.styles)).astype(np.int64)
        picked = ((rank // ARTIST * self.styles + style) * ARTIST + rank % ARTIST) % self.tracks
        jump = np.maximum.accumulate(np.where(jumps, np.arange(plays), 0))
        onward = (picked[jump] + np.arange(plays) - jump) % ALBUM
        track = (picked[jump] // ALBUM * ALBUM + onward) % self.tracks

        chance, restless = rng.random(plays), kind[session] == 3
        skipped = restless | (chance < np.where(style == tastes[session], 0.08, 0.9))
        short = rng.integers(300, np.where(restless, 5000, 25_000))
        ms = np.where(skipped, short, 120_000 + track * 7717 % 120_000)
        elapsed = offsets_of(ms + 1000)
        opening = day * DAY_MS + slot * (DAY_MS // SLOTS) + user * 104_729_123 % (DAY_MS // SLOTS)
        opening += rng.integers(1_200_000, size=count)
        chance = rng.random(plays)
        return {
            "user": user[session],
            "track": track,
            "start": opening[session] + elapsed[:-1] - elapsed[firsts][session],
            "ms_played": ms.astype(np.int32),
            "liked": ~skipped & (chance < 0.04),
            "downloaded": ~skipped & (chance > 0.98),
            "skipped": skipped,
            "deleted": skipped & stray & (chance < 0.05),
        }

    def catalogue(self) -> pa.Table:
        track = np.arange(self.tracks)
        style = track // ARTIST % self.styles
        genre = pa.array(GENRES).take(style % len(GENRES))
        era = pa.array(["modern ", "early "]).take(style // 8 % 2)
        place = pa.array(["city ", "coast ", "north ", "south "]).take(style // 16)
        columns = {
            "track_id": _named("t", track),
            "title": _join(_named("Album ", track // ALBUM), _named(", No. ", track % ALBUM + 1)),
            "artist": _named("Artist ", track // ARTIST),
            "album": _named("Album ", track // ALBUM),
            "track_number": track % ALBUM + 1,
            "genre_1": genre,
            "genre_2": _join(era, genre),
            "genre_3": _join(place, era, genre),
        }
        return pa.table(columns)


def synth(
    output: str, *, plays: int, tracks: int, days: int, end: date, seed: int
) -> dict[str, str]:
    """Write exactly `plays` plays, a file for each of the `days` before `end`, and the tracks."""
    if days < 1 or plays < days or tracks < 2 or seed < 0:
        raise SeqrecError(
            "synth needs a day or more, a play per day, two tracks and a seed of 0 or more."
        )
    paths = {"plays": f"{output}/plays", "tracks": f"{output}/tracks.parquet"}
    if files.entries(paths["plays"]) or files.read_bytes(paths["tracks"]) is not None:
        raise SeqrecError(
            f"{output} already holds plays or tracks. Remove them, or name another folder."
        )
    count = int(1.3 * plays / days / MEAN_PLAYS) + 20  # more sessions than a day needs
    world, first = World(tracks, count, seed), day_number(end) - days
    files.write_parquet(paths["tracks"], world.catalogue(), use_dictionary=True)
    spill = take(world.sessions(first, 1), slice(0))
    for day in tqdm(range(first, first + days), "Days", leave=False, disable=None):
        quota = plays // days + (day - first < plays % days)
        drawn = concatenate([spill, world.sessions(day, count)])
        today = drawn["start"] < (day + 1) * DAY_MS
        used = np.cumsum(today) - today < quota
        _write(f"{paths['plays']}/date={day_of(day)}/part-0.parquet", take(drawn, used & today))
        spill = take(drawn, used & ~today)  # sessions that go on past midnight
    return paths


def _write(address: str, plays: Columns) -> None:
    plays = take(plays, np.argsort(plays["start"], kind="stable"))
    ids = {"user_id": _named("u", plays.pop("user")), "track_id": _named("t", plays.pop("track"))}
    played_at = pa.array(plays.pop("start"), schemas.TIME)
    files.write_parquet(address, pa.table(ids | {"played_at": played_at} | plays))


def _named(prefix: str, numbers: Array) -> pa.Array:
    return _join(prefix, pa.array(numbers).cast(pa.string()))


def _join(*parts: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
