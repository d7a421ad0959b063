"""The Python API, on a small model."""

import json
import re
import shutil
from collections import Counter
from dataclasses import asdict, replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import seqrec
from seqrec_model.blend.names import BLEND
from seqrec_model.data.catalogue import Catalogue
from seqrec_model.data.sessions import Sessions
from seqrec_model.data.vocabulary import keys_of
from seqrec_model.evaluation.cases import Holdout
from seqrec_model.evaluation.metrics import standard_error, summarise
from seqrec_model.evaluation.scoring import score, systems_of
from seqrec_model.inference import session as session_module
from seqrec_model.network.storage import save_network
from seqrec_model.runtime import workers
from seqrec_model.training.ranker import examples_of, fit_ranker
from tests.model import bundles, making

IDS = st.integers(0, 1250).map("t{}".format)


def ids(answer):
    return [track["track_id"] for track in answer["tracks"]]


@settings(max_examples=40)
@given(
    plays=st.lists(IDS, max_size=8),
    exclude=st.lists(IDS, max_size=300),
    k=st.integers(1, 30),
    genre=st.sampled_from([None, "Jazz", "modern rock"]),
    cap=st.sampled_from([None, 1, 2]),
    playlist=st.booleans(),
)
def test_any_request_gets_as_many_allowed_tracks_as_the_catalogue_has(
    either, plays, exclude, k, genre, cap, playlist
):
    decoding = {"exclude": exclude, "genre": genre, "max_per_artist": cap, "playlist": playlist}
    answer = either.answer({"plays": plays, "k": k, "user_id": "u3", **decoding})
    session = either.session(user_id="u3")
    banned = {*exclude, *(plays if playlist else [])}
    allowed = {
        row["track_id"]: row["artist"]
        for index, row in enumerate(either.model.catalogue.labels.to_pylist())
        if row["track_id"] not in banned
        and index not in session.query.history.disliked
        and (genre is None or genre.lower() in (row["genre_1"], row["genre_2"]))
    }
    most = cap or (3 if playlist else k)
    room = sum(min(count, most) for count in Counter(allowed.values()).values())
    assert len(set(ids(answer))) == len(ids(answer)) == min(k, room)
    assert max(Counter(allowed[track] for track in ids(answer)).values()) <= most
    scores = [track["score"] for track in answer["tracks"]]
    assert playlist or scores == sorted(scores, reverse=True)


def test_album_order_is_learnt_and_a_playlist_feeds_each_track_back(either, monkeypatch):
    monkeypatch.setattr(session_module, "SEED_PULL", 0)
    assert ids(either.recommend(["t2", "t3"]))[0] == "t4"
    played = ["t2"]
    for track in ids(either.playlist(played, 6, max_per_artist=0)):
        assert ids(either.recommend(played, 1, repeats=False)) == [track]
        played.append(track)


def test_playlists_are_pulled_toward_their_seeds(either, monkeypatch):
    model = either.model

    def closeness(seed):
        vectors = model.vectors.units(model.known(keys_of([seed, *ids(either.playlist([seed]))])))
        return (vectors[1:] @ vectors[0]).mean()

    seeds = [f"t{30 * artist}" for artist in range(6)]
    pulled = sum(map(closeness, seeds))
    monkeypatch.setattr(session_module, "SEED_PULL", 0)
    assert pulled > sum(map(closeness, seeds))


def with_catalogue(recommender, **columns):
    """Give each column as a function of the track's number."""
    old = recommender.model.catalogue
    table = old.labels.to_pydict() | {"key": old.keys}
    numbers = [int(track[1:]) for track in table["track_id"]]
    table |= {name: list(map(column, numbers)) for name, column in columns.items()}
    return seqrec.Recommender(replace(recommender.model, catalogue=Catalogue.of(pa.table(table))))


