import json

import pytest

from seqrec_jobs.config.input import InputSettings
from seqrec_jobs.reading.tracks import read_tracks
from seqrec_jobs.storage.schemas import TRACKS
from seqrec_model.errors import SeqrecError
from tests.jobs.reading.samples import save


@pytest.fixture
def tracks(tmp_path):
    def tracks(content, shown=slice(6), **settings):
        table = read_tracks(str(save(tmp_path / "tracks.csv", content)), InputSettings(**settings))
        assert table.schema == TRACKS
        return [tuple(row.values())[shown] for row in table.to_pylist()]

    return tracks


RECORDS = [
    {"track_id": "007", "title": "Café", "artist_id": 5, "genre_1": "rock", "genre_2": "indie"},
    {"track_id": 2, "title": "", "artist_id": 6},
]


@pytest.mark.parametrize(
    "content",
    [
        "track_id,title,artist_id,genre_1,genre_2\n007,Café,5,rock,indie\n2, ,6,,\n",
        "Catalogue\n\nTrack ID;Title;Artist;Genre 1;Genre 2\r\n007;Café;5;rock;indie\r\n2;;6\r\n;;",
        "track_id,title,artist,genre_1,genre_2\n007,Café,,rock,\n2,,6,,\n007,Other,5,pop,indie\n",
        "\n".join(map(json.dumps, RECORDS)).encode("utf-16"),
    ],
    ids=["plain", "spreadsheet", "repeated-track", "json-lines"],
)
def test_every_form_gives_the_same_tracks(tracks, content):
    assert tracks(content) == [
        ("007", "Café", "5", "rock", "indie", None),
        ("2", None, "6", None, None, None),
    ]


def test_ids_follow_the_logs(tracks):
    assert tracks("artist,title\nAnn,Sun")[0][0] == "Ann - Sun"
    assert tracks("song,title\n7,Sun", columns={"track_id": "song"})[0][:2] == ("7", "Sun")
    assert tracks("track_id,song\n1,7", columns={"track_id": "song"})[0][0] == "7"


def test_an_encoding_can_be_given(tracks):
    content = "track_id,title\n1,Café".encode("cp1252")
    assert tracks(content, tracks_encoding="cp1252")[0][1] == "Café"
    with pytest.raises(SeqrecError, match=r"row 2: .*input\.tracks_encoding"):
        tracks(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,name\n1,Sun", "no column for track_id. Its columns are: id, name"),
        ("track_id,title\n1,Hello, World", "row 2: more values than the header"),
        ("track_id,title\n1,Sun\n,Moon", "row 3: no track_id"),
        ("track_id\n" + "x" * 1025, "row 2: id longer than 1024"),
        ("track_id,title\n", "holds no tracks"),
    ],
)
def test_a_fault_is_named(tracks, content, message):
    with pytest.raises(SeqrecError, match=message):
        tracks(content)


def test_albums_and_availability(tracks):
    rows = "a;X;3/12;Yes", "b;X;4.0;FALSE", "c;;A1;", "d;Y;1;1", "d;Z;2;0"
    assert tracks("\n".join(["Track ID;Album;Track Number;Available", *rows]), slice(6, 9)) == [
        ("X", 3, True),
        ("X", 4, False),
        (None, None, None),
        ("Y", 1, False),
    ]
    with pytest.raises(SeqrecError, match="row 2: available is not true or false"):
        tracks("track_id,available\na,soon\n")
