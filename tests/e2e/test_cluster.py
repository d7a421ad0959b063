"""Scaling out by settings alone: a Spark cluster, two training nodes, S3 and an MLflow server."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import boto3
import pyarrow.parquet as pq
import pytest

from tests.e2e import services
from tests.e2e.stack import listens, versions, write_settings
from tests.running import seqrec

pytestmark = pytest.mark.slow

SPARK_MAIN = Path(__file__).parents[2] / "dags/seqrec_dags/spark_main.py"

# Puts each node's training on its own host, as a queue per node does in a real cluster.
PLACEMENT = """#!/bin/sh
case "$*" in
  *--node-rank=0) GLOO_SOCKET_IFNAME=wire exec {ip} netns exec {0} {python} "$@" ;;
  *--node-rank=1) GLOO_SOCKET_IFNAME=wire exec {ip} netns exec {1} {python} "$@" ;;
esac
exec {python} "$@"
"""


def test_the_dag_on_a_spark_cluster_and_two_training_nodes(tmp_path):
    home, python = tmp_path / "home", tmp_path / "python"
    settings = write_settings(
        tmp_path / "cluster.toml",
        input=listens(tmp_path / "logs", "--end=2024-12-11"),
        spark={"conn_id": "cluster"},
        train={"nodes": 2, "rendezvous": "10.0.0.1:29500", "timeout_minutes": 5},
        schedule={"python": str(python)},
        publish={"path": str(tmp_path / "published")},
    )
    with (
        services.two_hosts() as (ip, hosts),
        services.spark_cluster(tmp_path / "spark") as (master, status),
    ):
        python.write_text(PLACEMENT.format(*hosts, ip=ip, python=sys.executable))
        python.chmod(0o755)
        variables = {
            "AIRFLOW_CONN_CLUSTER": master,
            "SPARK_LOCAL_IP": "127.0.0.1",
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        }
        places = [f"--home={home}", f"--config={settings}"]
        seqrec("backfill", "2024-12-11", "2024-12-11", *places, env=os.environ | variables)
        applications = status()["completedapps"]
        traffic = subprocess.check_output([ip, "-n", hosts[1], "-j", "-s", "link", "show", "wire"])

    assert [application["state"] for application in applications] == ["FINISHED"] * 4
    for worker in ("worker0", "worker1"):
        assert len(list((tmp_path / "spark" / worker).glob("app-*"))) == 4
    assert list(tmp_path.glob("published/current/*.parquet"))
    sent = json.loads(traffic)[0]["stats64"]
    assert min(sent["tx"]["bytes"], sent["rx"]["bytes"]) > 1_000_000  # gradients, both ways
    assert versions(f"sqlite:///{home}/mlflow.db") == (["2024-12-11"], 1)


def test_the_pipeline_on_s3_with_an_mlflow_server(tmp_path):
    listens(tmp_path / "logs", "--end=2024-12-11")
    with (
        services.s3_server(tmp_path / "s3") as aws,
        services.mlflow_server(tmp_path / "mlflow") as mlflow,
    ):
        s3 = boto3.client(
            "s3",
            endpoint_url=aws["AWS_ENDPOINT_URL"],
            region_name=aws["AWS_REGION"],
            aws_access_key_id=aws["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=aws["AWS_SECRET_ACCESS_KEY"],
        )
        s3.create_bucket(Bucket="music")
        for path in (tmp_path / "logs").rglob("*.parquet"):
            s3.upload_file(str(path), "music", str(path.relative_to(tmp_path)))
        settings = write_settings(
            tmp_path / "s3.toml",
            input={"path": "s3://music/logs/plays", "tracks": "s3://music/logs/tracks.parquet"},
            storage={"root": "s3://music/tables"},
            mlflow={"tracking_uri": mlflow, "artifacts": "s3://music/models"},
            publish={"path": "s3://music/published", "playlist_length": 3},
        )

        def in_a_new_home(name, *command):
            places = [f"--home={tmp_path / name}", f"--config={settings}"]
            return seqrec(*command, *places, env=os.environ | aws)

        first = in_a_new_home("a", "run", "--as-of=2024-12-10", "--set=schedule.keep_versions=0")
        second = in_a_new_home("b", "run", "--as-of=2024-12-11")
        answer = in_a_new_home("c", "recommend", "-k", 5)
        for path in tmp_path.glob("c/cache/models/*/artifacts/bundle/network/embedding*"):
            path.write_bytes(bytes(path.stat().st_size))
        assert in_a_new_home("c", "recommend", "-k", 5) == answer  # downloaded again

        def current():
            listed = s3.list_objects_v2(Bucket="music", Prefix="published/current/part")["Contents"]
            content = s3.get_object(Bucket="music", Key=listed[0]["Key"])["Body"].read()
            return pq.read_table(io.BytesIO(content))["model_version"][0].as_py()

        # Under spark-submit, tasks cannot count on the driver's disk, and download the model.
        submit = Path(sys.executable).with_name("spark-submit"), "--master=local[1]", SPARK_MAIN
        publish = "publish", "--as-of=2024-12-11", f"--home={tmp_path}/b", f"--config={settings}"
        python = {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
        s3.delete_object(Bucket="music", Key="published/2024-12-11-v2/part-00000.parquet")
        subprocess.run([*submit, *publish], env=os.environ | aws | python, check=True)
        s3.head_object(Bucket="music", Key="published/2024-12-11-v2/part-00000.parquet")

        assert current() == 2
        in_a_new_home("c", "promote", "previous")
        assert current() == 1
        assert in_a_new_home("b", "forget", "u3")["not_found"] == []

        # Home "a" is a worker on which `prune` never runs.
        copies = [*tmp_path.glob("a/cache/train/*"), *tmp_path.glob("c/cache/models/*")]
        assert len(copies) == 3
        in_a_new_home("b", "promote", "--release")
        assert versions(mlflow)[0] == ["2024-12-10", "2024-12-11"]
        assert in_a_new_home("a", "run", "--as-of=2024-12-11", "--set=schedule.keep_versions=0")[
            "promoted"
        ]
        assert in_a_new_home("b", "prune", "--keep=0")["versions"] == [2]
        in_a_new_home("c", "recommend")
        assert sum(path.exists() for path in copies) == 1
        folders = s3.list_objects_v2(Bucket="music", Delimiter="/")["CommonPrefixes"]

    assert 0 < first["funnel"]["plays"] < second["funnel"]["plays"]
    assert len(answer["tracks"]) == 5
    assert {f["Prefix"] for f in folders} == {"logs/", "tables/", "models/", "published/"}
    assert [*tmp_path.glob("[abc]/tables"), *tmp_path.glob("[abc]/artifacts")] == []
