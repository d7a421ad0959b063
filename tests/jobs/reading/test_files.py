"""However a table was saved, it gives the same plays or says what is wrong."""

import bz2
import csv
import gzip
import io
import json
import tracemalloc
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from seqrec_model.errors import SeqrecError
from tests.jobs.reading.samples import HEADER, TEN, at, read, save

CSV = """user_id,track_id,played_at,ms_played,liked
007,"Café, Noir",2024-03-01T10:00:00Z,215000,true
u2,0012,2024-03-14T10:04:00Z,0,false
"""
FIRST, *BODY = CSV.splitlines(keepends=True)
EXPECTED = [
    ("007", "Café, Noir", at("2024-03-01T10:00:00Z"), 215000, True),
    ("u2", "0012", at("2024-03-14T10:04:00Z"), 0, False),
]
NAMES = FIRST.strip().split(",")
RECORDS = [dict(zip(NAMES, (*r[:2], r[2].isoformat(), *r[3:]), strict=True)) for r in EXPECTED]
JSONL = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
QUICK = settings(
    max_examples=15, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)


def written(rows=None, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows or csv.reader(io.StringIO(CSV)))
    return out.getvalue()


def parquet(table):
    out = io.BytesIO()
    pq.write_table(table, out)
    return out.getvalue()


PARQUET = parquet(pa.table(list(zip(*EXPECTED, strict=True)), names=NAMES))
SAME = {
    "csv": CSV,
    "semicolons": written(delimiter=";"),
    "tabs": written(delimiter="\t"),
    "bars": written(delimiter="|"),
    "all-quoted": written(quoting=csv.QUOTE_ALL),
    "space-after-separator": written(delimiter="|", quoting=csv.QUOTE_ALL).replace("|", ", "),
    "old-mac-line-ends": CSV.replace("\n", "\r"),
    "mixed-line-ends": CSV.replace("\n", "\r\n", 1),
    "no-last-line-end": CSV.strip(),
    "empty-rows": "\n" + CSV.replace("\n", "\n \n") + ",,,,\n",
    "title": 'Plays, March\n"Exported by: Ann; 2024"\n\n' + CSV,
    "title-in-brackets": "[Draft] plays\n" + CSV,
    "code-fence": f"```csv\n{CSV}```\n",
    "separator-line": "sep=;\n" + written(delimiter=";"),
    "trailing-separator": written(delimiter=";", lineterminator=";\n"),
    "header-as-words": "User ID,Track-Id, playedAt ,MS PLAYED,Liked\n" + "".join(BODY),
    "files-joined": FIRST + BODY[0] + "\ufeff" + FIRST + BODY[1],
    "spaces-around-values": CSV.replace("u2,0012", "u2\u00a0,0012\0"),
    "separate-accents": CSV.replace("é", "e\u0301"),
    "byte-order-mark": CSV.encode("utf-8-sig"),
    "utf-16": written(delimiter="\t").encode("utf-16"),
    "gzip-in-two-members": gzip.compress(FIRST.encode()) + gzip.compress("".join(BODY).encode()),
    "bzip2": bz2.compress(CSV.encode()),
    "json-lines": JSONL,
    "json-lines-from-windows": (JSONL + "\n").replace("\n", "\r\n").encode("utf-16"),
    "json-key-case-by-row": JSONL.replace("user_id", "userId", 1),
    "json-array": json.dumps(RECORDS),
    "json-array-indented": json.dumps(RECORDS, indent=2).encode("utf-8-sig"),
    "json-objects-indented": "".join(json.dumps(record, indent=2) for record in RECORDS),
    "json-gzip": gzip.compress(JSONL.encode()),
    "parquet": PARQUET,
    "parquet-gzip": gzip.compress(PARQUET),
}


def values(result):
    return [tuple(play[name] for name in NAMES) for play in result.plays]


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_plays(load, form):
    result = load(SAME[form], name="it's [1] *.DAT")
    assert values(result) == EXPECTED
    assert result.rejected == []


def test_a_parquet_name_with_wildcards_is_not_a_glob(load, tmp_path):
    save(tmp_path / "a1.parquet", b"PAR1 broken")
    assert values(load(PARQUET, name="a[1].parquet")) == EXPECTED


@pytest.mark.parametrize(
    "content", ["", "\n", FIRST, "[]", parquet(pq.read_table(io.BytesIO(PARQUET))[:0])]
)
def test_a_file_without_rows_gives_nothing(load, content):
    result = load(content)
    assert (result.plays, result.rejected, result.ignored) == ([], [], {})


def test_a_windows_code_page_is_named_and_never_guessed(load):
    [(row, reason)] = load(CSV.encode("cp1252")).reasons
    assert row == 2
    assert "input.encoding" in reason
    assert values(load(CSV.encode("cp1252"), encoding="cp1252")) == EXPECTED


def test_broken_lines_cost_only_themselves(load):
    rows = ["u,a,{}", 'u,"b,{}', "u,c,{}", "u,d", "u,e,f,{}", ",,", 'u,"g\nh",{}', "u,i,{}"]
    result = load("\n".join(["Plays", HEADER, *rows]).replace("{}", TEN))
    assert result.column("track_id") == ["a", "c", "g\nh", "i"]
    assert result.reasons == [
        (4, "a quote that is not closed where its value ends"),
        (6, "fewer values than the header has columns"),
        (7, "more values than the header has columns"),
    ]
    assert result.rejected[1]["content"] == "u,d"
    assert result.ignored == {"blank": 1, "title or header": 1}


def test_stray_quotes_in_tsv_swallow_no_rows(load):
    titles = ['"Heroes" live', '"Open', "Between", 'Twelve"']
    lines = ["user_id\tplayed_at\ttrack_id", *(f"u\t{TEN}\t{title}" for title in titles)]
    assert load("\n".join(lines)).column("track_id") == titles


