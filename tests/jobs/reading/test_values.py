"""A time, number or flag is read rightly or its row is rejected."""

import io
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqrec_jobs.reading.plays import FUTURE
from seqrec_model.errors import SeqrecError
from tests.jobs.reading.samples import HEADER, TEN, at


def times(spellings):
    return "\n".join([HEADER, *(f'u,t,"{spelling}"' for spelling in spellings)])


def cells(name, spellings):
    return "\n".join([f"{HEADER},{name}", *(f'u,t,{TEN},"{value}"' for value in spellings)])


def one_row(**columns):
    out = io.BytesIO()
    plain = {"user_id": ["u"], "track_id": ["t"], "played_at": [TEN]}
    pq.write_table(pa.table(plain | columns), out)
    return out.getvalue()


def test_spellings_of_one_instant(load):
    spellings = [
        *(TEN, "2024-03-01 10:00", "2024-03-01t10:00:00z", "2024/3/1 10:00:00", "20240301T100000Z"),
        *("2024-03-01T15:30:00+05:30", "2024-03-01 05:00:00 -0500", "2024-03-01 11:00:00+01"),
        *("2024-03-01 10:00:00.000 UTC", "2024-03-01T10:00:00,0004", "2024-03-01 12:00 GMT+02:00"),
        *("01 Mar 2024, 10:00", "March 1, 2024 10:00\u202fAM", "01.03.2024 10:00:00"),
        *("1709287200", "1709287200.0", "1.7092872e9", "1709287200000", "1709287200000000"),
        "1709287200000000000",
    ]
    result = load(times(spellings))
    assert result.rejected == []
    assert result.column("played_at") == [at(TEN)] * len(spellings)


def test_milliseconds_are_kept(load):
    spellings = ["2024-03-01T10:00:00.123Z", "1709287200.123", "1709287200123000000"]
    assert load(times(spellings)).column("played_at") == [at("2024-03-01T10:00:00.123Z")] * 3


def test_doubtful_and_impossible_times_are_rejected(load):
    reasons = {
        "01/03/2024 10:00": "day or month first",
        "01-03-24 10:00": "day or month first",
        "2024-03-01": "no time of day",
        "2024-02-30 10:00:00": "does not exist",
        "1.70929E+12": "rounded by a spreadsheet",
        "12:30": "not ISO 8601",
        "2024-03-01 10:00:00 IST": "not ISO 8601",
        "2024-03-01 10:00:00+99": "not ISO 8601",
        "infinity": "not ISO 8601",
        "1e400": "not ISO 8601",
        "": "no time",
        "0": "before 1990",
        "45352.4167": "before 1990",
        "1989-12-31T23:59:59Z": "before 1990",
        "2025-01-01T00:00:01Z": FUTURE,
        "20240301100000": FUTURE,
    }
    result = load(times(reasons))
    assert result.plays == []
    for (spelling, reason), row in zip(reasons.items(), result.rejected, strict=True):
        assert reason in row["reason"], spelling
        assert spelling in row["content"]


def test_a_zone_applies_only_to_times_that_name_none(load):
    spellings = ["2024-03-01 11:00", "2024-07-01 12:00", TEN, "1709287200", "2024-03-31 02:30"]
    result = load(times(spellings), timezone="Europe/Berlin")
    assert result.column("played_at") == [at(TEN), at("2024-07-01T10:00Z"), at(TEN), at(TEN)]
    assert result.reasons == [(6, "played_at does not exist on the calendar or the clock")]


@pytest.mark.parametrize(
    ("spelling", "pattern"),
    [
        ("01/03/2024 11:00", "%d/%m/%Y %H:%M"),
        ("3/1/24 5:00 AM -0500", "%m/%d/%y %I:%M %p %z"),
        ("20240301110000", "%Y%m%d%H%M%S"),
    ],
)
def test_a_pattern_settles_any_other_spelling(load, spelling, pattern):
    result = load(times([spelling]), time_format=pattern, timezone="Europe/Berlin")
    assert result.column("played_at") == [at(TEN)]


