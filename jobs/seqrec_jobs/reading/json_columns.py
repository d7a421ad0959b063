"""Turn JSON records into columns of text."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seqrec_jobs.config.names import fold
from seqrec_jobs.reading.block import BLANK, NESTED, Block
from seqrec_jobs.reading.json_records import Broken, json_records
from seqrec_jobs.reading.limits import MAX_COLUMNS, MAX_ROW_CHARS
from seqrec_jobs.reading.text import UNDECODED
from seqrec_model.errors import SeqrecError

# Numbers keep their spelling, so that an id of twenty digits loses none.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)


def json_blocks(
    pieces: Iterator[str], address: str, wanted: frozenset[str], seen: Sequence[str] = ()
) -> Iterator[Block]:
    """Give the `wanted` keys as columns, nested ones as `outer.inner`, and name the others.

    A record leaves out what it lacks, so a key that was once seen stays a column.
    """
    names = {fold(name): name for name in seen}
    for records in json_records(pieces, address, DECODER, MAX_ROW_CHARS):
        if not records:
            continue
        rows = [record if isinstance(record, dict) else {} for _, record in records]
        found: dict[str, pa.Array] = {}
        for name, values in _flatten(rows, "", wanted):
            names.setdefault(fold(name), name)
            if len(names) > MAX_COLUMNS:
                raise SeqrecError(f"{address} has more than the limit of {MAX_COLUMNS:,} keys.")
            if values is not None:
                found[fold(name)] = pc.coalesce(found.get(fold(name), values), values)
        absent = pa.nulls(len(rows), pa.string())
        yield Block(
            names=list(names.values()),
            cells={at: found.get(name, absent) for at, name in enumerate(names) if name in wanted},
            lines=[line for line, _ in records],
            faults={
                at: (record.reason, record.content) if isinstance(record, Broken) else (BLANK, "")
                for at, (_, record) in enumerate(records)
                if not any(rows[at].values())
            },
        )


def _flatten(
    rows: list[dict[str, Any]], prefix: str, wanted: frozenset[str]
) -> Iterator[tuple[str, pa.Array | None]]:
    for inner in dict.fromkeys(chain.from_iterable(rows)):
        name = prefix + inner
        leads_on = fold(inner) and any(other.startswith(fold(name)) for other in wanted)
        values = [row.get(inner) for row in rows] if leads_on else []
        kinds = set(map(type, values)) - {type(None)}
        if kinds != {dict}:
            yield name, _strings(values) if values and fold(name) in wanted else None
        if dict in kinds:
            objects = [value if isinstance(value, dict) else {} for value in values]
            yield from _flatten(objects, f"{name}.", wanted)


def _strings(values: list[Any]) -> pa.Array:
    with suppress(pa.ArrowException, UnicodeError):
        return pa.array(values, pa.string())
    return pa.array(map(_string, values), pa.string())


def _string(value: Any) -> str | None:
    if isinstance(value, str):  # half of a surrogate pair is valid JSON but not text
        return value if value.encode(errors="ignore").decode() == value else UNDECODED
    if isinstance(value, bool):
        return "true" if value else "false"
    return None if value is None else NESTED
