"""What the columns of a service's own log mean."""

import pytest

from seqrec_jobs.config.input import InputSettings
from seqrec_jobs.reading.plays import check_rejected
from seqrec_model.errors import SeqrecError
from tests.jobs.reading.samples import HEADER, TEN, at, read, save


def test_any_names_can_be_mapped_and_stay_text(load):
    name = "x'); DROP TABLE block; --\" {0}"
    header = 'who,"' + name.replace('"', '""') + '",ts,track_id,device'
    columns = {"user_id": "WHO", "track_id": name, "played_at": "ts"}
    result = load(f"{header}\nu,t,{TEN},other,phone", columns=columns)
    assert (result.column("user_id"), result.column("track_id")) == (["u"], ["t"])
    assert (result.unused, result.has_feedback) == (("track_id", "device"), False)


@pytest.mark.parametrize(
    ("header", "columns", "message"),
    [
        pytest.param(
            "user_id,track_id,ts",
            {},
            "plays.csv has no column for played_at. Its columns are: user_id, track_id, ts.\n"
            "Name it with: --set input.columns.played_at=ts",
            id="time",
        ),
        pytest.param("uid,track_id,played_at", {}, "input.columns.user_id=uid", id="listener"),
        pytest.param("hash_id,track_id,played_at", {}, "user_id=NAME", id="some-other-id"),
        pytest.param(HEADER, {"liked": "heart"}, "no column 'heart'", id="misspelt"),
        pytest.param("user_id,track_id,ended_at", {}, "not how long they lasted", id="end-alone"),
        pytest.param(f"{HEADER},percent_played", {}, "track_seconds", id="share-alone"),
    ],
)
def test_a_missing_column_is_named_with_its_cure(load, header, columns, message):
    with pytest.raises(SeqrecError, match=message):
        load(header, columns=columns)


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("ended_at,ms_played", "2024-03-01T10:03:00Z,180000"),
        ("ended_at,seconds_played", "1709287380,180"),
        ("played_at,ended_at", f"{TEN},2024-03-01T10:03:00Z"),
        ("played_at,percent_played,track_seconds", f"{TEN},150,120"),
        ("ended_at,percent_played,track_ms", "1709287380,50%,360000"),
        ("played_at,fraction_played,track_ms", f"{TEN},0.75,240000"),
        ("played_at,fraction_played,track_ms", f"{TEN},75%,240000"),
        ("played_at,ended_at,ms_played", f"{TEN},2024-03-01T10:03:00Z,"),
    ],
)
def test_ways_to_say_three_minutes_from_ten(load, names, cells):
    result = load(f"user_id,track_id,{names}\nu,t,{cells}")
    assert (result.column("played_at"), result.column("ms_played")) == ([at(TEN)], [180_000])
    assert result.has_feedback


def test_a_start_is_never_guessed(load):
    result = load(f"user_id,track_id,ended_at,ms_played\nu,t,{TEN},")
    assert result.reasons == [(2, "an end but no duration")]


def test_artist_and_title_stand_in_for_an_id(load):
    [play] = load(f"user_id,Artist Name,Title,played_at\nu,Ann,Sun,{TEN}").plays
    assert (play["track_id"], play["artist"], play["title"]) == ("Ann - Sun", "Ann", "Sun")


@pytest.mark.parametrize(
    "folder",
    [
        "ann",
        "ann/MyData",
        "ann/listens/2024",
        "ann/2024/03/01",
        "ann/dt=2024-03-01",
        "user_id=ann",
        "ann/my_spotify_data-2",
        "ann/20240301",
    ],
)
def test_without_a_listener_column_a_folder_is_a_person(load, folder):
    result = load(f"track_id,played_at,album_id\nt,{TEN},a", name=f"{folder}/plays.csv")
    assert result.column("user_id") == ["ann"]


@pytest.mark.parametrize("number", ["1987", "20417", "2999"])
def test_a_number_that_is_no_date_is_a_person(load, number):
    result = load(f"track_id,played_at\nt,{TEN}", name=f"{number}/plays.csv")
    assert result.column("user_id") == [number]


def test_a_partition_that_may_be_the_listener_is_asked_about(load):
    with pytest.raises(SeqrecError, match=r"input\.columns\.user_id=uid"):
        load(f"track_id,played_at\nt,{TEN}", name="uid=1/a.csv")


