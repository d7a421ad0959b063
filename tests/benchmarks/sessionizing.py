"""From 20M plays to the funnel, beside textbook Spark, each in a fresh JVM and then again warm."""

import json
import sys
import tempfile
from collections import Counter
from datetime import date
from functools import partial

from tests.benchmarks.measuring import generated, measured, report, seconds


def session(logs):
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master("local[*]").config("spark.driver.memory", "4g")
    spark = builder.config("spark.ui.enabled", "false").config("spark.driver.host", "127.0.0.1")
    return spark.getOrCreate().read.parquet(logs)


def textbook(logs):
    """Two windows and a `groupBy`. It neither checks rows nor merges duplicates, nor writes."""
    from pyspark.sql import Window
    from pyspark.sql import functions as F

    plays = session(logs)
    in_order, start = Window.partitionBy("user_id").orderBy("played_at"), F.unix_millis("played_at")
    opens = F.coalesce(
        start - F.lag(start + F.col("ms_played")).over(in_order) > 1_800_000, F.lit(True)
    )
    plays = plays.withColumn("opens", opens.cast("int"))
    plays = plays.withColumn("session", F.sum("opens").over(in_order))
    sessions = plays.groupBy("user_id", "session").agg(
        F.collect_list("track_id").alias("tracks"), F.max("ms_played").alias("longest")
    )
    length = F.size("tracks")
    fate = (
        F.when(length < 5, "too_short")
        .when(length > 50, "too_long")
        .when(F.col("longest") <= 5000, "all_skipped")
    )
    return dict(sessions.groupBy(fate.otherwise("kept")).count().collect())


def floor(logs):
    plays = session(logs).select("user_id", "track_id", "played_at", "ms_played")
    plays.repartition("user_id").write.format("noop").mode("overwrite").save()


def ours(logs):
    """`ingest`, `sessionize`, and the stitching and filtering with which `dataset` begins."""
    from seqrec_jobs.config.loading import load_config
    from seqrec_jobs.spark.cluster import Cluster
    from seqrec_jobs.stages.pipeline import run_stage
    from seqrec_jobs.storage.facts import DayFacts
    from seqrec_jobs.storage.pieces import day_files
    from seqrec_jobs.storage.runs import Run
    from tests.benchmarks.sessionizing import fates  # by its name, so that Spark's workers find it

    with tempfile.TemporaryDirectory() as home:
        run = Run(load_config(home, None, [f"input.path={logs}"]), date(2024, 4, 1))
        run_stage(run, "ingest")
        days = [
            address
            for key in run_stage(run, "sessionize").days.values()
            for address in day_files(run.store.get(DayFacts, key))
        ]
        return sum(Cluster(run.settings).map("Filter", partial(fates, days), range(8)), Counter())


def fates(days, part):
    from seqrec_jobs.config.settings import FilterSettings
    from seqrec_jobs.storage.pieces import read_listeners
    from seqrec_jobs.transforms import sessions

    plays = sessions.stitch([read_listeners(day, part, 8) for day in days], 1_800_000)
    reasons = sessions.drop_reasons(
        plays, plays["opens"], sessions.automated(plays, 5000), FilterSettings()
    )
    return Counter(sessions.REASONS[reason] for reason in reasons.tolist())


def main():
    if sys.argv[1:]:
        work, found = {"ours": ours, "textbook": textbook, "floor": floor}[sys.argv[1]], []
        times = [seconds(lambda: found.append(work(sys.argv[2]))) for _ in range(2)]
        print(json.dumps([times, found[0]]))
        return
    logs, results = generated(20_000_000, 1_000_000) / "plays", {}
    for name in ("textbook", "ours", "floor"):
        output, _, peak = measured([sys.executable, "-m", __spec__.name, name, str(logs)])
        (cold, warm), _ = results[name] = json.loads(output.splitlines()[-1])
        base = results["textbook"][0]
        report(
            name,
            cold_s=cold,
            warm_s=warm,
            cold_ratio=base[0] / cold,
            warm_ratio=base[1] / warm,
            GiB=peak,
        )
    assert results["ours"][1] == results["textbook"][1], results


if __name__ == "__main__":
    main()