def test_broken_json_lines_cost_only_themselves(load):
    good = json.dumps({"user_id": 12345678901234567890123, "track_id": "t", "played_at": TEN})
    deep = '{"x":' + "[" * 100_000 + "]" * 100_000 + "}"
    lines = [good[:20], good, "3", deep, good.replace('"t"', '["t"]'), good + good]
    result = load("\n".join([*lines, good.replace('"t"', r'"\ud83d"')]))
    assert result.column("user_id") == ["12345678901234567890123"]
    assert [(row, reason[:22]) for row, reason in result.reasons] == [
        (1, "not valid JSON"),
        (3, "not a JSON object"),
        (4, "nested deeper than 64 "),
        (5, "a list or object in pl"),
        (6, "not valid JSON"),
        (7, "text in another encodi"),
    ]


def test_a_record_with_other_keys_is_rejected_and_an_empty_one_ignored(load):
    result = load(JSONL + '{"uid": "u", "song": "t"}\n{"user_id": null}\n')
    assert (result.reasons, result.ignored) == ([(3, "no user_id")], {"blank": 1})


def test_a_json_key_may_first_appear_late(load, small_blocks):
    plain = {"user_id": "u", "track_id": "t", "played_at": TEN}
    rows = [*[plain] * 9, plain | {"liked": True}, *[plain] * 9]
    result = load("\n".join(map(json.dumps, rows)))
    assert result.column("liked") == [None] * 9 + [True] + [None] * 9
    assert result.has_feedback


@pytest.mark.parametrize("write", [json.dumps, lambda rows: parquet(pa.Table.from_pylist(rows))])
def test_nested_values_are_named_with_dots(load, write):
    rows = [{"user": {"id": 7}, "item": {"ref": {"code": "t"}}, "played_at": TEN, "tags": [1]}]
    result = load(write(rows), columns={"track_id": "item.ref.code"})
    assert (result.column("user_id"), result.column("track_id")) == (["7"], ["t"])
    assert result.unused == ("tags",)


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (pa.array([7]), "7"),
        (pa.array([7.0]), "7"),
        (pa.array([b"t7"]), "t7"),
        (pa.array(["t7"]).dictionary_encode(), "t7"),
        (pa.array([uuid.UUID(int=7).bytes], pa.uuid()), str(uuid.UUID(int=7))),
    ],
)
def test_parquet_ids_of_any_type_become_text(load, ids, expected):
    table = pa.table({"user_id": ids, "track_id": ids, "played_at": [1709287200]})
    assert load(parquet(table)).column("track_id") == [expected]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(b"PK\x03\x04 sheet", "save a spreadsheet as CSV", id="zip"),
        pytest.param(PARQUET[:-20], "Cannot read .*plays.csv", id="cut-parquet"),
        pytest.param(gzip.compress(CSV.encode())[:-20], "Cannot read .*plays.csv", id="cut-gzip"),
        pytest.param(json.dumps(RECORDS)[:-1], "ends before its JSON array", id="cut-array"),
        pytest.param(json.dumps(RECORDS, indent=1)[:-30], "line 13: not valid JSON", id="cut-row"),
        pytest.param("// plays\n" + json.dumps(RECORDS), "line 1: not valid JSON", id="remark"),
        pytest.param(bytes(range(256)) * 20, "has no column for", id="binary"),
        pytest.param("[" * 100_000, "nested deeper than 64", id="deep"),
        pytest.param('[{"a":' * 100_000, "nested deeper than 64", id="deep-record"),
        pytest.param(HEADER + ",x" * 3000, "limit of 2,000 columns", id="wide"),
        pytest.param(f"{HEADER},User ID\n", "2 columns for user_id", id="column-twice"),
    ],
)
def test_an_unreadable_file_is_refused_with_the_cause(load, content, message):
    with pytest.raises(SeqrecError, match=message):
        load(content)


@pytest.mark.parametrize("start", [f"{HEADER}\nu,", '{"a":1}\n{"a":"', '[\n{"a":"'])
def test_an_endless_row_is_refused_without_being_held(tmp_path, start):
    content = gzip.compress(start.encode()) + gzip.compress(b"x" * 10_000_000) * 100
    path = save(tmp_path / "plays.gz", content)
    tracemalloc.start()
    try:
        with pytest.raises(
            SeqrecError, match="line 2: a row is longer than the limit of 1,000,000"
        ):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 30_000_000
    finally:
        tracemalloc.stop()


IDS = st.lists(st.text('ab,;"\t\n{]é', max_size=6).map("<{}>".format), min_size=1, max_size=12)


@QUICK
@given(ids=IDS, form=st.sampled_from([",", ";", "\t", "lines", "array"]))
def test_any_ids_come_back_in_order_across_blocks(load, small_blocks, ids, form):
    rows = [{"user_id": "u", "track_id": track, "played_at": TEN} for track in ids]
    if form == "lines":
        content = "\n".join(map(json.dumps, rows))
    elif form == "array":
        content = json.dumps(rows, indent=1)
    else:
        content = written([rows[0].keys(), *(row.values() for row in rows)], delimiter=form)
    assert load(content).column("track_id") == ids


@QUICK
@given(st.lists(st.lists(st.sampled_from(["u", "", '"', TEN, "5"]), min_size=2, max_size=4)))
def test_every_line_is_accounted_for_once(load, small_blocks, rows):
    lines = [",".join(row).replace('"', '"x"y') for row in rows]
    result = load("\n".join([HEADER, *lines]))
    assert len(result.plays) + len(result.rejected) + result.ignored.total() == len(lines)
