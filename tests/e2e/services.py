"""Real servers for the slow tests, each on loopback or in a network of the test's own."""

import email
import email.policy
import json
import os
import secrets
import shutil
import socketserver
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pyspark
import pytest

from seqrec_jobs.local.server import LOOPBACK, Server, free_port, listening


def program(name, package, *folders):
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    return found or pytest.skip(f"needs {name}, from {package}")


@contextmanager
def postgres(password, *databases):
    """Yield a URL for each database."""
    initdb = program("initdb", "postgresql", *sorted(Path("/usr/lib/postgresql").glob("*/bin")))
    tools, port = Path(initdb).resolve().parent, free_port()
    with tempfile.TemporaryDirectory() as name:
        folder, user = Path(name), []
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(folder, "nobody")
            user = ["setpriv", "--reuid=nobody"]
        (folder / "password").write_text(password)
        options = ["--username=seqrec", "--auth=scram-sha-256", "--pwfile=password", "--no-sync"]
        subprocess.run([*user, initdb, *options, "--encoding=UTF8", "data"], cwd=folder, check=True)
        start = [f"{tools}/postgres", "-D", "data", "-h", LOOPBACK, "-p", str(port), "-k", ""]
        address = [f"--host={LOOPBACK}", f"--port={port}", "--username=seqrec"]
        with Server([*user, *start], folder / "postgres.log") as server:
            server.wait_until(lambda: subprocess.call([tools / "pg_isready", *address]) == 0)
            for database in databases:
                login = os.environ | {"PGPASSWORD": password}
                subprocess.run([tools / "createdb", *address, database], env=login, check=True)
            yield [f"postgresql://seqrec:{password}@{LOOPBACK}:{port}/{db}" for db in databases]


@contextmanager
def spark_cluster(folder):
    """Yield the address of a master with two workers, and a function that gets its status."""
    home = Path(pyspark.__file__).parent
    port, web = free_port(), free_port()
    environment = os.environ | {
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_IP": LOOPBACK,
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
    }

    def daemon(name, kind, *options):
        command = [f"{home}/bin/spark-class", f"org.apache.spark.deploy.{kind}", "--host", LOOPBACK]
        return Server([*command, *map(str, options)], folder / f"{name}.log", environment)

    def status():
        return httpx.get(f"http://{LOOPBACK}:{web}/json/", timeout=60, trust_env=False).json()

    url = f"spark://{LOOPBACK}:{port}"
    with ExitStack() as stack:
        master = daemon("master", "master.Master", "--port", port, "--webui-port", web)
        stack.enter_context(master).wait_until(lambda: listening(web))
        for name in ("worker0", "worker1"):
            size = ["--cores", 1, "--memory", "1g", "--work-dir", folder / name]
            stack.enter_context(daemon(name, "worker.Worker", "--webui-port", 0, *size, url))
        master.wait_until(lambda: status()["aliveworkers"] == 2)
        yield url, status


@contextmanager
def two_hosts():
    """Yield `ip` and two network namespaces, joined only by `wire`: 10.0.0.1 and 10.0.0.2."""
    tool = program("ip", "iproute2", "/usr/sbin")
    names = [f"seqrec-{secrets.token_hex(4)}-{rank}" for rank in (0, 1)]

    def ip(line):
        subprocess.run([tool, *line.split()], check=True)

    with ExitStack() as stack:
        for name in names:
            if subprocess.call([tool, "netns", "add", name]):
                pytest.skip("needs the right to make network namespaces")
            stack.callback(ip, f"netns delete {name}")
        ip(f"-n {names[0]} link add name wire type veth peer name wire netns {names[1]}")
        for number, name in enumerate(names, start=1):
            ip(f"-n {name} address add 10.0.0.{number}/24 dev wire")
            ip(f"-n {name} link set dev wire up")
            ip(f"-n {name} link set dev lo up")
        yield tool, names


@contextmanager
def s3_server(folder):
    """Yield the AWS variables that lead to a SeaweedFS server."""
    weed, port = program("weed", "conda-forge's seaweedfs"), free_port()
    key, secret = secrets.token_hex(8), secrets.token_hex(16)
    identity = {"name": "test", "credentials": [{"accessKey": key, "secretKey": secret}]}
    folder.mkdir()
    (folder / "s3.json").write_text(json.dumps({"identities": [identity | {"actions": ["Admin"]}]}))
    inner = ["master.port", "volume.port", "filer.port"]
    options = [
        *(
            f"-{name}={free_port()}"
            for name in [*inner, *(f"{n}.grpc" for n in [*inner, "s3.port"])]
        ),
        *(f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}", "-master.telemetry=false", "-dir=."),
        *("-s3", f"-s3.port={port}", "-s3.port.iceberg=0", "-s3.config=s3.json"),
        *("-master.volumeSizeLimitMB=64", "-volume.max=40"),
    ]
    with Server([weed, "server", *options], folder / "weed.log") as server:
        server.wait_until(lambda: listening(port))
        yield {
            "AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{port}",
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }


@contextmanager
def mlflow_server(folder):
    port = free_port()
    options = [f"--host={LOOPBACK}", f"--port={port}", "--workers=1"]
    quiet = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}
    command = [sys.executable, "-m", "mlflow", "server", *options]
    with Server(command, folder / "mlflow.log", os.environ | quiet) as server:
        server.wait_until(lambda: listening(port))
        yield f"http://{LOOPBACK}:{port}"


@contextmanager
def mail_server():
    """Yield an Airflow connection to an SMTP server, and the list that its messages arrive in."""
    inbox = []

    class Session(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 ready\r\n")
            for line in self.rfile:
                verb = line[:4].upper()
                if verb == b"DATA":
                    self.wfile.write(b"354 go on\r\n")
                    content = b"".join(iter(self.rfile.readline, b".\r\n"))
                    inbox.append(email.message_from_bytes(content, policy=email.policy.default))
                self.wfile.write(b"221 bye\r\n" if verb == b"QUIT" else b"250 ok\r\n")

    with socketserver.TCPServer((LOOPBACK, 0), Session) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        extra = {"disable_ssl": True, "disable_tls": True, "from_email": "seqrec@example.com"}
        port = server.server_address[1]
        try:
            yield (
                json.dumps({"conn_type": "smtp", "host": LOOPBACK, "port": port, "extra": extra}),
                inbox,
            )
        finally:
            server.shutdown()
