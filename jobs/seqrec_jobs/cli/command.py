"""What a command is."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Any

from seqrec_jobs.config.loading import Config

if TYPE_CHECKING:
    from seqrec_model.recommender import Recommender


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
    parser.add_argument("--input", metavar="PATH", help="a file, folder, glob or table")
    parser.add_argument("--tracks", metavar="FILE", help="titles, artists and genres")


def model_argument(parser: ArgumentParser) -> None:
    help_ = "an alias, a version, or a folder's path; default: champion"
    parser.add_argument("--model", default="champion", help=help_)


def without_spark() -> None:
    """Keep MLflow from importing PySpark, which it does wherever that is installed."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault("pyspark", None)


def opened(config: Config, args: Namespace) -> "Recommender":
    import torch

    from seqrec_jobs.registry.models import open_model

    without_spark()
    torch.set_num_threads(1)  # one session is too little work to share
    return open_model(config, args.model)


def day(text: str) -> date:
    """The type of a date argument."""
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a date such as 2024-12-11") from None


def table(rows: Sequence[Sequence[object]]) -> str:
    """Align cells under the first row. Control characters in them never reach the terminal."""
    cells = [
        ["".join(c if c.isprintable() else " " for c in str(cell)) for cell in row] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
