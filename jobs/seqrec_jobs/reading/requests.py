"""Read a file of requests."""

import json
import re
from collections.abc import Iterator
from typing import Any

from seqrec_jobs.config.names import fold
from seqrec_jobs.reading import text
from seqrec_jobs.reading.json_records import Broken, json_records
from seqrec_jobs.reading.limits import MAX_ID_CHARS, MAX_REQUEST_CHARS
from seqrec_model.data.ids import clean_id
from seqrec_model.errors import SeqrecError
from seqrec_model.inference.requests import Play, Request

NAMES = {fold(name): name for name in (*Request.model_fields, *Play.model_fields)}
WHOLE = re.compile(r"[0-9]{1,15}(\.0)?")
EXAMPLE = '{"plays": [{"track_id": "t1"}]}'


def read_requests(path: str) -> Iterator[dict[str, Any]]:
    """Stream the requests, with keys spelt our way and ids as the logs' reader gives them."""
    decoder = json.JSONDecoder(strict=False)
    with text.open_bytes(path) as stream:
        pieces = text.blocks(text.decode(stream))
        for records in json_records(pieces, path, decoder, MAX_REQUEST_CHARS):
            for line, record in records:
                if isinstance(record, Broken):
                    raise SeqrecError(
                        f"{path}, line {line}: {record.reason}: {record.content[:80]!r}. "
                        f"Each line holds one request, such as {EXAMPLE}."
                    )
                try:
                    request = _request(record)
                except ValueError as error:
                    raise SeqrecError(f"{path}, line {line}: {error}.") from None
                yield request


def _request(record: dict[str, Any]) -> dict[str, Any]:
    request = _fields(record)
    if isinstance(request.get("plays"), list):
        request["plays"] = [
            _fields(play) if isinstance(play, dict) else _id(play) for play in request["plays"]
        ]
    return request


def _fields(record: dict[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for given, value in record.items():
        name = NAMES.get(fold(given), given)
        if name in fields:
            raise ValueError(f"{name} is given twice, in two spellings")
        if name in ("user_id", "track_id"):
            value = _id(value)
        elif name in ("k", "ms_played", "track_ms") and WHOLE.fullmatch(str(value)):
            value = int(float(value))
        fields[name] = value
    return fields


def _id(given: Any) -> Any:
    value = clean_id(given)
    if isinstance(value, str):
        if len(value) > MAX_ID_CHARS:
            raise ValueError(f"an id is longer than the limit of {MAX_ID_CHARS} characters")
        if text.UNDECODED in value or value.encode(errors="ignore").decode() != value:
            raise ValueError(f"the id {value!a} is not Unicode text. Save the file as UTF-8")
    return value
