"""Tables, and files as warehouses write them."""

import json
import os
import pickle
import shlex
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog

from seqrec_jobs.reading.sources import find_files
from seqrec_model.errors import SeqrecError
from tests import calling
from tests.jobs.reading.samples import HEADER, TEN, at, read, save

CASES = sorted(Path(os.environ.get("SEQREC_SHARED_DATA", os.devnull)).glob("cases/*"))


def plays(day, *users):
    count = len(users)
    columns = {"user_id": users, "track_id": ["t"] * count, "played_at": [at(TEN)] * count}
    return pa.table(columns | {"day": [day] * count})


def delta(folder, **configuration):
    for rows in (plays("a", "ann", "bob"), plays("b", "cy")):
        write_deltalake(
            folder, rows, mode="append", partition_by="day", configuration=configuration
        )
    return folder, DeltaTable(folder).delete


def iceberg(folder):
    catalog = SqlCatalog("test", uri="sqlite://", warehouse=folder.as_uri())
    catalog.create_namespace("logs")
    table = catalog.create_table("logs.plays", plays("a", "ann").schema)
    table.append(plays("a", "ann", "bob"))
    table.append(plays("b", "cy"))
    return Path(table.location().removeprefix("file://")), table.delete


@pytest.mark.parametrize(("make", "name"), [(delta, "lake"), (delta, "2024"), (iceberg, "lake")])
def test_a_table_is_read_at_its_snapshot_and_only_changed_files_again(tmp_path, make, name):
    folder, delete = make(tmp_path / name)
    before = {file.identity for file in find_files(str(folder))}
    assert sorted(read(folder).column("user_id")) == ["ann", "bob", "cy"]
    delete("user_id = 'bob'")
    for path in (folder, tmp_path, folder / "**/*.parquet"):
        assert sorted(read(path).column("user_id")) == ["ann", "cy"]
    after = pickle.loads(pickle.dumps(find_files(str(folder))))  # as Spark's tasks get them
    assert sorted(file.identity in before for file in after) == [False, True]
    assert sum(len(file.rows().read_all()) for file in after) == 2
    assert read(folder, where="day = 'b'").column("user_id") == ["cy"]


def test_a_delta_table_with_deletion_vectors_is_read_whole(tmp_path):
    folder, delete = delta(tmp_path, **{"delta.enableDeletionVectors": "true"})
    delete("user_id = 'bob'")
    assert sorted(read(folder).column("user_id")) == ["ann", "cy"]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_a_condition_keeps_rows_and_counts_the_others(tmp_path, name):
    rows = plays("a", "ann", "bob", "cy").append_column("Context", [["radio", "autoplay", None]])
    frame, path = rows.to_pandas(), tmp_path / name
    {
        "a.csv": lambda: frame.to_csv(path),
        "a.jsonl": lambda: frame.to_json(path, orient="records", lines=True, date_format="iso"),
        "a.parquet": lambda: frame.to_parquet(path),
    }[name]()
    result = read(path, where="context <> 'autoplay'")
    assert (result.column("user_id"), result.ignored) == (["ann"], {"left out by input.where": 2})


@pytest.mark.parametrize(
    ("where", "cause"),
    [("user_id =", "not a SQL"), ("nope = 1", "nope"), ("user_id IN (FROM 'b.csv')", "subquery")],
)
def test_a_bad_condition_is_refused(load, where, cause):
    with pytest.raises(SeqrecError, match=cause):
        load(f"{HEADER}\nu,t,{TEN}", where=where)


def test_sparks_times_are_instants_whatever_the_zone(tmp_path):
    pq.write_table(
        plays("a", "u"), tmp_path / "a", use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert read(tmp_path / "a", timezone="Asia/Tokyo").column("played_at") == [at(TEN)]


@pytest.mark.parametrize(
    ("content", "settings", "track"),
    [
        (f'{HEADER}\nu,"The \\"A\\" side",{TEN}', {}, 'The "A" side'),
        (f'{HEADER}\nu,"12\\"",{TEN}', {}, '12"'),
        (f'{HEADER}\nu,"a\\",{TEN}', {}, "a\\"),
        (f"{HEADER}\nu,t,2024-03-01 19:00:00.000 Asia/Tokyo", {}, "t"),
        (f"u,t,{TEN}", {"header": HEADER}, "t"),
        (f"u\x01a, b\x01{TEN}", {"header": HEADER}, "a, b"),
        (f'{{}}{{"user_id": "u", "track_id": "t", "played_at": "{TEN}"}}', {}, "t"),
    ],
)
def test_text_as_warehouses_write_it(load, content, settings, track):
    [play] = load(content, **settings).plays
    assert (play["track_id"], play["played_at"]) == (track, at(TEN))


@pytest.mark.parametrize(
    ("name", "cause"), [("a.csv", "input.header"), ("a.csv.snappy", "compression")]
)
def test_a_refusal_names_what_is_needed(load, name, cause):
    with pytest.raises(SeqrecError, match=cause):
        load(f"u,t,{TEN}", name=name)


@pytest.mark.parametrize("folders", [("uk/ann", "us/ann"), ("2001", "2002"), ("a/x/y", "b/x/y")])
def test_folders_that_would_join_two_people_are_refused(tmp_path, folders):
    for folder in folders:
        save(tmp_path / folder / "plays.csv", f"track_id,played_at\nt,{TEN}")
    with pytest.raises(SeqrecError, match="cannot stand for one"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("folders", "listeners"),
    [
        (("2024-01-01/ann", "2024-01-02/ann"), ["ann", "ann"]),
        (("2024/12/31", "2025/01/01"), ["top", "top"]),
        (("listenbrainz_a_1700000000", "listenbrainz_b_1700000000"), ["a", "b"]),
    ],
)
def test_folders_that_leave_no_doubt_are_read(tmp_path, folders, listeners):
    for folder in folders:
        save(tmp_path / "top" / folder / "plays.csv", f"track_id,played_at\nt,{TEN}")
    assert read(tmp_path / "top").column("user_id") == listeners


def test_a_condition_may_name_a_folder(load):
    assert not load(f"{HEADER}\nu,t,{TEN}", name="country=FR/a.csv", where="country = 'DE'").plays


def test_an_offline_play_is_dated_by_its_own_clock(load):
    play = {"ts": "2024-03-03T08:00:00Z", "ms_played": 1000, "offline_timestamp": 1709287200}
    play |= {"master_metadata_track_name": "T", "master_metadata_album_artist_name": "A"}
    rows = [
        play | {"offline": True},
        play | {"offline": False},
        play | {"offline": True, "offline_timestamp": 0},
    ]
    synced = at("2024-03-03T07:59:59Z")
    assert load(json.dumps(rows), format="spotify").column("played_at") == [at(TEN), synced, synced]


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.name)
def test_the_outside_cases(case, monkeypatch, tmp_path):
    expected = json.loads((case / "expected.json").read_text())
    monkeypatch.chdir(case)
    done = calling.called(*shlex.split(expected["command"])[1:], "--home", tmp_path, "--limit=99")
    if done.code:
        assert any(word in done.code.lower() for word in expected.get("may_refuse", ())), done.code
        assert not any(word in done.code.lower() for word in expected.get("never_says", ()))
    else:
        sample = json.loads(done.output)["sample"]
        assert [{name: p[name] for name in expected["plays"][0]} for p in sample] == expected[
            "plays"
        ]
