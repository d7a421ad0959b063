"""Stream the records of JSON Lines, of a JSON array, or of indented objects one after another."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any

from seqrec_jobs.reading.limits import MAX_DEPTH, SHOWN_CHARS
from seqrec_jobs.reading.text import line_blocks, too_long
from seqrec_model.errors import SeqrecError

REMARKS = r"(\s*+(//|#|```).*+)*+\s*+"
OPENS_JSON = re.compile(REMARKS + r"(\{|\[\s*+[\[\]{])")
OPENS_DOCUMENT = re.compile(REMARKS + r"(\[|\{\s*\n)")
BETWEEN_RECORDS = re.compile(r"[\s,\[\]\ufeff]*")
NOT_A_BRACKET = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|[^"\[\]{}]+')
TOO_DEEP = f"nested deeper than {MAX_DEPTH} levels"

Records = list[tuple[int, Any]]
"""Each record with its line: a dict, or else `Broken`."""


@dataclass(frozen=True)
class Broken:
    reason: str
    content: str


def json_records(
    pieces: Iterator[str], address: str, decoder: json.JSONDecoder, limit: int
) -> Iterator[Records]:
    """Give the records a block at a time. `limit` is the most characters that one may have."""
    first = next(pieces, "")
    pieces = chain([first], pieces)
    if is_document(first, decoder):
        yield from _document(pieces, address, decoder, limit)
        return
    for start, lines in line_blocks(pieces, address, limit):
        numbered = enumerate((line.strip().lstrip("\ufeff") for line in lines), start)
        yield [(number, _line(line, decoder)) for number, line in numbered if line]


def is_document(text: str, decoder: json.JSONDecoder) -> bool:
    """Do its records span lines or, as Firehose writes them, share one?"""
    if OPENS_DOCUMENT.match(text):
        return True
    try:
        end = decoder.raw_decode(text)[1]
    except (ValueError, RecursionError):
        return False
    return text[end : end + 1] == "{"


def _line(line: str, decoder: json.JSONDecoder) -> Any:
    if _too_deep(line):
        return Broken(TOO_DEEP, line[:SHOWN_CHARS])
    try:
        record, end = decoder.raw_decode(line)
    except ValueError:
        return Broken("not valid JSON", line[:SHOWN_CHARS])
    if line[end:] not in ("", ","):
        return Broken("not valid JSON", line[:SHOWN_CHARS])
    return record if isinstance(record, dict) else Broken("not a JSON object", line[:SHOWN_CHARS])


def _too_deep(text: str) -> bool:
    if text.count("{") + text.count("[") <= MAX_DEPTH:
        return False
    steps = (1 if bracket in "[{" else -1 for bracket in NOT_A_BRACKET.sub("", text))
    return any(depth > MAX_DEPTH for depth in accumulate(steps))


def _document(
    pieces: Iterator[str], address: str, decoder: json.JSONDecoder, limit: int
) -> Iterator[Records]:
    """Read records that span or share lines. No row follows broken syntax, so that is an error."""
    text, line, depth = "", 1, 0
    for piece in chain(pieces, [""]):
        text += piece
        records: Records = []
        at = 0
        while True:
            between = BETWEEN_RECORDS.match(text, at).group()  # type: ignore[union-attr]
            at += len(between)
            line += between.count("\n")
            depth += between.count("[") - between.count("]")
            if depth > MAX_DEPTH:
                raise SeqrecError(f"{address}, line {line}: the JSON is {TOO_DEEP}.")
            if at == len(text):
                break
            try:
                record, end = decoder.raw_decode(text, at)
            except RecursionError:
                raise SeqrecError(f"{address}, line {line}: the JSON is {TOO_DEEP}.") from None
            except ValueError as error:
                if piece and len(text) - at <= limit:
                    break  # the rest of the record may be in the next piece
                raise _explain(error, text, at, address, line, limit) from None
            source = text[at:end]
            if len(source) > limit:
                raise too_long(address, line, limit)
            if _too_deep(source):
                record = Broken(TOO_DEEP, source[:SHOWN_CHARS])
            elif not isinstance(record, dict):
                record = Broken("not a JSON object", source[:SHOWN_CHARS])
            records.append((line, record))
            line += source.count("\n")
            at = end
        text = text[at:]
        yield records
    if depth:
        raise SeqrecError(f"{address} ends before its JSON array does. Download it again.")


def _explain(
    error: ValueError, text: str, at: int, address: str, line: int, limit: int
) -> SeqrecError:
    position, message = getattr(error, "pos", at), getattr(error, "msg", str(error))
    if position - at > limit or (message.startswith("Unterminated") and len(text) - at > limit):
        return too_long(address, line, limit)
    line += text.count("\n", at, position)
    return SeqrecError(
        f"{address}, line {line}: not valid JSON ({message}) near "
        f"{text[max(at, position - 30) : position + 30]!r}. Mend it or download it again."
    )
