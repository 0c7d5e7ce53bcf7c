"""Records that are decoded at once give exactly what their format's own parser would."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from streams.config import StreamConfig
from streams.formats.reader import Reader
from streams.formats.text_scan import scan_with_spans
from tests.support import records

FORMS = {
    "plain": ({}, '{"time": %s, "a": %s, "b": "%s"}'),
    "times as text": ({}, '{"time": "%s", "a": %s, "note": "at %s, or so"}'),
    "a likely time": ({"missing": [0]}, '{"ts": %s, "a": %s, "b": %s}'),
    "a key among the numbers": ({"key": "field:id", "match": {"kind": 1}}, '{"id": %s, "kind": %s, "a": %s}'),
    "named items": ({"fields": "*"}, '{"m": [{"id": %s, "value": %s}], "c": [%s]}'),
    "curve": ({"kind": "curve"}, '{"values": [%s, %s], "grid": [1, 2], "time": %s}'),
    "curve with its own grid": ({"kind": "curve"}, '{"values": [%s, 2], "grid": [%s, %s]}'),
    "frames": ({"kind": "audio"}, '{"features": [%s, %s], "hop_seconds": %s}'),
    "influx": ({"format": "influx"}, "m,host=a x=%s,y=%si %s"),
    "senml": ({"format": "senml"}, '[{"bn": "a", "bt": %s, "n": "x", "v": %s}, {"n": "y", "v": %s}]'),
    "senml with offsets": ({"format": "senml"}, '[{"bn": "a", "bt": %s, "t": %s, "n": "x", "v": %s}]'),
    "debezium": ({"envelope": "debezium"}, '{"op": "c", "source": {"ts_ms": %s}, "after": {"a": %s, "b": %s}}'),
    "otlp": (
        {"format": "otlp"},
        '{"resourceMetrics": [{"scopeMetrics": [{"metrics": [{"name": "m", "gauge": {"dataPoints": [{"timeUnixNano": '
        '"%s", "asDouble": %s, "attributes": [{"key": "core", "value": {"intValue": "%s"}}]}]}}]}]}]}',
    ),
    "mongo": ({}, '{"time": {"$date": %s}, "a": {"$numberLong": "%s"}, "b": %s}'),
}
SPELLINGS = [
    "0",
    "-0",
    "1",
    "2",
    "1.5",
    "-2e3",
    "1E+2",
    "1e2",
    "100",
    "007",
    "1.",
    "1e999",
    "null",
    "20270102",
    "1790000000",
    "1790000000.25",
]
SPELLINGS += [
    "1790000000123",
    "1790000000123456789",
    "0.1234567890123456789",
    "2027-01-02T10:00:00Z",
    "2027-02-30T10:00:00Z",
]
SPELLINGS += ["2027-01-02 10:00:00.123456789+05:30", "1970-01-01T00:00:00", "2027-01-02T24:00:00"]
CELLS = st.sampled_from(SPELLINGS) | st.floats(allow_nan=False, allow_infinity=False).map(repr)


def plainly(reading):
    return repr(
        (reading.key, reading.layout, [float(it) + 0.0 for it in reading.values], float(reading.seconds), reading.hop)
    )


def assert_read_as_alone(stream, log):
    (reader := Reader(stream, stream.kind)).read(log)
    readings, problems = reader.read(log)
    alone = [Reader(stream, stream.kind).read([record]) for record in log]
    assert list(map(plainly, readings)) == [plainly(reading) for each in alone for reading in each.readings]
    assert list(problems.values()) == [problem for each in alone for problem in each.problems.values()]
    return reader


@pytest.mark.parametrize(("stream", "form"), FORMS.values(), ids=FORMS)
def test_many_records_give_what_each_would_alone(stream, form):
    stream = StreamConfig(topic="t", **stream)

    @settings(max_examples=150)
    @given(st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=4))
    def check(rows):
        usual = [("1790000000", "1", "1790000001")]
        assert_read_as_alone(stream, records([(form % row).encode() for row in [*rows * 3, *usual * 3]]))

    check()


def otlp_protobuf(time, whole, fraction, core):
    labels = [{"key": "core", "value": {"int_value": core}}]
    points = [{"time_unix_nano": time, "as_int": whole, "attributes": labels}, {"as_double": fraction}]
    scope = {"metrics": [{"name": "m", "gauge": {"data_points": points}}]}
    return MetricsData(resource_metrics=[{"scope_metrics": [scope]}]).SerializeToString()


@settings(max_examples=100)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 5, 1790000000123456789]),
            st.integers(-(2**63), 2**63 - 1),
            st.floats(),
            st.integers(-1, 2),
        ),
        max_size=4,
    )
)
def test_otlp_in_protobuf_needs_no_parser_and_gives_the_same(rows):
    usual = records([otlp_protobuf(1790000000 * 10**9, -at, at / 2, 1) for at in range(3)])
    reader = assert_read_as_alone(
        StreamConfig(topic="t", format="otlp"), [*records([otlp_protobuf(*row) for row in rows]), *usual]
    )
    reader.read(usual)
    reader.read_one = None
    assert [list(it.values) for it in reader.read(usual).readings] == [[0, 0], [-1, 0.5], [-2, 1]]


@settings(max_examples=300)
@given(st.lists(st.text('0123456789-+.eE:TZ ,"[', max_size=30).map(str.encode) | st.binary(max_size=9), min_size=1))
def test_the_scanner_reads_any_bytes_and_each_number_as_json_does(values):
    found, spans = scan_with_spans(values)
    for value, first, end in zip(values, found.starts, [*found.starts[1:], len(spans)], strict=True):
        for number, (start, stop) in zip(found.numbers[first:end], spans[first:end], strict=True):
            assert b":" in value[start:stop] or number == float(json.loads(value[start:stop]))


def test_numbers_that_name_devices_need_no_parser_either(monkeypatch):
    ids = ["7", "100", "1e2", "8944500000000000001", "8944500000000000002"]
    log = records([b'{"id": "%s", "x": %d}' % (ids[at % 5].encode(), at) for at in range(20)])
    reader = Reader(StreamConfig(topic="t", key="field:id"), "sensor")
    for _ in range(2):
        reader.read(log)
    monkeypatch.setattr(reader, "read_one", None)
    assert [(it.key.decode(), *it.values) for it in reader.read(log).readings] == [
        (ids[at % 5], at) for at in range(20)
    ]
