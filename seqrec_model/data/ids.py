"""One spelling of an id, in logs and in requests alike."""

import unicodedata
from typing import Any

SPACES = " \t\n\r\u00a0\u200b\u3000\ufeff"


def clean_id(value: Any) -> Any:
    """Spell an id as the logs' reader does. What cannot be an id is returned as it is."""
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        value = int(value)
    if isinstance(value, int) and not isinstance(value, bool):
        return str(value)
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip(SPACES + "\0"))
    return value
