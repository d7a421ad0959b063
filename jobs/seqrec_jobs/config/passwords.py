"""Keep the passwords in URLs out of whatever is shown or logged."""

import re
from urllib.parse import unquote

HIDDEN = "***"
PASSWORD = re.compile(r"(://[^/:\s]*:)(\S*)(?=@)|(\b(?:password|pwd)=)([^&\s]*)", re.IGNORECASE)
WHOLE_URL = re.compile(PASSWORD.pattern.replace(r"\S", ".").replace(r"&\s", "&"), re.IGNORECASE)
"""The same for a text that is one URL, whose password may then hold spaces."""


def redact(text: str) -> str:
    return PASSWORD.sub(rf"\1\3{HIDDEN}", text)


def redact_url(url: str) -> str:
    return WHOLE_URL.sub(rf"\1\3{HIDDEN}", url)


def without_password_of(url: str, text: str) -> str:
    """Hide one URL's password in a library's message, which may quote it decoded or in pieces."""
    for match in WHOLE_URL.finditer(url):
        password = match[2] or match[4] or ""
        pieces = [piece for piece in re.split(r"[@/:?#]", password) if len(piece) > 2]
        for secret in filter(None, [password, unquote(password), *pieces]):
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", HIDDEN, text, flags=re.IGNORECASE)
    return redact(text)
