"""Each of the ranker's features against its definition, written plainly."""

from collections import defaultdict
from math import exp, log, log1p, sqrt

import numpy as np
import pyarrow as pa
import pytest
import torch

from seqrec_model.blend.names import FEATURES, GROUPS
from seqrec_model.blend.ranker import Ranker, load_ranker, save_ranker
from seqrec_model.blend.steering import Steer
from seqrec_model.data import neighbours as counted
from seqrec_model.data.catalogue import LABELS, Catalogue
from seqrec_model.data.counts import Counts
from seqrec_model.data.feedback import Feedback
from seqrec_model.data.track_counts import count_listeners, count_plays
from seqrec_model.data.vocabulary import keys_of
from seqrec_model.inference.query import resumed
from seqrec_model.inference.ranking import find_candidates, pool_of

KINDS = ("next", "previous", "ahead", "near", "next_lately", "near_lately")


class Situation:
    """A random session and profile, over few tracks so that they repeat and overlap."""

    def __init__(self, recommender, seed):
        rng, self.model = np.random.default_rng(seed), recommender.model
        ids = [f"t{n}" for n in (0, 1, 2, 3, 4, 30, 31, 32, 60, 240, 241, 480)]
        played, past = rng.choice(ids, rng.integers(1, 16)), rng.choice(ids, 80)
        if seed % 5 == 0:
            played[-2:] = played[-1]
        past_kinds, minutes = (
            rng.choice([0, 0, 1, 3], 80),
            np.sort(rng.integers(10**5, size=80))[::-1],
        )
        session = recommender.session(
            profile={
                "track_ids": past.tolist(),
                "feedback": past_kinds.tolist(),
                "age_minutes": minutes.tolist(),
            }
        )
        if seed:
            session.play(*({"track_id": t, "skipped": rng.random() < 0.3} for t in played.tolist()))
        self.query = resumed(self.model, session.query)
        self.pool = pool_of(
            self.model, self.query, find_candidates(self.model, self.query, set(GROUPS))
        )
        # The session's plays newest first, and the profile's oldest first.
        self.played = self.query.tracks.tolist()[::-1]
        self.past = self.model.known(keys_of(past.tolist())).tolist()
        self.past_positive, self.days = past_kinds < Feedback.SKIP, minutes / 1440
        units = self.model.vectors.units(np.array(self.played[:10]))
        self.directions = np.stack([units[0], units.mean(0)])
        self.past_cosines = list(map(self.cosines, self.past))

    def cosines(self, track):
        """To the last play, and to the session."""
        vector = self.model.vectors.embed(np.array([track]))[0]
        return self.directions @ vector / np.linalg.norm(vector)

    def counts(self, source, track):
        table = self.model.neighbours
        for place in range(*table.offsets[source : source + 2]):
            if table.tracks[place] == track:
                return dict(zip(KINDS, counted.COUNT_OF[table.counts[place]], strict=True))
        return None

    def same_artist(self, one, other):
        return 0 <= self.model.catalogue.artists[one] == self.model.catalogue.artists[other]


def network(s, track):
    model, row = s.model, s.model.rows[track]
    if row < 0:
        return {}
    rows = model.rows[s.pool.tracks]
    log_prob = model.network.output.log_probs(s.query.states[0], np.array([row]))[0]
    best = model.network.output.log_probs(s.query.states[0], rows[rows >= 0]).max()
    return {
        "known": 1,
        "log_prob": max(log_prob + 20, 0),
        "share_of_best": sqrt(exp(log_prob - best)),
        "prob_root": exp(log_prob) ** 0.25,
        "cosine_to_last": s.cosines(track)[0],
        "cosine_to_session": s.cosines(track)[1],
    }


def track_counts(s, track):
    return dict(zip(GROUPS["track"].__members__, s.model.counts.features[track], strict=True))


def neighbours(s, track):
    sums, plays = defaultdict(float), s.model.neighbours.plays
    for back, source in enumerate(s.played[:12]):
        if (count := s.counts(source, track)) is None:
            continue
        share = {
            k: n / (plays[source, 1] + 0.5 if "lately" in k else plays[source, 0] + 1)
            for k, n in count.items()
        }
        if back == 0:
            sums.update(share, next_count=count["next"] / 100)
        else:
            for kind in ("ahead", "next", "previous"):
                sums[f"earlier_{kind}"] += 0.6**back * share[kind]
        sums["recent_near"] += 0.6**back * share["near"]
        sums["all_near"] += 0.9**back * share["near"]
        sums["all_near_lately"] += 0.9**back * share["near_lately"]
        sums["near_cosine"] += (
            0.9**back * count["near"] / sqrt((plays[source, 0] + 1) * (plays[track, 0] + 1))
        )
        sums["sources"] += 0.9**back / 50
    return {name: log1p(50 * value) for name, value in sums.items()}


