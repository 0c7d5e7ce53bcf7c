"""Whatever the bytes, a reader gives readings or a reason. Raising would stop the worker."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.streams.formats.test_mapping import NESTED
from tests.streams.formats.test_presets import COLUMNS, CPU, KEY, MONGO, OTLP, OTLP_PROTOBUF, ROW, struct

EVENT = {"op": "c", "after": ROW, "source": {"ts_ms": 1}}
CASES = {
    "paths": ({"fields": "*", "key": ["field:meta.id", "key:id"], "time": "meta.at", "match": {"flow": 31}}, NESTED),
    "curve": ({"kind": "curve", "values": "motor.phases", "grid": "meta"}, NESTED),
    "telegraf": ({"format": "telegraf"}, {"metrics": [CPU, CPU]}),
    "senml": ({"format": "senml"}, [{"bn": "a", "bt": 5, "bv": 1, "n": "x", "v": 1}, {"n": "y", "t": 1, "vb": True}]),
    "connect": ({"envelope": "connect", "time": "seen"}, {"schema": struct(*COLUMNS), "payload": ROW}),
    "debezium": ({"envelope": "debezium"}, {"schema": struct(struct(*COLUMNS) | {"field": "after"}), "payload": EVENT}),
    "otlp": ({"format": "otlp"}, OTLP),
    "otlp in Protobuf": ({"format": "otlp"}, OTLP_PROTOBUF),
    "mongo": ({"key": "field:_id"}, MONGO),
    "named items": ({"fields": "*"}, {"ts": 17e8, "m": [{"name": "a", "value": 1}, {"name": "b", "value": "ON"}]}),
    "audio": ({"kind": "audio"}, {"time": 1, "hop_seconds": 1, "features": [[1, 2], [3, 4]]}),
    "grid": ({"kind": "curve"}, {"values": [1, 2], "grid": [1, 2], "axis": "{}", "label": "a"}),
    "influx": ({"format": "influx"}, b'm,a=b\\ c x=1i,y="s\\"",z=t 17\nn x=2.5'),
    "float32": ({"format": "float32", "kind": "audio", "frame_width": 2}, bytes(16)),
}
ODD = st.sampled_from([None, True, -1, 1e308, 10**400, "", "\ud800", "²", "1", [], [[]], [None], {}, {"": {}}, [{}]])


def damaged(value):
    """The value with one of its parts replaced."""
    if isinstance(value, dict | list):
        places = list(value) if isinstance(value, dict) else range(len(value))
        return st.one_of(*(damaged(value[at]).map(lambda it, at=at: replaced(value, at, it)) for at in places), ODD)
    return ODD


def replaced(value, at, it):
    copy = value.copy()
    copy[at] = it
    return copy


@st.composite
def spliced(draw, data):
    at = draw(st.integers(0, len(data)))
    junk = draw(st.binary(max_size=4) | st.text('\\", =\n{}[]:_e9', max_size=4).map(str.encode))
    return data[:at] + junk + data[at + draw(st.integers(0, 4)) :]


def payloads(value):
    if isinstance(value, bytes):
        return spliced(value)
    return damaged(value).map(lambda it: json.dumps(it).encode()) | spliced(json.dumps(value).encode())


@pytest.mark.parametrize(("stream", "value"), CASES.values(), ids=CASES)
def test_a_damaged_record_is_read_or_refused(translate, stream, value):
    @settings(max_examples=200)
    @given(payloads(value), st.just(KEY) | payloads(json.loads(KEY)))
    @example(b"", None)
    def check(payload, key):
        for reading in translate(payload, key, **stream):
            assert reading  # a device and a finite row, or a reason that is not empty

    check()


NAMES = st.text('ab ,="é', min_size=1, max_size=5)


@settings(max_examples=100)
@given(NAMES, st.dictionaries(NAMES, st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=3))
def test_line_protocol_reads_back_what_was_written(translate, tag, fields):
    def escaped(name):
        return "".join("\\" * (letter in " ,=") + letter for letter in name)

    line = f"m,t={escaped(tag)} " + ",".join(f"{escaped(name)}={value!r}" for name, value in fields.items())
    assert translate(line, format="influx") == [(f"m,t={tag}", fields)]
