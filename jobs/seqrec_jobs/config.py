"""Turn a home, a settings file and `--set` overrides into checked settings."""

import difflib
import os
import tomllib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from seqrec_jobs.settings import Settings
from seqrec_model.errors import SeqrecError

SETTINGS_FILE = "seqrec.toml"


@dataclass(frozen=True)
class Config:
    home: Path
    settings: Settings
    file: Path | None = None
    overrides: tuple[str, ...] = ()
    """Each `key=value` given with `--set`."""

    @property
    def tables_root(self) -> str:
        return self.settings.storage.root or str(self.home / "tables")

    @property
    def tracking_uri(self) -> str:
        return self.settings.mlflow.tracking_uri or f"sqlite:///{self.home / 'mlflow.db'}"


def load_config(
    home: str | Path | None = None, file: str | Path | None = None, overrides: Sequence[str] = ()
) -> Config:
    """Read `file`, else `<home>/seqrec.toml` if there is one, then apply the overrides."""
    folder = Path(home or os.environ.get("SEQREC_HOME") or ".seqrec").expanduser().absolute()
    path = Path(file).expanduser().absolute() if file else folder / SETTINGS_FILE
    found = path if file or path.exists() else None
    values = _read(found) if found else {}
    for override in overrides:
        _assign(values, override)
    return Config(folder, parse_settings(values), found, tuple(overrides))


def parse_settings(values: dict[str, Any]) -> Settings:
    try:
        return TypeAdapter(Settings).validate_python(values)
    except ValidationError as error:
        raise SeqrecError("\n".join(_explain(problem) for problem in error.errors())) from None


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turn nested sections into dotted keys."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        key = prefix + name
        flat |= flatten(value, f"{key}.") if isinstance(value, dict) else {key: value}
    return flat


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SeqrecError(f"Cannot read the settings in {path}: {error}") from None


def _assign(values: dict[str, Any], override: str) -> None:
    key, equals, value = override.partition("=")
    if not equals:
        raise SeqrecError(f"--set takes key=value, such as train.epochs=3, not {override!r}.")
    *sections, name = key.strip().split(".")
    for section in sections:
        values = values.setdefault(section, {})
        if not isinstance(values, dict):
            raise SeqrecError(f"Unknown setting {key}: {section} is not a section.")
    values[name] = value


def _explain(problem: Any) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] != "unexpected_keyword_argument":
        given = "" if problem["type"] == "value_error" else f" (given {problem['input']!r})"
        return f"Setting {key}: {problem['msg'].removeprefix('Value error, ')}{given}."
    key = next(iter(flatten({key: problem["input"]})), key)
    close = difflib.get_close_matches(key, flatten(asdict(Settings())), n=1)
    hint = f"Did you mean {close[0]}?" if close else "`seqrec settings` lists them all."
    return f"Unknown setting {key}. {hint}"
