"""Text for the notes that Airflow and MLflow show as Markdown."""

import re
from collections.abc import Iterable
from urllib.parse import quote


def bullets(lines: Iterable[str]) -> str:
    """The lines stay text, though they may quote a user's."""
    plain = (
        re.sub(r"[][<>&`*\\~\n]|:(?=//)|@(?!\d)", lambda m: f"&#{ord(m[0])};", x) for x in lines
    )
    return "\n".join(f"- {line}" for line in plain)


def link(label: str, address: str) -> str:
    return f"[{label}]({quote(address, safe=':/#?=&%')})"
