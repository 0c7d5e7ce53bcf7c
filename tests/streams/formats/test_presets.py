import base64
import json

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from streams.config import StreamConfig
from streams.formats.reader import Reader
from tests.support import records

CPU = {"name": "cpu", "tags": {"host": "a", "cpu": "0"}, "fields": {"idle": 90.5}, "timestamp": 1700000000}


def test_telegraf_single_and_batched(translate):
    row = ("cpu,cpu=0,host=a", {"idle": 90.5, "time": 1700000000})
    assert translate(CPU, None, format="telegraf") == [row]
    uptime = CPU | {"name": "system", "fields": {"uptime_format": "3 days"}}
    batch = {"metrics": [CPU, uptime, CPU | {"fields": {"user": 2}}, CPU | {"timestamp": 1700000010}]}
    assert translate(batch, None, format="telegraf") == [
        (row[0], row[1] | {"user": 2}),
        (row[0], row[1] | {"time": 1700000010}),
    ]
    assert translate(batch, format="telegraf", key="field:tags.host", match={"name": "system"}) == []


@pytest.mark.parametrize(
    ("line", "device", "row"),
    [
        ("m,b=2,a=1 x=1.5,y=-2e3 1700000000000000000", "m,a=1,b=2", {"x": 1.5, "y": -2000, "time": 1.7e9}),
        ("m x=3i,y=4u,z=t,w=FALSE,v=.5", "m", {"x": 3, "y": 4, "z": True, "w": False, "v": 0.5}),
        (r"my\ m\,1,a\ b=c\=d\,e x\ y=1", "my m,1,a b=c=d,e", {"x y": 1}),
        ('m note="a, \\"b\\"=1\nc",x=1', "m", {"note": "", "x": 1}),
        ("# comment\r\n\r\nm x=1\r\n", "m", {"x": 1}),
    ],
)
def test_line_protocol(translate, line, device, row):
    assert translate(line, format="influx") == [(device, row)]


@pytest.mark.parametrize("line", ["m", "m x=", "m,a x=1", "m x=1 soon", "m x=1e999"])
def test_a_bad_line_is_named_and_the_others_are_used(translate, line):
    good, problem = translate(f"{line}\nn y=2", format="influx")
    assert good == ("n", {"y": 2})
    assert problem.startswith(("not line protocol", "infinite value"))


def test_senml_base_fields_carry_on_and_rows_come_in_time_order(translate):
    pack = [
        {"bn": "urn:dev:ow:10e2:", "bt": 1.2e9, "bu": "A", "bver": 5, "n": "voltage", "u": "V", "v": 120.5},
        {"n": "current", "t": -2, "v": 1.25},
        {"n": "current", "bv": 1, "v": 0.5},
        {"n": "label", "vs": "hall"},
        {"n": "open", "vb": False},
    ]
    assert translate(pack, None, format="senml") == [
        ("urn:dev:ow:10e2", {"current": 1.25, "time": 1.2e9 - 2}),
        ("urn:dev:ow:10e2", {"voltage": 120.5, "current": 1.5, "open": False, "time": 1.2e9}),
    ]


def test_senml_times_under_2_to_the_28_count_from_the_record(translate):
    found = translate([{"bn": "/3303/0/", "n": "5700", "t": -5, "v": 21}], b"node-1", format="senml")
    assert found == [("node-1/3303/0", {"5700": 21, "time": 1_699_999_995})]


def test_a_senml_sum_only_grows_so_it_is_not_watched(translate):
    assert translate([{"bn": "m", "bs": 100, "n": "energy", "s": 5}], None, format="senml") == []


@pytest.mark.parametrize("entry", [{"bver": 11}, {"must_": 1}])
def test_senml_that_is_not_understood_is_refused(translate, entry):
    assert "SenML" in translate([{"n": "a", "v": 1} | entry], format="senml")[0]


def struct(*fields):
    return {"type": "struct", "fields": list(fields)}


