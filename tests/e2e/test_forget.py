"""`seqrec forget`."""

import re

import pyarrow as pa
import pyarrow.parquet as pq

import seqrec
from seqrec_model.data.vocabulary import keys_of
from tests import calling, homes


def traces(home, listener):
    """Return the files that have the listener's id or, in a table, the key."""
    word, [key] = re.compile(rf"\b{listener}\b"), keys_of([listener])
    found = []
    for path in filter(lambda path: path.is_file(), home.rglob("*")):
        if path.suffix in (".parquet", ".arrow"):
            mapped = path.suffix == ".arrow"
            table = pa.ipc.open_file(path).read_all() if mapped else pq.ParquetFile(path).read()
            texts = [c for c in table.columns if c.type == "string"]
            keys = [table[name].to_numpy() for name in {"user", "key"} & set(table.column_names)]
            has = word.search(str([c.to_pylist() for c in texts])) or any(key in k for k in keys)
        else:
            has = path.suffix in (".json", ".log", ".db") and word.search(path.read_text("latin-1"))
        found += [str(path.relative_to(home))] if has else []
    return found


def test_a_listener_is_erased_and_kept_out_though_the_logs_still_have_them(service):
    listener = service.rows(9).user_id.value_counts().index[0]
    (service.plays / listener).mkdir()
    (service.plays / listener / "more.csv").write_text(
        "user_id,track_id,played_at,event\n"
        + f"{listener},t1,2024-03-09T10:00:00Z,dislike\n" * 50
        + f"{listener},t1,soon,play\n"
    )
    service.night(10, last="tree")  # an unfinished run, with rejected rows
    log = service.home / "airflow/logs/dag_id=seqrec_nightly/run_id=1/task_id=ingest/attempt=1.log"
    log.parent.mkdir(parents=True)
    log.write_text(f"Reading\n{listener},t1,soon\n")
    kinds = {"/".join(path.split("/")[:2]) for path in traces(service.home, listener)}
    assert {"tables/ingest", "tables/sessionize", "tables/dataset", "tables/week"} < kinds
    assert "airflow/logs" in kinds
    others = {v: seqrec.load(v, home=service.home).profiles("u3") for v in (1, 2)}
    rows = pq.read_table(service.published / "current").num_rows

    done = service.call("forget", listener, "typo")
    assert (done["not_found"], done["versions"]) == (["typo"], [1, 2])
    assert "until 7 more nights have been promoted" in done["remains"][0]
    assert traces(service.home, listener) == []
    assert pq.read_table(service.published / "current").num_rows == rows - 1
    for version, profile in others.items():
        profiles = seqrec.load(version, home=service.home).profiles
        assert (profiles(listener), profiles("u3")) == (None, profile)

    service.deliver(10)
    report = service.call("run")
    assert (report["train"]["why"], report["promoted"]) == ("listeners have been forgotten", True)
    theirs = sum((service.rows(day).user_id == listener).sum() for day in range(1, 11))
    assert report["funnel"]["plays"] == 10 * homes.DAILY_PLAYS - theirs
    assert traces(service.home, listener) == []

    service.call("forget", listener)  # changes no cache key, but strips the tables again
    assert service.call("run")["funnel"] == report["funnel"]


def test_a_home_of_the_first_release_forgets_too(tmp_path):
    home = homes.released(tmp_path)
    lineage = next(home.glob("artifacts/*/artifacts/lineage.json"))
    lineage.write_text(lineage.read_text().replace("date=2024-03-01", "u5"))
    assert calling.seqrec("forget", "u5", "--home", home)["not_found"] == []
    assert traces(home, "u5") == []
    assert seqrec.load("previous", home=home).profiles("u3")["user_id"] == "u3"


def test_a_mistaken_home_is_not_reported_as_erased(tmp_path):
    assert "no home at" in calling.refusal("forget", "u5", "--home", tmp_path / "typo")
