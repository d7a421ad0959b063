"""Turn a home, a settings file and `--set` overrides into checked settings."""

import difflib
import io
import json
import os
import re
import tomllib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from typing import Any, Literal, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError

from seqrec_jobs.config.input import InputSettings
from seqrec_jobs.config.passwords import redact_url
from seqrec_jobs.config.settings import Settings
from seqrec_model.errors import SeqrecError

SETTINGS_FILE = "seqrec.toml"
MAX_SETTINGS_BYTES = 100_000
MAY_BE_SECRET = re.compile(r":/|@|pass|pwd|uri|database", re.IGNORECASE)
"""A line that does not parse cannot be redacted, so such a one is not quoted."""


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
    def mlflow_ui(self) -> str:
        """Its address without any login, or nothing if there is none."""
        given = self.settings.mlflow.ui_url or self.tracking_uri
        scheme, _, rest = given.partition("://")
        return f"{scheme}://{rest.rpartition('@')[2].rstrip('/')}" * scheme.startswith("http")

    @property
    def tracking_uri(self) -> str:
        given = with_driver(self.settings.mlflow.tracking_uri)
        return given or f"sqlite:///{self.home / 'mlflow.db'}"


def with_driver(url: str) -> str:
    """Add the installed driver to a bare PostgreSQL URL; SQLAlchemy would pick another."""
    return re.sub(r"^postgres(ql)?:", "postgresql+psycopg2:", url)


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
    """Check nested settings. A keyword, such as `LSTM`, may be in any letter case."""
    try:
        return TypeAdapter(Settings).validate_python(_fold_keywords(values, Settings))
    except ValidationError as error:
        raise SeqrecError("\n".join(_explain(problem) for problem in error.errors())) from None


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turn nested sections into dotted keys."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        key = f"{prefix}{name}"
        flat |= flatten(value, f"{key}.") if isinstance(value, dict) else {key: value}
    return flat


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_SETTINGS_BYTES + 1)
        if len(content) > MAX_SETTINGS_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_SETTINGS_BYTES:,} bytes")
        text = io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content)).read()
        return _fold_keys(tomllib.loads(text), Settings)
    except UnicodeError:
        problem = "it is not Unicode text. Save it as UTF-8"
    except RecursionError:
        problem = "it is nested too deeply"
    except tomllib.TOMLDecodeError as error:
        numbers = re.findall(r"at line (\d+)", str(error))
        lines = [text.split("\n")[int(number) - 1] for number in numbers]
        shown = [repr(line[:120]) for line in lines if not MAY_BE_SECRET.search(line)]
        problem = ": ".join([f"it is not valid TOML. {error}", *shown])
    except (OSError, ValueError) as error:
        problem = str(error)
    raise SeqrecError(f"Cannot read the settings in {path}: {problem}.")


def _fold(name: str, section: Any) -> str:
    return name.strip().lower().replace("-", "_") if is_dataclass(section) else name


def _inner(section: Any, name: str) -> Any:
    """Return the type of one entry of a section, or None where names are the user's to choose."""
    return get_type_hints(section).get(name) if is_dataclass(section) else None


def _fold_keys(values: dict[str, Any], section: Any) -> dict[str, Any]:
    """Spell the names of settings our way, whatever their letter case."""
    folded: dict[str, Any] = {}
    for given, value in values.items():
        name = _fold(given, section)
        if name in folded:
            raise ValueError(f"{name} is given twice, in two spellings")
        folded[name] = (
            _fold_keys(value, _inner(section, name)) if isinstance(value, dict) else value
        )
    return folded


def _fold_keywords(value: Any, kind: Any) -> Any:
    if isinstance(value, dict) and is_dataclass(kind):
        return {name: _fold_keywords(inner, _inner(kind, name)) for name, inner in value.items()}
    return (
        value.strip().lower() if isinstance(value, str) and get_origin(kind) is Literal else value
    )


def _assign(values: dict[str, Any], override: str) -> None:
    key, equals, value = override.partition("=")
    if not equals:
        raise SeqrecError(
            f"--set takes key=value, such as train.epochs=3, not {redact_url(override)!r}."
        )
    *sections, name = key.strip().split(".")
    kind: Any = Settings
    for given in sections:
        section = _fold(given, kind)
        values, kind = values.setdefault(section, {}), _inner(kind, section)
        if not isinstance(values, dict):
            raise SeqrecError(f"Unknown setting {key}: {section} is not a section.")
    if kind is InputSettings and value and _fold(name, kind) in ("path", "table"):
        values.pop("path", None)  # each replaces the other
        values.pop("table", None)
    values[_fold(name, kind)] = value


def _explain(problem: Any) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] != "unexpected_keyword_argument":
        given = "" if problem["type"] == "value_error" else f" (given {problem['input']!r})"
        given = redact_url(given)
        return f"Setting {key}: {problem['msg'].removeprefix('Value error, ')}{given}."
    key = next(iter(flatten({key: problem["input"]})), key)
    close = difflib.get_close_matches(key, flatten(asdict(Settings())), n=1)
    hint = f"Did you mean {close[0]}?" if close else "`seqrec settings` lists them all."
    return f"Unknown setting {key}. {hint}"


def dotted_keys(overrides: Sequence[str]) -> set[str]:
    """Return the settings that overrides set, in our spelling."""
    values: dict[str, Any] = {}
    for override in overrides:
        _assign(values, override)
    return set(flatten(values))
