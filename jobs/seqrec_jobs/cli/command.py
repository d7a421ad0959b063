"""What a command is."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from seqrec_jobs.config import Config


@dataclass(frozen=True)
class Result:
    """What goes to standard output: `data` with `--json`, else `text`."""

    data: dict[str, Any]
    text: str


@dataclass(frozen=True)
class Command:
    name: str
    help: str
    run: Callable[[Config, Namespace], Result]
    arguments: Callable[[ArgumentParser], None] = lambda parser: None


def input_arguments(parser: ArgumentParser) -> None:
    """Add `--input` and `--tracks`, which `main` turns into settings."""
    parser.add_argument("--input", metavar="PATH", help="a file, folder or glob, local or s3://")
    parser.add_argument("--tracks", metavar="FILE", help="titles, artists and genres")