def test_a_ban_covers_a_songs_other_ids(either):
    twins = with_catalogue(either, title=lambda n: f"{'Song' if n % 2 else 'SONG'} {n // 2}")
    assert len({int(track[1:]) // 2 for track in ["t2", *ids(twins.playlist(["t2"], 30))]}) == 31
    assert "t3" in ids(twins.recommend(["t1"]))
    profile = {"track_ids": [], "feedback": [], "age_minutes": [], "disliked": ["t2"]}
    answers = [
        twins.recommend(["t1"], 1000, exclude=["t2"]),
        twins.recommend([{"track_id": "t2", "deleted": True}, "t1"], 1000),
        twins.recommend(["t1"], 1000, profile=profile),
        seqrec.Recommender(twins.model, blocked=lambda: ("t2",)).recommend(["t1"], 1000),
    ]
    assert not [answer for answer in answers if {"t2", "t3"} & set(ids(answer))]


def test_an_unavailable_track_is_a_seed_but_never_an_answer(either):
    model = with_catalogue(either, available=lambda number: number % 2 == 0)
    answers = [
        model.recommend(["t1"], 1000),
        model.recommend([]),
        model.playlist(["t1"]),
        model.similar("t1"),
    ]
    assert [len(answer["tracks"]) for answer in answers] == [600, 20, 30, 20]
    assert {int(track[1:]) % 2 for answer in answers for track in ids(answer)} == {0}
    assert answers[0]["personalized"]


def test_a_dislike_outlasts_a_play_but_not_a_like(either):
    for after, back in (({}, False), ({"skipped": True}, False), ({"liked": True}, True)):
        plays = [{"track_id": "t1", "deleted": True}, {"track_id": "t1"} | after, "t0"]
        kinds = [4, 1 if back else 3 * bool(after)]
        profile = {"track_ids": ["t1"] * 2, "feedback": kinds, "age_minutes": [9, 5]}
        for answer in (
            either.recommend(plays, 1000),
            either.recommend(["t0"], 1000, profile=profile),
        ):
            assert ("t1" in ids(answer)) == back


def test_a_release_with_no_plays_is_offered_in_album_order_and_is_a_seed(either):
    release = [f"t{n}" for n in bundles.UNPLAYED]
    assert not either.model.counts.plays[either.model.known(keys_of(release))].any()
    answer = ids(either.recommend(["t0", "t1"]))
    offered = [track for track in answer if track in release]
    assert offered == release[: len(offered)]
    assert answer.index("t20") < 10
    assert ids(either.playlist(["t20"], 3)) == release[1:4]
    assert {track["artist"] for track in either.similar("t20", 12)["tracks"]} == {"Artist 0"}


def test_every_known_track_has_similar_ones_even_without_labels():
    recommender = bundles.recommender(1, (), labelled=False)
    model = recommender.model
    rare = model.catalogue.labels["track_id"].filter(model.rows < 0).to_pylist()
    assert rare
    for track in rare:
        assert len(recommender.similar(track)["tracks"]) == 20
        assert recommender.recommend([track])["personalized"]


def test_a_listener_with_no_session_gets_a_home_screen_of_their_own(either):
    chart, own, other = set(ids(either.recommend([]))), 0, 0
    for user in (f"u{number}" for number in range(12)):
        answer, heard = either.recommend([], user_id=user), set(either.profiles(user)["track_ids"])
        assert answer["personalized"]
        own, other = own + len(heard & set(ids(answer))), other + len(heard & chart)
        assert len(either.playlist([], 5, user_id=user)["tracks"]) == 5
    assert own > 1.5 * other


def test_every_reason_is_true(either):
    labels = {row["title"]: row for row in either.model.catalogue.labels.to_pylist()}
    plays = [{"track_id": "t1", "liked": True}, {"track_id": "t60", "skipped": True}, "t2"]
    answer, profile = either.recommend(plays, 60, user_id="u0", explain=True), either.profiles("u0")
    assert ids(answer) == ids(either.recommend(plays, 60, user_id="u0"))
    reasons = {track["track_id"]: track["reason"] for track in answer["tracks"]}
    assert reasons["t3"] == "next on the album after Album 0, No. 3"
    assert reasons["t20"] == "new from the artist of Album 0, No. 2, which you liked"
    for track in answer["tracks"]:
        reason, heard = track["reason"], profile["track_ids"]
        named = labels.get("".join(re.findall(r"Album \d+, No. \d+", reason)), {})
        assert named.get("track_id") in (None, "t1", "t2")  # never the skipped one
        assert ("you liked" in reason) <= (named.get("track_id") == "t1")
        assert ("artist of" in reason) <= (named.get("artist") == track["artist"])
        assert reason.startswith("you have") <= (track["track_id"] in heard)
    assert all(track["reason"] for track in either.playlist([], 5, explain=True)["tracks"])


def test_sampled_playlists_follow_their_seed(either):
    first, again, other = (
        ids(either.playlist(["t0"], temperature=1, seed=seed)) for seed in (1, 1, 2)
    )
    assert first == again != other


def test_unknown_tracks_are_named_and_skipped(either):
    answer, clean = either.recommend(["t0", "007", "t1"]), either.recommend(["t0", "t1"])
    assert (answer["unknown_tracks"], answer["tracks"], answer["personalized"]) == (
        ["007"],
        clean["tracks"],
        True,
    )
    lost, empty = either.recommend(["007"]), either.recommend([])
    assert (lost["tracks"], lost["personalized"], len(lost["tracks"])) == (
        empty["tracks"],
        False,
        20,
    )


def test_a_track_too_rare_for_the_network_can_still_be_banned(either):
    rare = either.model.catalogue.labels["track_id"].filter(either.model.rows < 0)[0].as_py()
    others = [t for t in either.model.catalogue.labels["track_id"].to_pylist() if t != rare]
    assert ids(either.recommend([], exclude=others)) == [rare]
    assert ids(either.recommend([{"track_id": rare, "deleted": True}], exclude=others)) == []
    assert ids(either.playlist([rare], exclude=others)) == []


def test_a_stateful_session_equals_the_whole_request_and_playlists_leave_it_alone(either):
    plays = [{"track_id": f"t{n}", "ms_played": n * 9000} for n in range(8)]
    session = either.session(user_id="u3")
    for play in plays:
        session.play(play)
        session.playlist(3)
    stepped, whole = session.recommend(), either.recommend(plays, user_id="u3")
    assert ids(stepped) == ids(whole)
    assert [t["score"] for t in stepped["tracks"]] == pytest.approx(
        [t["score"] for t in whole["tracks"]], rel=1e-3
    )


def test_a_profile_passed_in_equals_one_looked_up(recommender):
    profile = json.loads(json.dumps(recommender.profiles("u3")))
    assert recommender.recommend(["t5"], profile=profile) == recommender.recommend(
        ["t5"], user_id="u3"
    )
    assert recommender.recommend(["t5"], user_id="u3") != recommender.recommend(["t5"])
    assert recommender.recommend(["t5"], user_id="stranger") == recommender.recommend(["t5"])


def test_similar_tracks_and_genres(recommender):
    similar = recommender.similar("t0", 5)
    assert "t0" not in ids(similar)
    assert [track["artist"] for track in similar["tracks"]].count("Artist 0") >= 3  # of 40
    genres = recommender.genres(["t0", "t1", "t2"])
    assert next(iter(genres)) == "rock"
    assert sum(genres.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({}, "plays: Field required"),
        ({"plays": "t1"}, "plays: Input should be a valid list"),
        ({"plays": [], "k": 1001}, "k: Input should be less than or equal to 1000"),
        ({"plays": ["t1"] * 1001}, "plays: List should have at most 1000"),
        ({"plays": [{"track_id": "t1", "ms_played": -1}]}, "plays.0.ms_played"),
        ({"plays": [{"track_id": "t1", "skip": True}]}, "plays.0.skip: Extra"),
        ({"plays": [], "genre": "polka"}, "Top-level genres: classical"),
        (
            {"plays": [], "profile": {"track_ids": ["t1"], "feedback": [], "age_minutes": []}},
            "one length",
        ),
    ],
)
def test_bad_requests_name_the_cause(recommender, request_, cause):
    with pytest.raises(seqrec.RequestError, match=cause):
        recommender.answer(request_)


def test_a_folder_loads_anywhere_mapped_and_a_newer_format_is_refused(recommender, tmp_path):
    save_network(recommender.model.network, tmp_path / "network")
    recommender.model.save(tmp_path / "saved", tmp_path / "network")
    folder = shutil.copytree(tmp_path / "saved", tmp_path / "model")
    shutil.rmtree(tmp_path / "network")
    loaded = seqrec.load(folder)
    assert loaded.recommend(["t0"]) == recommender.recommend(["t0"])
    assert isinstance(loaded.model.network.popularity.base, np.memmap)
    header = folder / "header.json"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"format": 99}))
    with pytest.raises(seqrec.SeqrecError, match="Upgrade seqrec"):
        seqrec.load(folder)


