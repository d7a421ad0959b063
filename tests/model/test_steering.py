"""Feedback steers answers, whatever the logs were."""

from dataclasses import replace

import numpy as np
import pytest

from seqrec_model.blend import ranker, steering
from seqrec_model.blend.names import HEAD
from seqrec_model.evaluation.obedience import disobedience, pulls, well_played_pairs
from seqrec_model.inference import ranking
from seqrec_model.recommender import Recommender
from tests.model import bundles

BUILDS = {
    "every kind of feedback": lambda: bundles.recommender(),
    "no blend": lambda: bundles.recommender(features=HEAD),
    "no ranker": lambda: Recommender(replace(bundles.recommender().model, ranker=None)),
    "no feedback and no tracks file": lambda: bundles.recommender(1, (), labelled=False),
    "skips only": lambda: bundles.recommender(2, ("skipped",)),
}


def marked(flag, *tracks):
    return [{"track_id": f"t{track}", flag: True} for track in tracks]


def by_artist(answer, artist):
    return sum(int(track["track_id"][1:]) // 30 == artist for track in answer["tracks"])


@pytest.mark.parametrize("build", BUILDS)
def test_likes_pull_hardest_and_dislikes_least(build):
    recommender = BUILDS[build]()
    found = pulls(recommender, well_played_pairs(recommender.model, 30))
    for counts in found.values():
        like, listen, skip, dislike = counts.mean(0)
        assert like >= listen > skip >= dislike
        if "no tracks file" not in build:  # then it holds for each pair, too
            assert (np.diff(counts, axis=1) <= 0).all()
    _, listen, skip, dislike = found[3].mean(0)
    assert skip <= listen / 2
    assert dislike <= 0.5
    assert disobedience(recommender) is None


def test_the_check_for_promotion_notices_a_model_that_does_not_obey(recommender, monkeypatch):
    monkeypatch.setattr(ranking, "USUAL", -steering.USUAL)
    assert "tracks like them" in disobedience(Recommender(replace(recommender.model, ranker=None)))


@pytest.mark.parametrize("playlist", [False, True])
@pytest.mark.parametrize("flag", ["skipped", "deleted"])
def test_what_was_liked_comes_back_and_stays(either, flag, playlist):
    options = {"k": 10, "playlist": playlist, "max_per_artist": 0, "repeats": False}
    answer = either.answer(
        {"plays": [*marked("liked", 30, 31), *marked(flag, 60, 61, 62)], **options}
    )
    assert by_artist(answer, 1) >= 5
    assert by_artist(answer, 2) <= (flag == "skipped")


def test_dislikes_last_through_the_profile_however_many_follow(either):
    def count(disliked):
        profile = {"track_ids": [], "feedback": [], "age_minutes": []}
        profile["disliked"] = [f"t{track}" for track in disliked]
        return by_artist(either.recommend(["t30"], profile=profile), 1)

    assert count([55, 56, 57]) < count([]) / 2
    assert count([55, 56, 57, *range(600, 640)]) < count(range(600, 640))


@pytest.mark.parametrize("opening", [[], ["t0", "t1"]], ids=str)
def test_a_genre_is_pulled_and_pushed(either, opening):
    """Artists 1, 11, 21 and 31 are of one genre."""

    def pull(flag):
        plays = [*opening, *marked(flag, 30, 330, 630)]
        answer = either.recommend(plays, 20)
        return sum(by_artist(answer, n) for n in (1, 11, 21, 31)), either.genres(plays)["pop"]

    found = np.array([pull(flag) for flag in ("liked", "track_ms", "skipped", "deleted")])
    assert (np.diff(found, axis=0) <= 0).all()  # `track_ms` says nothing: those are listens
    assert found[2, 1] < found[1, 1] / 2
    assert not opening or found[2, 0] < found[1, 0]
    assert found[3, 0] <= 2


def test_no_weights_can_reverse_a_push(recommender):
    rng, fitted = np.random.default_rng(0), recommender.model.ranker
    values = {name: -30 * value for name, value in fitted.state_dict().items()}
    features = rng.standard_normal((len(steering.Steer), len(ranker.FEATURES)), np.float32)
    _, shifts = ranker.Ranker(fitted.features, values).scores(
        features, np.eye(len(features), dtype=np.float32)
    )
    assert (shifts / steering.LEAST >= 1).all()