def history(s, track):
    def likeness(play, others):
        return sum(
            0.93 ** (abs(play - other) - 1) * 0.85 ** s.played.index(s.past[other])
            for other in others
            if s.past[other] in s.played
        )

    sums = defaultdict(float)
    for play in (play for play, heard in enumerate(s.past) if heard == track):
        before, lately = likeness(play, range(play)), 0.1 + exp(-s.days[play] / 21)
        around = (before + likeness(play, range(play + 1, len(s.past)))) / 10
        earlier = s.past[:play][::-1]
        if earlier[:1] == s.played[:1]:
            sums["after_last"] += lately / 4
            sums["after_last_two"] += lately / 4 * (play > 1 and earlier[:2] == s.played[:2])
            sums["after_last_in_context"] = max(sums["after_last_in_context"], lately * around)
        sums["two_after_recent"] += lately / 4 * (play > 1 and earlier[1] in s.played[:2])
        sums["around"] += lately * around
        sums["around_squared"] += lately * around**2
        sums["preceded"] += lately * before**2 / 25
        sums["most_around"] = max(sums["most_around"], around)
    return {name: log1p(50 * value) for name, value in sums.items()}


def habits(s, track):
    mine, lately = np.array(s.past) == track, np.exp(-s.days / 21)
    if not mine.any():
        return {}
    last, good = np.flatnonzero(mine)[-1], s.past_positive
    by_artist = np.array([s.same_artist(track, other) for other in s.past])
    return {
        "positive": log1p((mine & good).sum()),
        "negative": log1p((mine & ~good).sum()),
        "positive_lately": log1p(lately[mine & good].sum()),
        "negative_lately": log1p(lately[mine & ~good].sum()),
        "positive_of_newest": log1p(4 * np.exp(-np.arange(80)[::-1] / 300)[mine & good].sum()),
        "recency": 1 / log(s.days[last] + 3),
        "last_sign": 1 if good[last] else -1,
        "artist_lately": log1p(lately[by_artist & good].sum()),
    }


def session(s, track):
    found, genres = defaultdict(float), s.model.catalogue.genres
    if track in s.played:
        back = s.played.index(track)
        found.update(played=1, recency=1 / (back + 1), plays_since=log1p(back))
        found.update(is_last=back == 0)
        for _ in range(s.played.count(track) - 1):
            found["repeats"] += 1 / (1 + found["repeats"])
    for back, other in enumerate(s.played):
        fade = 0.85**back
        found["followed_last"] += fade * (
            other == track and s.played[back + 1 : back + 2] == s.played[:1]
        )
        if s.same_artist(track, other):
            found["artist"] += fade / 4
            if back < 2:
                found[("artist_of_last", "artist_of_second_last")[back]] = 1
        for level in (0, 1):
            if 0 <= genres[track, level] == genres[other, level]:
                found[f"genre_{level + 1}"] += fade / 4
    return found


def context(s, track):
    def mean(values):
        return np.average(values, weights=0.8 ** np.arange(len(s.played)))

    def usual(back, kind):
        count = back + 1 < min(len(s.played), 12) and s.counts(s.played[back + 1], s.played[back])
        return (
            sqrt(count[kind] / (s.model.neighbours.plays[s.played[back + 1], 0] + 1))
            if count
            else 0
        )

    backs = range(len(s.played))
    return {
        "familiar_share": mean([other in s.past for other in s.played]),
        "repeat_share": mean([s.played[back] in s.played[back + 1 :] for back in backs]),
        "same_artist_share": mean([*map(s.same_artist, s.played, s.played[1:]), False]),
        "usual_next": mean([usual(back, "next") for back in backs]),
        "usual_near": mean([usual(back, "near") for back in backs]),
        "last_usual_next": usual(0, "next"),
        "is_start": s.query.is_start,
        "length": log(len(s.played)),
        "last_track_plays": log1p(s.model.counts.plays[s.played[0]]),
        "profile_tracks": log1p(len(set(s.past))),
        "on_repeat": s.played[:1] == s.played[1:2],
    }


def attention(s, track):
    sums = defaultdict(float)
    for play in (play for play, heard in enumerate(s.past) if heard == track):
        lately = 0.1 + exp(-s.days[play] / 21)
        around = sum(
            0.1 * 0.8 ** (abs(play - other) - 1) * s.past_cosines[other][1]
            for other in range(80)
            if other != play
        )
        sums["positive" if s.past_positive[play] else "negative"] += lately / 10
        sums["newest"] = max(sums["newest"], lately / 10)
        sums["among_similar"] += lately * max(around, 0) ** 4
        for back, name in enumerate(("after_similar", "two_after_similar")[:play], 1):
            sums[name] += lately * exp(8 * (s.past_cosines[play - back][0] - 1)) / 4
    return {name: log1p(50 * value) for name, value in sums.items()}


