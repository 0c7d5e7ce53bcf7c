"""The row that each record gives its key's detector."""

import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streams.config import StreamConfig
from streams.pipeline.pipeline import Pipeline
from streams.records.record import Shape
from streams.records.times import parse_time
from tests.support import records

PUMP = b'{"time": "2027-01-02T10:00:00Z", "pressure": 1.2, "flow": 31}'
TEN_O_CLOCK = 1798884000


def last_of(*values, **settings):
    """The shape, rows and times that the last record gives, and why it is a dead letter."""
    seen, log = [], records(values)
    through = Pipeline(StreamConfig(topic="t", **settings), tap=lambda *given: seen.append(given))
    through.process(log[:-1])
    seen.clear()
    reasons = [letter.reason for letter in through.process(log[-1:]).dead_letters]
    shape, _, rows, times, _ = seen[0] if seen else (None, None, [], [], None)
    return shape, [[None if math.isnan(it) else it for it in row] for row in rows], list(times), "".join(reasons)


def after_pump(value):
    """A new field is watched from its third value."""
    shape, (row,), _, _ = last_of(*[PUMP.replace(b"time", b"at")] * 9, value, value, value)
    return dict(zip(shape.names, row, strict=True))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (b'{"flow": 30, "pressure": 1}', {"pressure": 1, "flow": 30}),
        (b'{"flow": 30}', {"pressure": None, "flow": 30}),
        (b'{"flow": 30, "pressure": null}', {"pressure": None, "flow": 30}),
        (b'{"flow": 30, "pressure": NaN}', {"pressure": None, "flow": 30}),
        (b'{"flow": "???", "pressure": 1}', {"pressure": 1, "flow": None}),
        (b'{"flow": "high", "pressure": [1]}', {"pressure": None, "flow": None}),
        (b'{"flow": 1e999, "pressure": 1}', {"pressure": 1, "flow": None}),
        (b'{"flow": 30, "time": "noon"}', {"pressure": None, "flow": 30}),
        (b'{"flow": 30, "updated_at": 1700000000450476}', {"pressure": None, "flow": 30}),
        (b'{"flow": 30, "device_id": "12345"}', {"pressure": None, "flow": 30}),
        (b'{"time": null}', {"pressure": None, "flow": None}),
        (b'{"flow": 30, "site": "north", "tags": {}, "error": null}', {"pressure": None, "flow": 30}),
        (b'{"on": true, "flow": 30}', {"pressure": None, "flow": 30, "on": 1}),
        (b'{"flow": "30.5", "pressure": ""}', {"pressure": None, "flow": 30.5}),
        (b'{"flow": "+030", "pressure": "NaN"}', {"pressure": None, "flow": 30}),
        (b'{"flow": 30, "rpm": "1e3", "serial": "007"}', {"pressure": None, "flow": 30, "rpm": 1000}),
        (b'{"a\\"b": 2, "flow": 30}', {"pressure": None, "flow": 30, 'a"b': 2}),
    ],
)
def test_fields_are_matched_by_name(value, expected):
    assert after_pump(value) == expected


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b"\xff\xfe", "not JSON"),
        (b"", "not JSON"),
        (b'{"flow": 3', "not JSON"),
        (b"[" * 100_000, "nested more than 64 deep"),
        (b'{"flow": 1e999}', "infinite"),
        (b'{"flow": -Infinity}', "infinite"),
        (b'{"flow": 1' + b"0" * 400 + b"}", "infinite"),
        (b'{"flow": "-Infinity"}', "infinite"),
        (b'{"flow": 1}' + b" " * 2**23, "a record may have 8,388,608"),
        (json.dumps(dict.fromkeys(range(10_001), 1)).encode(), "more than 10,000 fields"),
        (b'{"features": [1, 2]}', "no field holds a number"),
        (b"[1, 2]", "named fields"),
        (b'"text"', "wrong shape"),
        (b"null", "wrong shape"),
        (b'{"time": "noon", "flow": 1}', "not ISO 8601"),
        (b'{"time": 1e30, "flow": 1}', "out of range"),
        (b'{"\\ud800": 1}', "Unicode"),
    ],
    ids=lambda argument: repr(argument[:30]),
)
def test_a_bad_reading_says_why(value, reason):
    assert reason in last_of(*[PUMP] * 9, value)[3]


