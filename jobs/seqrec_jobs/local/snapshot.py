"""The settings as one file that means the same from any folder."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import tomli_w

from seqrec_jobs.config.loading import flatten
from seqrec_jobs.config.settings import Settings

PATHS = ("input.path", "input.tracks", "storage.root", "mlflow.artifacts", "publish.path")
SQLITE = "sqlite:///"


def portable(settings: Settings) -> dict[str, Any]:
    """Return every setting by dotted key, with relative paths made absolute."""
    values = flatten(asdict(settings))
    for key in PATHS:
        if values[key] and ":/" not in values[key]:
            values[key] = str(Path(values[key]).expanduser().absolute())
    if (uri := values["mlflow.tracking_uri"]).startswith(SQLITE):
        values["mlflow.tracking_uri"] = f"{SQLITE}{Path(uri.removeprefix(SQLITE)).absolute()}"
    return values


def write_settings(path: Path, settings: Settings) -> None:
    """Write the settings that differ from the defaults."""
    defaults = flatten(asdict(Settings()))
    sections: dict[str, Any] = {}
    for key, value in portable(settings).items():
        if value != defaults.get(key):
            *names, name = key.split(".")
            section = sections
            for part in names:
                section = section.setdefault(part, {})
            section[name] = value
    write_private(path, tomli_w.dumps(sections))


def write_private(path: Path, text: str) -> None:
    """Write a file that only its owner can read, as it may hold a password."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as stream:
        stream.write(text.encode())
