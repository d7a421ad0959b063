"""Commits last, damage is noticed, and what removes files waits its turn."""

import os
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seqrec_jobs.config.loading import load_config
from seqrec_jobs.stages.ingest import day_after_listening
from seqrec_jobs.stages.wait import wait_for_logs
from seqrec_jobs.storage import batches, files
from seqrec_jobs.storage.facts import TreeFacts
from seqrec_jobs.storage.forgotten import Forgotten
from seqrec_jobs.storage.leases import removing
from seqrec_jobs.storage.tables import PATIENCE_SECONDS, Store
from seqrec_model.data.folders import DamagedError, load_folder, save_folder
from seqrec_model.errors import SeqrecError
from tests.homes import march


@pytest.fixture
def store(tmp_path):
    return Store.of(load_config(tmp_path))


def commit(store, key="key"):
    draft = store.draft(TreeFacts, key)
    for name in ("a", "b/c"):
        files.write_bytes(draft.file(name), bytes(range(100)))
    return store.commit(draft, TreeFacts())


def flip(path, place):
    """Change one bit, and leave the file's size and time."""
    content, was = bytearray(path.read_bytes()), path.stat()
    content[place % len(content)] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))


@pytest.fixture
def synced(monkeypatch):
    """The inodes that have been synced, in order."""
    inodes, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: (inodes.append(os.fstat(fd).st_ino), fsync(fd)))
    return inodes


def assert_on_disk_before(last, paths, synced):
    order = [synced.index(path.stat().st_ino) for path in paths]
    assert max(order) < synced.index(last.stat().st_ino)
    assert synced[-1] == last.parent.stat().st_ino


def test_a_tables_files_and_folders_are_on_the_disk_before_its_manifest(store, tmp_path, synced):
    (tmp_path / "made/b").mkdir(parents=True)
    (tmp_path / "made/b/c").write_text("arrays")
    for make in (commit, lambda store: store.commit_folder("2", TreeFacts(), tmp_path / "made")):
        synced.clear()
        folder = Path(make(store).folder)
        assert_on_disk_before(folder.parent / "manifest.json", [folder, *folder.rglob("*")], synced)


def test_arrays_are_on_the_disk_before_their_header(tmp_path, synced):
    save_folder(tmp_path, {"a": np.arange(9), "b": np.ones(3)})
    assert_on_disk_before(tmp_path / "header.json", tmp_path.glob("*.npy"), synced)


@settings(max_examples=25)
@given(st.sampled_from(["a.npy", "labels.arrow"]), st.integers(0, 999))
def test_any_changed_bit_of_a_model_is_noticed(tmp_path, name, place):
    (tmp_path / "labels.arrow").write_bytes(bytes(50))
    save_folder(tmp_path, {"a": np.arange(90)})
    assert load_folder(tmp_path)[0]["a"][-1] == 89
    flip(tmp_path / name, place)
    with pytest.raises(DamagedError, match=name):
        load_folder(tmp_path)


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda folder: flip(folder / "b/c", 7), id="a-bit"),
        pytest.param(lambda folder: (folder / "a").write_text(""), id="an-empty-file"),
        pytest.param(lambda folder: (folder / "b/c").unlink(), id="a-missing-file"),
        pytest.param(lambda folder: (folder.parent / "manifest.json").write_text(""), id="empty"),
        pytest.param(lambda folder: (folder.parent / "manifest.json").write_text("[]"), id="other"),
    ],
)
def test_a_damaged_table_is_not_found_until_it_is_made_again(store, damage):
    damage(Path(commit(store).folder))
    assert store.find(TreeFacts, "key") is None
    assert commit(store) == store.find(TreeFacts, "key")


def test_a_table_whose_files_were_only_touched_is_found(store):
    Path(commit(store).file("a")).touch()
    assert store.find(TreeFacts, "key")


def test_scratch_that_a_killed_worker_left_is_removed_in_time(store):
    old, new = (store.cache / "scratch" / name for name in ("old", "new"))
    for folder in (old, new):
        folder.mkdir(parents=True)
    os.utime(old, (0, new.stat().st_mtime - PATIENCE_SECONDS - 9))
    with store.scratch():
        assert (old.exists(), new.exists()) == (False, True)


@pytest.mark.parametrize(
    "read", [lambda c: wait_for_logs(c, march(2), 0), lambda c: day_after_listening(c, None)]
)
def test_reading_the_logs_waits_for_prune(tmp_path, read):
    (tmp_path / "a.csv").write_text("user_id,track_id,played_at\nu,t,2024-03-01T23:00:00Z\n")
    config = load_config(tmp_path / "home", None, [f"input.path={tmp_path}/a.csv"])
    reader = threading.Thread(target=read, args=[config])
    with removing(config, "prune"):
        reader.start()
        reader.join(0.7)
        assert not (config.home / "tables/ingest").exists()
    reader.join()
    assert (config.home / "tables/ingest").exists()


def test_current_follows_the_champion_where_it_cannot_be_a_link(tmp_path):
    (tmp_path / "current").mkdir()  # as after a copy that followed links
    (tmp_path / "current/_SUCCESS").touch()
    for version, parts in ((1, 1), (2, 2)):
        batch = batches.Batch(str(tmp_path), f"2024-03-0{version}-v{version}")
        for part in range(parts):
            files.write_parquet(f"{batch.folder}/{part}.parquet", pa.table({"v": [version]}))
        batch.mark(batches.SUCCESS)
    for champion, rows in ((2, [2, 2]), (1, [1])):
        batches.follow_champion(str(tmp_path), champion)
        assert pq.read_table(tmp_path / "current")["v"].to_pylist() == rows
    assert f"{tmp_path}/current" in batches.folders_in(str(tmp_path))


@given(
    st.text("ab07é_名", min_size=1),
    st.sampled_from(["", "@x.org", "-1"]),
)
def test_a_forgotten_id_is_known_in_any_row_that_quotes_it(name, ending):
    listener = name + ending
    rows = [f"{listener},t1,soon", f'{{"user_id":"{listener}"}}', f"/logs/{listener}/a.json", ",;"]
    assert Forgotten.named([listener]).mentioned(rows).tolist() == [True, True, True, False]


def test_the_forgotten_outlast_one_copy_of_their_list_and_never_lapse_in_silence(tmp_path):
    config, forgotten = load_config(tmp_path), Forgotten.named(["ann"])
    forgotten.save(config)
    (tmp_path / "tables/forgotten.json").unlink()
    assert Forgotten.of(config) == forgotten
    (tmp_path / "forgotten.json").write_text("")
    with pytest.raises(SeqrecError, match=r"forgotten\.json is damaged"):
        Forgotten.of(config)
