"""Real Hive, Delta and Iceberg tables as input. Hive's metastore is Spark's embedded one."""

import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog

import seqrec
from tests import running
from tests.homes import ONE_THREAD, Service, march

SQL = """
import sys
from pyspark.sql import SparkSession
session = SparkSession.builder.master("local[1]").enableHiveSupport().getOrCreate()
for statement in sys.argv[1:]:
    session.sql(statement)
"""


class Hive:
    def __init__(self, folder):
        (conf := folder / "conf").mkdir(parents=True)
        (conf / "spark-defaults.conf").write_text(
            f"spark.hadoop.javax.jdo.option.ConnectionURL jdbc:derby:{folder}/meta;create=true\n"
            f"spark.sql.warehouse.dir {folder}/warehouse\nspark.ui.enabled false\n"
            "spark.hadoop.hive.exec.dynamic.partition.mode nonstrict\n"
        )
        own = {"SPARK_CONF_DIR": str(conf), "SPARK_LOCAL_IP": "127.0.0.1"}
        self.options = {"env": os.environ | ONE_THREAD | own, "cwd": folder}

    def sql(self, *statements):
        subprocess.run([sys.executable, "-c", SQL, *statements], check=True, **self.options)

    def seqrec(self, *arguments):
        return running.seqrec(*arguments, **self.options)


def test_only_the_changed_days_of_a_hive_table_are_read_again(tmp_path):
    hive = Hive(tmp_path)
    hive.sql(
        "CREATE TABLE plays (uid string, track_id string, ts timestamp, context string, "
        "extra map<string, int>) STORED AS ORC",
        "INSERT INTO plays SELECT if(id = 3, NULL, 'u'), id, "
        "timestamp_seconds(1709323200 + id * 4000), "
        "if(id = 5, 'autoplay', 'album'), map('a', 1) FROM range(40)",
    )
    settings = (
        "table=plays",
        "columns.user_id=uid",
        "columns.played_at=ts",
        "where=context <> 'autoplay'",
    )
    given = "--home=home", "--as-of=2024-03-04", *(f"--set=input.{each}" for each in settings)
    first = hive.seqrec("ingest", *given)
    assert (first["rows"], first["files_read"], first["rejected"]) == (40, 3, {"no user_id": 1})
    assert first["ignored"] == {"left out by input.where": 1}
    assert first["unused_columns"] == ["context", "extra"]
    hive.sql("INSERT INTO plays VALUES ('v', 't', timestamp'2024-03-03 23:00:00Z', 'album', NULL)")
    second = hive.seqrec("ingest", *given)
    assert (second["rows"], second["files_read"]) == (41, 1)
    assert not list(tmp_path.glob("home/tables/staging/*"))


@pytest.mark.slow
def test_previews_waiting_and_refusals_with_times_of_every_kind(tmp_path):
    hive, rows = Hive(tmp_path), "FROM (SELECT 1709323200 + id * 4000 AS s FROM range(47))"
    times = {
        "iso": "date_format(timestamp_seconds(s), 'yyyy-MM-dd HH:mm:ssXXX')",
        "unix_ms": "s * 1000",
        "fraction": "s::DOUBLE",
        "dotted": "date_format(to_utc_timestamp(timestamp_seconds(s), current_timezone()), "
        "'dd.MM.yyyy HH:mm:ss')",
    }
    hive.sql(
        *(
            f"CREATE VIEW {name} AS SELECT 'u' user_id, 't' track_id, {time} played_at {rows}"
            for name, time in times.items()
        ),
        f"CREATE VIEW timeless AS SELECT 'u' AS user_id, 't' AS track_id, s {rows}",
    )
    for name in times:
        shown = hive.seqrec("preview", "--home=home", f"--set=input.table={name}")
        assert (shown["plays"], shown["first_played_at"]) == (47, "2024-03-01T20:00:00Z"), name
        assert shown["files"] == (1 if name == "dotted" else 3)
    wait = "wait", "--home=home", "--minutes=0", "--set=input.table=iso"
    assert hive.seqrec(*wait, "--as-of=2024-03-04")["newest_play"].startswith("2024-03-03")
    assert len(list(tmp_path.glob("home/tables/ingest/*"))) == 1
    for arguments, code, words in [
        ((*wait, "--as-of=2024-03-05"), 75, ""),
        (("preview", "--set=input.table=nope"), 1, "cannot be found"),
        (("preview", "--set=input.table=iso; DROP VIEW iso"), 1, "Syntax error"),
        (("preview", "--set=input.table=timeless"), 1, "no column for played_at"),
    ]:
        done = subprocess.run(
            running.command(*arguments), capture_output=True, text=True, **hive.options
        )
        assert (done.returncode, words in done.stderr.rpartition("seqrec: ")[2]) == (code, True), (
            done.stderr
        )


def in_hive(hive, rows, folder):
    pq.write_table(rows, folder / "rows.parquet")
    source = f"SELECT *, to_date(played_at) AS day FROM parquet.`{folder}/rows.parquet`"
    hive.sql(f"CREATE TABLE plays STORED AS ORC PARTITIONED BY (day) AS {source}")
    return "--set=input.table=plays", lambda keep: hive.sql(
        f"INSERT OVERWRITE plays {source} WHERE NOT ({keep})"
    )


def in_delta(_, rows, folder):
    write_deltalake(folder / "lake", rows)
    return f"--input={folder}/lake", DeltaTable(folder / "lake").delete


def in_iceberg(_, rows, folder):
    catalog = SqlCatalog("test", uri="sqlite://", warehouse=(folder / "lake").as_uri())
    catalog.create_namespace("logs")
    table = catalog.create_table("logs.plays", rows.schema)
    table.append(rows)
    return f"--input={table.location().removeprefix('file://')}", table.delete


@pytest.mark.slow
@pytest.mark.parametrize("make", [in_hive, in_delta, in_iceberg])
def test_a_table_gives_the_model_that_files_do_and_a_deleted_row_is_gone(tmp_path, logs, make):
    hive = Hive(tmp_path)
    files, table = (Service.new(tmp_path / name, logs, days=6) for name in ("files", "table"))
    rows = pa.concat_tables(pq.read_table(files.file(day)) for day in range(1, 7))
    times = rows["played_at"].cast(pa.timestamp("us", "UTC"))
    rows = rows.drop_columns("played_at").append_column("played_at", times)
    given, delete = make(hive, rows.replace_schema_metadata(), tmp_path)
    run = "run", f"--as-of={march(7)}"
    hive.seqrec(*run, "--home", files.home)
    before = hive.seqrec(*run, "--home", table.home, given)
    arrays = list(files.bundle(1).rglob("*.npy"))
    assert len(arrays) > 10
    for path in arrays:
        other = table.bundle(1) / path.relative_to(files.bundle(1))
        np.testing.assert_array_equal(np.load(path), np.load(other), err_msg=path.name)

    plays = rows["user_id"].to_pandas().value_counts()
    listener = plays.index[-1]
    assert seqrec.load(home=table.home).profiles(listener)
    delete(f"user_id = '{listener}'")
    after = hive.seqrec(*run, "--home", table.home, given)
    assert after["promoted"]
    assert before["funnel"]["plays"] - after["funnel"]["plays"] == plays[listener]
    assert seqrec.load(home=table.home).profiles(listener) is None