def catalogue(s, track):
    liked = s.past_positive & np.array([s.same_artist(track, other) for other in s.past])
    ids = s.model.catalogue.labels["track_id"]
    number, last = (int(ids[int(each)].as_py()[1:]) for each in (track, s.played[0]))
    return {
        "unplayed": s.model.counts.plays[track] == 0,
        "next_on_album": number == last + 1 and number % 10 > 0,
        "artist_in_profile": log1p((0.1 + np.exp(-s.days / 21))[liked].sum()),
    }


DEFINITIONS = {"track": track_counts} | {
    definition.__name__: definition
    for definition in (network, neighbours, history, habits, session, context, attention, catalogue)
}


@pytest.fixture(scope="module")
def compared(recommender):
    """Return the pools' features and the definitions' values, each [candidates, features]."""
    ours, expected = [], []
    for situation in (Situation(recommender, seed) for seed in range(25)):
        for row, track in enumerate(situation.pool.tracks):
            if (
                row % 16 == 0
                or track in situation.past
                or not recommender.model.counts.plays[track]
            ):
                values = {
                    f"{group}.{name}": value
                    for group, definition in DEFINITIONS.items()
                    for name, value in definition(situation, track).items()
                }
                assert values.keys() <= set(FEATURES)
                ours.append(situation.pool.features[row])
                expected.append([values.get(name, 0) for name in FEATURES])
    return np.array(ours), np.array(expected, float)


@pytest.mark.parametrize("name", FEATURES)
def test_a_feature_equals_its_definition(compared, name):
    ours, expected = (values[:, FEATURES.index(name)] for values in compared)
    assert expected.any()
    np.testing.assert_allclose(ours, expected, rtol=1e-3, atol=2e-4)


def test_a_tracks_features_by_hand():
    """It is played 30, 4 and 1 days ago, once as a skip. Its artist's other is played today."""
    days = np.array([30, 4, 1])
    plays = {"user": np.array([1, 1, 2, 2, 2, 2]), "code": np.array([0, 0, 0, 1, 1, 1])}
    plays |= {"age_days": np.append(days, [0, 0, 0]), "kept": np.ones(6, bool)}
    plays["feedback"] = np.array([0, 3, 1, 0, 0, 0], np.uint8)
    labels = {name: ["same"] * 2 for name in ("track_id", *LABELS)}
    tracks = Catalogue.of(pa.table(labels | {"key": [0, 1]}))
    features = Counts.of(count_plays(plays, 2) | count_listeners(plays, 2), tracks).features[0]
    assert dict(zip(GROUPS["track"].__members__, features, strict=True)) == pytest.approx(
        {
            "plays": log1p(3),
            "listeners": log1p(2),
            "positive_share": log(3 / 5),
            "plays_3_days": log(np.exp(-days / 3).sum() + 0.01),
            "plays_21_days": log(np.exp(-days / 21).sum() + 0.01),
            "plays_21_days_or_none": log1p(np.exp(-days / 21).sum()),
            "days_since_first": log1p(30),
            "days_since_last": log1p(1),
            "artist_tracks": log1p(2),
            "place_in_artist": log1p(1),
        },
        rel=1e-5,
    )


def test_a_stored_ranker_reads_its_features_by_name(recommender, tmp_path):
    ranker, pool = recommender.model.ranker, Situation(recommender, 1).pool
    values = ranker.state_dict()
    for name in ("mean", "scale", "own.weight", "rivals.weight"):
        values[name] = torch.flip(values[name], [-1])
    save_ranker(Ranker(ranker.features[::-1], values), tmp_path)
    np.testing.assert_allclose(
        load_ranker(tmp_path).scores(pool.features, pool.steering),
        ranker.scores(pool.features, pool.steering),
        atol=1e-4,
    )


@pytest.mark.parametrize("count", [1, 7, 300])
def test_the_kernel_scores_a_pool_as_the_module_does(count):
    rng, names = np.random.default_rng(count), FEATURES[3:]
    features = (rng.random((count, len(FEATURES))) < 0.4) * rng.normal(size=(count, len(FEATURES)))
    features[:, -20:-10] = features[0, -20:-10]
    features, steering = features.astype(np.float32), rng.integers(2, size=(count, len(Steer)))
    ranker = Ranker.untrained(names, torch.randn(50, len(names)) + 1, count)
    torch.nn.init.normal_(ranker.outputs.weight)
    own, steering = torch.from_numpy(features[:, 3:]), steering.astype(np.float32)
    expected = ranker(own, own.amax(0, keepdim=True), torch.from_numpy(steering))
    for ours, theirs in zip(ranker.scores(features, steering), expected, strict=True):
        np.testing.assert_allclose(ours, theirs.detach(), rtol=1e-3, atol=1e-3)