def test_a_database_null_is_no_id(load):
    result = load(f"{HEADER}\nNULL,t,{TEN}\nu,NULL,{TEN}\nNone,NA,{TEN}")
    assert (result.reasons, len(result.plays)) == ([(2, "no user_id"), (3, "no track_id")], 1)


def test_no_preset_is_suggested_that_would_lose_feedback(load):
    with pytest.raises(SeqrecError, match="played_at=timestamp") as error:
        load("user_id,timestamp,artist,title,ms_played")
    assert "lastfm" not in str(error.value)


def test_zone_abbreviations_are_refused():
    with pytest.raises(ValueError, match="several zones"):
        InputSettings(time_format="%Y-%m-%d %H:%M %Z")


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("dislikes/part-0.csv", ["deleted"]),
        ("likes/dt=2024-03-01/000.csv", ["liked"]),
        ("dislikes_2024-03-01.csv", ["deleted"]),
        ("Downloads/2024.csv", []),
        ("downloads/plays.csv", []),
    ],
)
def test_a_table_of_events_is_known_by_its_name(load, name, flags):
    result = load(f"{HEADER}\nu,t,{TEN}", name=name)
    assert ([event["flag"] for event in result.events], len(result.plays)) == (flags, not flags)


def test_a_lastfm_export_may_start_with_the_track_now_playing(load):
    result = load("Ann,Day,Sun,\nAnn,Day,Moon,01 Mar 2024 10:00\n", format="lastfm")
    assert (result.column("track_id"), result.reasons) == (["Ann - Moon"], [(1, "no time")])


def test_a_listener_column_can_be_waived(load):
    result = load(f"{HEADER}\nu,t,{TEN}", name="o'neil/plays.csv", columns={"user_id": ""})
    assert result.column("user_id") == ["o'neil"]


def test_event_rows(load):
    words = ["Listen", "like", "UNLIKE", "dislike", "download", "skip", "", "heart", "ad", "share"]
    rows = [f"u,t{n},{TEN},{word}" for n, word in enumerate(words)]
    events = {"Heart": "like", "ad": "ignore"}
    result = load("\n".join([f"{HEADER},event_type", *rows]), events=events)
    assert [(play["track_id"], play["skipped"]) for play in result.plays] == [
        ("t0", None),
        ("t5", True),
        ("t6", None),
    ]
    assert [(event["track_id"], event["flag"], event["value"]) for event in result.events] == [
        ("t1", "liked", True),
        ("t2", "liked", False),
        ("t3", "deleted", True),
        ("t4", "downloaded", True),
        ("t7", "liked", True),
    ]
    assert {event["at"] for event in result.events} == {at(TEN)}
    assert result.ignored == {"event set to ignore": 1}
    assert result.reasons == [(11, "unknown event (give its meaning with input.events.WORD)")]


def test_a_folder_may_hold_likes_and_tracks_beside_the_plays(tmp_path):
    save(tmp_path / "listens.csv", "uid,item,end,secs\n1,7,1709287260,60")
    save(tmp_path / "likes.csv", "uid,item,end\n1,7,1709287200")
    save(tmp_path / "tracks.csv", "item,title\n7,Sun")
    columns = {"user_id": "uid", "track_id": "item", "ended_at": "end", "seconds_played": "secs"}
    result = read(tmp_path, columns=columns)
    assert result.column("played_at") == [at(TEN)]
    assert result.events == [
        {"user_id": "1", "track_id": "7", "at": at(TEN), "flag": "liked", "value": True}
    ]


@pytest.mark.parametrize(
    ("newest_first", "heard"), [(False, "abcdefghijklm"), (True, "acbfedmlkjihg")]
)
def test_ties_keep_their_order_across_chunks(load, small_blocks, newest_first, heard):
    seconds = [9, 8, 8, 7, 7, 7, 6, 6, 6, 6, 6, 6, 6]
    rows = [f"u,{t},{1709287200 + s}" for t, s in zip("abcdefghijklm", seconds, strict=True)]
    result = load("\n".join([HEADER, *rows]), newest_first=newest_first)
    assert "".join(result.column("track_id")) == heard


def test_too_many_rejected_rows_stop_the_run_with_examples(load):
    examples = load(f"{HEADER}\nu,t,yesterday").rejected
    check_rejected(5, 100, examples, InputSettings())
    with pytest.raises(
        SeqrecError, match=r"(?s)6 of 100 rows.*plays.csv, row 2: played_at.*yesterday"
    ):
        check_rejected(6, 100, examples, InputSettings())
