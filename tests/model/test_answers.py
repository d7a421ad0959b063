"""The Python API, on a small model."""

import json
import shutil
from collections import Counter
from dataclasses import asdict, replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import seqrec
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

IDS = st.integers(0, 1250).map("t{}".format)


def ids(answer):
    return [track["track_id"] for track in answer["tracks"]]


@pytest.fixture(scope="module", params=["blend", "network"])
def either(request, recommender):
    model = (
        recommender.model if request.param == "blend" else replace(recommender.model, ranker=None)
    )
    return seqrec.Recommender(model, recommender.profiles)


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
        and index not in session.query.history.deleted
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
        rows = model.rows[model.known(keys_of([seed, *ids(either.playlist([seed]))]))]
        vectors = model.unit_embeddings(rows[rows >= 0])
        return (vectors[1:] @ vectors[0]).mean()

    seeds = [f"t{30 * artist}" for artist in range(6)]
    pulled = sum(map(closeness, seeds))
    monkeypatch.setattr(session_module, "SEED_PULL", 0)
    assert pulled > sum(map(closeness, seeds))


def test_a_playlist_plays_a_song_once_whatever_its_ids(either):
    old = either.model.catalogue
    table = pa.Table.from_batches([old.labels]).append_column("key", [old.keys])
    titles = [
        f"{'Song' if number % 2 else 'SONG'} {number // 2}"
        for number in (int(track[1:]) for track in table["track_id"].to_pylist())
    ]
    twins = Catalogue.of(table.set_column(1, "title", [titles]))
    playlist = seqrec.Recommender(replace(either.model, catalogue=twins)).playlist(["t2"], 30)
    assert len({int(track[1:]) // 2 for track in ["t2", *ids(playlist)]}) == 31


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
    lost, empty = either.recommend(["007"], user_id="u3"), either.recommend([], user_id="u3")
    assert (lost["tracks"], lost["personalized"], len(lost["tracks"])) == (
        empty["tracks"],
        False,
        20,
    )


def test_a_deleted_track_never_comes_back(either):
    assert "t1" in ids(either.recommend(["t1", "t0"]))
    assert "t1" not in ids(either.recommend([{"track_id": "t1", "deleted": True}, "t0"]))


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


def test_the_blend_knows_tracks_that_the_network_does_not(recommender):
    model = recommender.model
    rare = model.catalogue.labels["track_id"].filter(model.rows < 0).to_pylist()
    answer = recommender.recommend(rare[:1])
    assert (answer["personalized"], answer["unknown_tracks"], len(answer["tracks"])) == (
        True,
        [],
        20,
    )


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
        examples = examples_of(model, cases, seed=0)
        found.append([asdict(score(model, systems_of(model), cases)), list(map(asdict, examples))])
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


def test_the_ranker_steps_aside_without_examples():
    assert fit_ranker([], 1.0, 0) is None
