"""The services' own exports."""

import csv
import json
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqrec_jobs.config.input import InputSettings
from seqrec_jobs.reading.sources import find_files
from seqrec_jobs.reading.summary import summarize
from seqrec_model.errors import SeqrecError
from tests import calling
from tests.jobs.reading.samples import TEN, at, read, save

PODCAST = "not a track (podcast, audiobook or video)"
ACCOUNT = {
    "endTime": "2024-03-01 10:03",
    "artistName": "Ann",
    "trackName": "Sun",
    "msPlayed": 180000,
}
EXTENDED = {
    "ts": "2024-03-01T10:03:00Z",
    "ms_played": 180000,
    "master_metadata_track_name": "Sun",
    "master_metadata_album_artist_name": "Ann",
    "spotify_track_uri": "spotify:track:1",
    "reason_end": "trackdone",
    "skipped": None,
    "incognito_mode": False,
}
LISTEN = {"listened_at": 1709287200, "track_metadata": {"artist_name": "Ann", "track_name": "Sun"}}
EXPORTS = {
    "spotify-account": json.dumps([ACCOUNT], indent=2),
    "spotify-extended": json.dumps([EXTENDED]),
    "lastfm-plain": 'utc_time,artist,album,track\n"01 Mar 2024, 10:00",Ann,,Sun',
    "lastfm-ids": 'uts,utc_time,artist,track,track_mbid\n1709287200,"01 Mar 2024, 10:00",Ann,Sun,',
    "lastfm-headerless": "Ann,Days,Sun,01 Mar 2024 10:00\n",
    "lastfm-1k": f"ann\t{TEN}\t\tAnn\t\tSun\n",
    "listenbrainz-export": json.dumps(LISTEN),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_each_export_gives_the_same_play_and_is_recognised(load, export):
    preset = export.split("-")[0]
    [play] = load(EXPORTS[export], "ann/history", format=preset, timezone="Asia/Tokyo").plays
    assert (play["user_id"], play["track_id"], play["played_at"]) == ("ann", "Ann - Sun", at(TEN))
    assert (play["artist"], play["title"]) == ("Ann", "Sun")
    for wrong in {"plays", "spotify"} - {preset}:
        with pytest.raises(SeqrecError, match=f"--set input.format={preset}"):
            load(EXPORTS[export], format=wrong)


def test_spotify_skips_podcasts_and_private_plays(load):
    changes = [
        {},
        {"reason_end": "fwdbtn", "skipped": False},
        {"skipped": True},
        {"master_metadata_track_name": None, "master_metadata_album_artist_name": None},
        {"incognito_mode": True},
    ]
    result = load(json.dumps([EXTENDED | change for change in changes]), format="spotify")
    assert result.column("skipped") == [False, True, True]
    assert result.ignored == {PODCAST: 1, "private session": 1}


def test_whole_spotify_downloads_of_two_people(tmp_path):
    podcast = {"endTime": "2024-03-01 10:03", "podcastName": "P", "episodeName": "E", "msPlayed": 1}
    for person in ("ann", "bo"):
        folder = tmp_path / person / "my_spotify_data" / "Spotify Account Data"
        save(folder / "StreamingHistory_music_0.json", json.dumps([ACCOUNT]))
        save(folder / "StreamingHistory_podcast_0.json", json.dumps([podcast]))
        save(folder / "Playlist1.json", json.dumps({"playlists": ["x" * 2_000_000]}))
        save(folder / "SomethingNew.json", json.dumps({"colour": "green"}, indent=2))
        save(folder / "Read_Me_First.pdf", "%PDF")
    result = read(tmp_path, format="spotify")
    assert (result.column("user_id"), result.ignored) == (["ann", "bo"], {PODCAST: 2})
    with pytest.raises(SeqrecError, match=r"--set input\.format=spotify"):
        read(tmp_path)


def test_a_history_that_changed_its_keys_is_not_passed_over(load):
    with pytest.raises(SeqrecError, match="not a spotify listening history"):
        load('[{"when": 1}]', name="Streaming_History_Audio_2030.json", format="spotify")


def test_spotify_ids_can_be_asked_for(load):
    columns = {"track_id": "spotify_track_uri"}
    result = load(json.dumps([EXTENDED]), format="spotify", columns=columns)
    assert result.column("track_id") == ["spotify:track:1"]


@pytest.mark.parametrize("step", [1, -1], ids=["oldest-first", "newest-first"])
def test_scrobbles_of_one_minute_come_in_the_order_heard(load, step):
    rows = [f"01 Mar 2024 10:0{minute},Ann,{n}" for n, minute in enumerate([0, 1, 1, 1, 2])]
    plays = load("\n".join(["utc_time,artist,track", *rows[::step]]), format="lastfm").plays
    plays.sort(key=lambda play: play["played_at"])
    assert [play["title"] for play in plays] == list("01234")


def test_lastfm_1k_has_no_quoting(load):
    titles = ['"Open', '"Heroes"', 'Twelve"']
    lines = [f"u\t2024-03-01T10:0{9 - n}:00Z\t\tAnn\t\t{title}" for n, title in enumerate(titles)]
    assert load("\n".join(lines), format="lastfm").column("title") == titles


def test_listenbrainz_dump(tmp_path):
    listened_at = pa.array([1709287200 * 10**9], pa.timestamp("ns"))
    names = {"artist_name": ["Ann"], "recording_name": ["Sun"], "recording_mbid": [None]}
    pq.write_table(
        pa.table({"listened_at": listened_at, "user_id": [1], **names}), tmp_path / "0.parquet"
    )
    save(tmp_path / "START_TIMESTAMP", "2020-01-01")
    [play] = read(tmp_path, format="listenbrainz").plays
    assert (play["user_id"], play["track_id"], play["played_at"]) == ("1", "Ann - Sun", at(TEN))


def raw_starts(path: Path):
    """Work out each play's start from a real export, with nothing of the reader."""
    if path.suffix == ".json":
        for row in json.loads(path.read_bytes()):
            if not (row.get("trackName") or row["master_metadata_track_name"]):
                continue
            if row.get("offline") and (own := row["offline_timestamp"] or 0) > 1e9:
                yield at("1970-01-01T00:00Z") + timedelta(
                    milliseconds=own * (1000 if own < 1e11 else 1)
                )
            else:
                end = at(row.get("ts") or row["endTime"] + "Z")
                yield end - timedelta(milliseconds=row.get("ms_played", row.get("msPlayed")))
    elif path.suffix == ".csv":
        for row in csv.DictReader(path.read_text("utf-8").splitlines()):
            minute = datetime.strptime(row["utc_time"] + "Z", "%d %b %Y, %H:%M%z")
            yield datetime.fromtimestamp(int(row["uts"]), UTC) if "uts" in row else minute
    elif path.suffix == ".tsv":
        yield from (at(line.split("\t")[1]) for line in path.read_text("utf-8").splitlines())
    elif path.suffix == ".jsonl":
        for line in path.read_bytes().splitlines():
            yield datetime.fromtimestamp(json.loads(line)["listened_at"], UTC)
    elif path.suffix == ".parquet":
        yield from pq.read_table(path)["listened_at"].cast(pa.timestamp("us", "UTC")).to_pylist()


@pytest.mark.skipif("SEQREC_SHARED_DATA" not in os.environ, reason="SEQREC_SHARED_DATA is not set")
@pytest.mark.parametrize(
    ("name", "plays", "duplicates", "ignored"),
    [
        ("spotify-account", 400, 50, 0),
        ("spotify-extended-old", 292, 0, 8),
        ("spotify-extended-2024", 299, 0, 1),
        ("spotify-extended-2026", 297, 0, 3),
        ("lastfm-plain", 299, 1, 0),
        ("lastfm-with-ids", 300, 0, 0),
        ("lastfm-1k", 300, 0, 0),
        ("listenbrainz-export", 2, 0, 0),
        ("listenbrainz-dump", 68, 0, 0),
    ],
)
def test_real_exports(name, plays, duplicates, ignored):
    folder = Path(os.environ["SEQREC_SHARED_DATA"], "exports", name)
    settings = InputSettings(path=str(folder), format=name.split("-")[0])
    summary = summarize(find_files(settings.path), settings, limit=1000, now=datetime.now(UTC))
    assert (summary.plays, summary.duplicates) == (plays, duplicates)
    assert (summary.ignored.total(), summary.rejected) == (ignored, {})
    starts = {start for path in folder.iterdir() for start in raw_starts(path)}
    assert {at(play["played_at"]) for play in summary.sample} == starts


def test_a_play_in_both_kinds_of_spotify_export_counts_once(tmp_path):
    """A started before midnight, B was played offline the day before, and C was private."""
    ends = {"A": "00:01:27", "B": "10:07:00", "C": "10:09:59"}
    names = "master_metadata_album_artist_name", "master_metadata_track_name"
    extended = [
        {"ts": f"2024-03-01T{end}Z", "ms_played": 90_500} | dict.fromkeys(names, track)
        for track, end in ends.items()
    ]
    extended[1] |= {"offline": True, "offline_timestamp": 1709208000}
    extended[2] |= {"incognito_mode": True}
    extended.append(extended[0] | {"ts": "2099-01-01T00:00:00Z"})  # rejected, so it covers nothing
    account = [
        {"endTime": f"2024-03-01 {end[:5]}", "msPlayed": 90_500, "artistName": t, "trackName": t}
        for t, end in (ends | {"D": "10:12"}).items()
    ]
    for folder in ("ann/Spotify Account Data", "bob"):
        save(tmp_path / f"in/{folder}/StreamingHistory_music_0.json", json.dumps(account))
    given = "--input", tmp_path / "in", "--set=input.format=spotify", "--home", tmp_path / "home"
    given += ("--set=input.max_rejected_share=0.3",)
    assert calling.seqrec("ingest", *given, "--as-of=2024-03-02")["ignored"] == {}

    save(tmp_path / "in/ann/MyData/Streaming_History_Audio_2024.json", json.dumps(extended))
    ignored = {"in a time that the extended history covers": 3, "private session": 1}
    assert calling.seqrec("ingest", *given, "--as-of=2024-03-02")["ignored"] == ignored
    shown = calling.seqrec("preview", *given)
    assert (shown["plays"], shown["duplicates"], shown["ignored"]) == (3 + 4, 0, ignored)
    assert [play["played_at"] for play in shown["sample"] if play["user_id"] == "ann"] == [
        "2024-02-29T12:00:00Z",
        "2024-02-29T23:59:56.500Z",
        "2024-03-01T10:10:29.500Z",
    ]