def test_evaluation_ranks_as_requests_do_and_counts_unknown_targets_as_misses(either):
    played, feedback = (
        ["t2", "t3", "new", "t4", "t40", "t41"],
        np.array([0, 3, 0, 0, 1, 0], np.uint8),
    )
    holdout = Holdout(Sessions(np.array([0, 6]), keys_of(played), feedback), ["u3"])
    scores = score(
        either.model, systems_of(either.model), holdout.cases(either.model, either.profiles)
    )
    plays = [
        {"track_id": t, "skipped": kind == 3, "liked": kind == 1}
        for t, kind in zip(played, feedback.tolist(), strict=True)
    ]
    answers = [ids(either.recommend(plays[:n], user_id="u3")) for n in range(1, 6)]
    expected = [
        answer.index(t) + 1 if t in answer else 0
        for answer, t in zip(answers, played[1:], strict=True)
    ]
    assert list(scores.ranks.values())[-1].tolist() == expected
    assert expected[1] == 0 < expected[0]


def test_scores_and_examples_are_the_same_in_several_processes(
    recommender, monkeypatch, two_threads
):
    model, rng, found = recommender.model, np.random.default_rng(0), []
    keys = keys_of(f"t{n}" for n in rng.integers(100, size=400))
    sessions = Sessions(np.arange(0, 401, 10), keys, rng.integers(5, size=400).astype(np.uint8))
    cases = list(Holdout(sessions, [f"u{n}" for n in range(40)]).cases(model, recommender.profiles))
    for alone in (1000, 5):
        monkeypatch.setattr(workers, "ALONE", alone)
        examples = examples_of(model, cases, BLEND, model.ranker, seed=0)
        found.append([asdict(score(model, systems_of(model), cases)), list(map(tuple, examples))])
    assert len(examples) > 50
    np.testing.assert_equal(*found)


def test_metrics_by_hand():
    ranks, positive = np.array([1, 3, 0, 0, 2]), np.array([True, True, True, True, False])
    figures = summarise(ranks, positive, np.arange(5), {"some": ranks == 3})
    assert (figures["hit_rate_20"], figures["ndcg_20"]) == (0.5, 1.5 / 4)
    assert figures["mrr_20"] == pytest.approx(1 / 3)
    assert (figures["skipped_hit_rate_20"], figures["hit_rate_20_some"]) == (1, 1)
    hits = np.array([1.0, 0, 0, 1, 1, 1])
    assert standard_error(hits, np.arange(6)) == pytest.approx(hits.std(ddof=1) / 6**0.5)
    assert standard_error(hits.repeat(9), np.arange(6).repeat(9)) == pytest.approx(
        hits.std(ddof=1) / 6**0.5
    )


def test_the_ranker_steps_aside_with_few_examples(recommender):
    few = Holdout(
        Sessions(np.array([0, 3]), keys_of(["t0", "t1", "t2"]), np.zeros(3, np.uint8)), ["u3"]
    )
    assert fit_ranker(recommender.model, few, recommender.profiles, BLEND, making.EXACT) is None