@pytest.mark.parametrize(
    ("name", "value"), [("timezone", "BST"), ("timezone", "Mars/O'x"), ("time_format", "%Q")]
)
def test_a_wrong_zone_or_pattern_is_named(load, name, value):
    with pytest.raises(SeqrecError, match=f"input.{name} is"):
        load(times([TEN]), **{name: value})


@pytest.mark.parametrize(
    "column",
    [
        pa.array([at(TEN)], pa.timestamp("ns", tz="Asia/Tokyo")),
        pa.array([datetime.fromisoformat("2024-03-01 11:00")], pa.timestamp("ns")),
        pa.array([datetime.fromisoformat("2024-03-01 11:00")], pa.timestamp("s")),
        pa.array([1709287200], pa.uint32()),
        pa.array([1709287200000.0]),
        pa.array([TEN]),
    ],
    ids=lambda column: str(column.type),
)
def test_parquet_times(load, column):
    assert load(one_row(played_at=column), timezone="Europe/Berlin").column("played_at") == [
        at(TEN)
    ]


def test_a_32_bit_float_is_too_coarse_for_a_time(load):
    assert len(load(one_row(played_at=pa.array([1709287211.0], pa.float32()))).rejected) == 1


@pytest.mark.parametrize("name", ["ms_played", "seconds_played"])
@pytest.mark.parametrize("unit", ["s", "ns"])
def test_a_typed_duration_keeps_its_own_unit(load, name, unit):
    column = pa.array([timedelta(seconds=215)], pa.duration(unit))
    assert load(one_row(**{name: column})).column("ms_played") == [215_000]


def test_huge_ids_that_compress_well_are_rejected_within_memory(load):
    ids = pa.DictionaryArray.from_arrays([0] * 3000, ["x" * 5_000_000])
    out = io.BytesIO()
    table = pa.table({"user_id": ids, "track_id": ["t"] * 3000, "played_at": [TEN] * 3000})
    pq.write_table(table, out, dictionary_pagesize_limit=1 << 30, write_statistics=False)
    reasons = [reason for _, reason in load(out.getvalue()).reasons]
    assert reasons == ["id longer than 1024 characters"] * 3000


def test_durations_in_milliseconds(load):
    good = {"0": 0, "1500.0": 1500, "1.5e3": 1500, "1,500": 1500, "1\u00a0500": 1500, "": None}
    good |= {"NaN": None, "n/a": None, "\\N": None, "86400000": 86_400_000}
    bad = ["-1", "86400001", "1e99", "1.500", "inf", "#DIV/0!", "about 5", "3:35", "50%"]
    result = load(cells("ms_played", [*good, *bad]))
    assert result.column("ms_played") == list(good.values())
    assert [reason for _, reason in result.reasons] == [
        "ms_played is negative",
        *["played for more than 24 hours"] * 2,
        *["ms_played is not a plain number"] * 6,
    ]


def test_durations_in_seconds(load):
    result = load(cells("seconds_played", ["215", "1.500", "215,5", "0,125", "1.200,5", "1,500"]))
    assert result.column("ms_played") == [215_000, 1500, 215_500, 125, 1_200_500]
    assert result.reasons == [(7, "seconds_played is not a plain number")]


def test_flags(load):
    result = load(cells("skipped", ["TRUE", "t", "Yes", "1.0", "False", "0", "", "NULL", "2"]))
    assert result.column("skipped") == [True] * 4 + [False] * 2 + [None] * 2
    assert result.reasons == [(10, "skipped is not true or false")]


def test_ids(load):
    ids = ["NA", "null", "1e5", "é" * 1024, "x" * 1025, "1.23457E+11", " "]
    result = load("\n".join([HEADER, *(f"u,{track},{TEN}" for track in ids), f",t,{TEN}"]))
    assert result.column("track_id") == ids[:4]
    assert result.reasons == [
        (6, "id longer than 1024 characters"),
        (7, "id rounded by a spreadsheet (export it as text)"),
        (8, "no track_id"),
        (9, "no user_id"),
    ]
