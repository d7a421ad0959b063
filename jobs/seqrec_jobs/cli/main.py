"""Parse the command line, run one command and print its result."""

import atexit
import gc
import json
import logging
import os
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from importlib import import_module
from typing import Any, TextIO

from seqrec_jobs.cli.command import Command
from seqrec_jobs.cli.outcome import tell
from seqrec_jobs.config.loading import Config, load_config
from seqrec_jobs.config.passwords import redact
from seqrec_jobs.registry.failures import explained
from seqrec_model.errors import SeqrecError, TransientError

MODULES = (
    *("running", "answering", "serve", "score", "local", "status", "managing", "block", "forget"),
    *("preview", "synth", "stages"),
)
"""The modules of this package that have `COMMANDS`, in the order of `--help`."""

ENVIRONMENT = {
    # torch's idle threads spin for milliseconds by default. Beside one other busy process, that
    # makes training tens of times slower.
    "GOMP_SPINCOUNT": "3000",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # its address may have a password
}
EXTRAS = {
    "pyspark": "spark",
    "duckdb": "read",
    "mlflow": "registry",
    "filelock": "registry",
    "airflow": "airflow",
    "tomli_w": "airflow",
    "matplotlib": "train",
    "psutil": "train",
    "boto3": "s3",
    "deltalake": "tables",
    "pyiceberg": "tables",
    "fastapi": "serve",
    "uvicorn": "serve",
    "prometheus_client": "serve",
}


class _Redacted:
    """A stream that hides the passwords in URLs, whichever library writes them."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        self.stream.write(redact(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def build_parser() -> ArgumentParser:
    common = ArgumentParser(add_help=False)
    shared = common.add_argument_group("for every command")
    shared.add_argument("--home", metavar="DIR", help="default: $SEQREC_HOME, else ./.seqrec")
    shared.add_argument("--config", metavar="FILE", help="TOML; default: <home>/seqrec.toml")
    shared.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting")
    shared.add_argument("--json", action="store_true", help="print one JSON object")
    parser = ArgumentParser(prog="seqrec", description="Listening logs in, a next-track model out.")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for module in MODULES:
        commands: list[Command] = import_module(f"seqrec_jobs.cli.{module}").COMMANDS
        for command in commands:
            subparser = subparsers.add_parser(
                command.name, help=command.help, description=command.help, parents=[common]
            )
            command.arguments(subparser)
            subparser.set_defaults(command=command)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    # Importing torch and MLflow makes a million lasting objects. Looking through them for
    # garbage, while they load and again at exit, would add a second to every command.
    gc.set_threshold(100_000)
    atexit.register(lambda: None if "triton" in sys.modules else gc.freeze())  # it would see leaks
    if not isinstance(sys.stderr, _Redacted):  # for good, so that it covers tracebacks too
        sys.stderr = _Redacted(sys.stderr)
    args = build_parser().parse_args(argv)
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    log = logging.getLogger("seqrec")
    log.handlers, log.propagate = [logging.StreamHandler(sys.stderr)], False
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # run the clean-ups
    try:
        config = _config(args)
        with _output_to_stderr(), explained(config):
            result = args.command.run(config, args)
        print(json.dumps(result.data) if args.json else result.text)
    except (SeqrecError, OSError) as error:
        _fail(str(error), transient=isinstance(error, TransientError | OSError))
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS:
            raise
        _fail(f"this needs {error.name}. Install the extra: seqrec[{EXTRAS[error.name]}]")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _fail(message: str, *, transient: bool = False) -> None:
    tell(error=redact(message), transient=transient)
    sys.exit(f"seqrec: {message}")


def _config(args: Namespace) -> Config:
    paths = {"input.path": vars(args).get("input"), "input.tracks": vars(args).get("tracks")}
    given = [f"{key}={value}" for key, value in paths.items() if value]
    config = load_config(args.home, args.config, [*args.set, *given])
    return replace(config, overrides=tuple(args.set))


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """Keep standard output for the result, whatever libraries and child processes print."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