def test_bare_numbers_and_arrays():
    assert last_of(b"3.5")[:2] == (Shape(1), [[3.5]])
    assert last_of(b"[1, null]")[:2] == (Shape(2), [[1, None]])
    assert last_of(b'["1.5", true, "x"]')[1] == [[1.5, 1, None]]
    assert last_of(b'"21.5"')[1] == [[21.5]]
    assert last_of(b'{"values": ["1", "NaN"]}', kind="curve")[1] == [[1, None]]
    for value in (b"[1]", b"[[1, 2]]", PUMP):
        assert "wrong shape" in last_of([1, 2], [1, 2], value)[3]


def test_values_that_the_config_calls_missing():
    assert last_of([1, 2, 3], [-999, "65535", 3], missing=[-999, 65535])[1] == [[None, None, 3]]


@pytest.mark.parametrize(
    "time", ["2027-01-02T10:00:00Z", "2027-01-02 10:00", "2027-01-02T12:00+02:00", TEN_O_CLOCK, TEN_O_CLOCK * 1e9]
)
def test_times(time):
    assert parse_time(time) == TEN_O_CLOCK


@pytest.mark.parametrize("time", ["1701011200", "1701011200.0", "1701011200000", "2023-11-26t15:06:40z"])
def test_a_quoted_epoch_is_not_taken_for_a_date(time):
    assert parse_time(time) == 1701011200


def test_frames():
    assert last_of({"features": [1, None]}, kind="audio")[:2] == (Shape(2), [[1, None]])
    several = b'{"time": 7, "hop_seconds": 0.5, "features": [[1, 2], [3, 4]]}'
    assert last_of(several, kind="audio") == (Shape(2), [[1, 2], [3, 4]], [7, 7.5], "")
    for features in ([], [[]], [[1, 2], [3]], [[1, 2], 3], [1, 2, 3], 1):
        assert last_of(several, several, {"features": features}, kind="audio")[1:3] == ([], [])


def test_a_curves_points_may_come_in_any_order_or_be_left_out():
    shape, rows, _, _ = last_of(first := {"grid": [6, 1, 3], "values": [60, 10, 30]}, kind="curve")
    assert (shape.grid, rows) == ((1, 3, 6), [[10, 30, 60]])
    assert last_of(first, {"grid": [6, 1], "values": [61, 11]}, kind="curve")[1] == [[11, None, 61]]


@pytest.mark.parametrize(
    ("curve", "reason"),
    [
        ({"values": [None, None]}, "no values"),
        ({"values": [1, 2, 3]}, "3 values, where"),
        ({"values": [1], "grid": [1, 3]}, "1 values on a grid of 2"),
        ({"values": [1, 2], "grid": [1, 1]}, "twice"),
        ({"values": [1] * 10_001}, "a curve may have 10,000"),
        ({"value": [1, 2]}, "no array in 'values'"),
    ],
)
def test_a_bad_curve_says_why(curve, reason):
    assert reason in last_of(*[{"grid": [1, 3], "values": [1, 2]}] * 2, curve, kind="curve")[3]


NAMES = st.sampled_from(["time", "timestamp", "features", "values", "grid", "hop_seconds", "a", "b", "\\"])
QUOTED = st.sampled_from(["1", "0", "-2.5", "1e999", "inf", "-nan", "NaN", "null", "TRUE", "", "07", "1\n"])
SCALARS = QUOTED | st.none() | st.booleans() | st.floats() | st.integers() | st.just(10**400) | st.text(max_size=4)
MEMBERS = SCALARS | st.lists(SCALARS | st.lists(SCALARS, max_size=2), max_size=2)
VALUES = (MEMBERS | st.dictionaries(NAMES, MEMBERS, max_size=3)).map(lambda value: json.dumps(value).encode())


@settings(max_examples=150)
@given(st.lists(VALUES | st.binary(max_size=6), max_size=6), st.sampled_from(["sensor", "audio", "curve"]))
def test_any_bytes_give_whole_finite_rows_or_a_reason(values, kind):
    for end in range(1, len(values) + 1):
        shape, rows, _, reason = last_of(*values[:end], kind=kind)
        assert all(len(row) == shape.width and all(it is None or math.isfinite(it) for it in row) for row in rows)
        assert rows or reason or b"time" in values[end - 1]
