import gzip
import json

import pytest

from seqrec_jobs.reading.requests import read_requests
from seqrec_model.errors import SeqrecError
from tests.jobs.reading.samples import save

REQUESTS = [
    {"user_id": "7", "k": 3, "plays": [{"track_id": "é", "ms_played": 4000, "liked": True}]},
    {"plays": [{"track_id": "12"}], "genre": "pop", "profile": {"Kept As": [1, 2]}},
]
LINES = "\n".join(map(json.dumps, REQUESTS))
SAME = {
    "json-lines": LINES,
    "windows": ("\n" + LINES + "\n \n").replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": LINES.encode("utf-16"),
    "gzip": gzip.compress(LINES.encode()),
    "array": json.dumps(REQUESTS, indent=2),
    "indented": "\n".join(json.dumps(request, indent=2) for request in REQUESTS),
    "key-case": LINES.replace("track_id", "trackId")
    .replace("plays", "PLAYS")
    .replace("genre", "Genre"),
    "numbers-for-ids": LINES.replace('"7"', "7").replace('"12"', "12.0"),
    "numbers-as-text": LINES.replace("4000", '"4000"'),
    "separate-accents": LINES.replace(r"\u00e9", r" e\u0301"),
}


@pytest.fixture
def requests(tmp_path):
    return lambda content: list(read_requests(str(save(tmp_path / "requests.jsonl", content))))


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_requests(requests, form):
    assert requests(SAME[form]) == REQUESTS


def test_a_large_profile_fits(requests):
    request = {"plays": [], "profile": [{"track_id": "t" * 100, "plays": 1}] * 20_000}
    assert requests(json.dumps([request])) == requests(json.dumps(request)) == [request]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        pytest.param(b'{"plays": [', "not valid JSON", id="cut"),
        pytest.param(b'"t1"', "not a JSON object", id="text"),
        pytest.param(b'{"k": 1, "K": 2}', "k is given twice", id="twice"),
        pytest.param(b'{"user_id": "\xe9"}', ".*Save the file as UTF-8", id="code-page"),
        pytest.param(b'{"user_id": "%s"}' % (b"x" * 1025), "an id is longer", id="long-id"),
        pytest.param(b"[" * 100_000, "nested deeper than 64", id="deep"),
        pytest.param(b"x" * 17_000_000, "a row is longer than the limit of 16,000,000", id="long"),
    ],
)
def test_a_fault_names_its_line(requests, line, message):
    with pytest.raises(SeqrecError, match=f"requests.jsonl, line 4: {message}"):
        requests(LINES.encode() + b"\n\n" + line)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SeqrecError, match=r"Cannot read .*none\.jsonl"):
        list(read_requests(str(tmp_path / "none.jsonl")))