COLUMNS = [
    {"field": "level", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
    {"field": "seen", "type": "int64", "name": "io.debezium.time.MicroTimestamp"},
]
ROW = {"id": 7, "level": base64.b64encode((-1234).to_bytes(2, signed=True)).decode(), "seen": 17 * 10**14}
KEY = b'{"schema": {"type": "struct"}, "payload": {"id": 7}}'


def test_connect_with_and_without_schemas(translate):
    found = translate({"schema": struct(*COLUMNS), "payload": ROW}, KEY, envelope="connect", time="seen")
    assert found == [("7", {"level": -12.34, "time": 1.7e9})]
    assert translate({"x": 1}, b'"pump"', envelope="connect") == [("pump", {"x": 1})]


def test_debezium(translate):
    def event(op, after):
        payload = {"op": op, "before": ROW, "after": after, "source": {"ts_ms": 17 * 10**11}}
        return {"schema": struct(struct(*COLUMNS) | {"field": "after"}), "payload": payload}

    ((device, row),) = translate(event("u", ROW), KEY, envelope="debezium")
    assert (device, row["level"], row["time"]) == ("7", -12.34, 1.7e9)
    assert row["seen"] == ""
    assert translate(event("d", None), KEY, envelope="debezium") == []
    assert "not a Debezium event" in translate({"x": 1}, envelope="debezium")[0]


def test_decimals_inside_an_array(translate):
    schema = struct({"field": "phases", "type": "array", "items": COLUMNS[0]})
    found = translate({"schema": schema, "payload": {"phases": [ROW["level"], "!"]}}, envelope="connect", fields="*")
    assert found == [("k", {"phases.0": -12.34, "phases.1": None})]


def test_decimals_with_no_schema_are_pointed_out():
    reader = Reader(StreamConfig(topic="t", envelope="debezium"), "sensor")
    reader.read(records([{"op": "c", "after": {"temp": text, "state": "IDLE", "x": 1}} for text in ("CDo=", "CBg=")]))
    (hint,) = reader.hints.found.values()
    assert hint.startswith("'temp' looks like a decimal")
    assert "decimal.handling.mode" in hint


@pytest.mark.parametrize(("ids", "is_merged"), [("abab", True), ("aaaa", False), ("abcd", False)])
def test_several_devices_with_no_key_are_pointed_out(ids, is_merged):
    reader = Reader(StreamConfig(topic="t"), "sensor")
    reader.read(records([{"id": it, "x": 1} for it in ids], key=None))
    assert ['set key = "field:id"' in hint for hint in reader.hints.found.values()] == [True] * is_merged


MONGO = {"_id": {"$oid": "5f"}, "timestamp": {"$date": 17 * 10**11}, "temp": {"$numberDecimal": "2.5"}}


def test_mongodbs_extended_json(translate):
    event = {"op": "c", "after": json.dumps(MONGO)}
    assert translate(event, envelope="debezium", key="field:_id") == [("5f", {"temp": 2.5, "time": 1.7e9})]


def test_a_list_of_names_and_values_is_matched_by_name(translate):
    body = {"metrics": [{"name": "temp", "value": 60}, {"name": "amps", "value": 9}]}
    assert translate(body, fields="metrics.*.value") == [("k", {"metrics.temp.value": 60, "metrics.amps.value": 9})]


def resource(host, value):
    attributes = [
        {"key": "host.name", "value": {"stringValue": host}},
        {"key": "process.pid", "value": {"intValue": "7"}},
    ]
    point = {"timeUnixNano": str(17 * 10**17), "attributes": [{"key": "core", "value": {"intValue": "0"}}]}
    metrics = [
        {"name": "temp", "gauge": {"dataPoints": [point | {"asDouble": value}]}},
        {
            "name": "sent",
            "sum": {"dataPoints": [point | {"asInt": "5"}], "isMonotonic": True, "aggregationTemporality": 2},
        },
    ]
    return {"resource": {"attributes": attributes}, "scopeMetrics": [{"metrics": metrics}]}


OTLP = {"resourceMetrics": [resource("a", 0.0), resource("b", 2.5)]}
OTLP_PROTOBUF = ParseDict(OTLP, MetricsData()).SerializeToString()


@pytest.mark.parametrize("value", [OTLP, OTLP_PROTOBUF], ids=["JSON", "Protobuf"])
def test_each_resource_of_an_otlp_batch_is_a_device(translate, value):
    assert translate(value, format="otlp") == [
        (f"host.name={host}", {"temp{core=0}": temp, "time": 1.7e9}) for host, temp in (("a", 0), ("b", 2.5))
    ]


@pytest.mark.parametrize(("key", "advice"), [((), ['set key = ["kafka", "field:tag"]']), (["kafka", "field:tag"], [])])
def test_a_key_that_sends_several_tags_is_pointed_out(key, advice):
    reader = Reader(StreamConfig(topic="t", key=key), "sensor")
    reader.read(records([{"tag": f"PT10{at % 2}", "value": at} for at in range(50)]))
    assert [hint.rpartition("; ")[2] for hint in reader.hints.found.values()] == advice
