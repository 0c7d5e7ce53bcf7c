"""Records are written by confluent-kafka's own serializers."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, message_factory, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from hypothesis import given, settings
from hypothesis import strategies as st

from streams.config import RegistryConfig, StreamConfig
from streams.errors import RegistryUnavailableError
from streams.formats.reader import Reader
from streams.formats.registry import Registry
from tests.servers import SchemaRegistry, basic_login, serving
from tests.streams.formats.test_templates import plainly
from tests.support import records


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": name, "type": it} for name, it in fields.items()]}


PUMP = record(
    "Pump",
    time={"type": "long", "logicalType": "timestamp-millis"},
    flow=["null", "double"],
    level={"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
    state={"type": "enum", "name": "State", "symbols": ["ON"]},
)
READING = {"time": datetime.fromtimestamp(1.7e9, UTC), "flow": 1.5, "level": Decimal("-12.34"), "state": "ON"}
ROW = {"flow": 1.5, "level": -12.34, "state": "ON", "time": 17 * 10**11}
FILES = [
    """name: "motor.proto" syntax: "proto3" package: "plant"
    message_type { name: "Motor" field { name: "amps" number: 1 type: TYPE_FLOAT label: LABEL_REPEATED } }""",
    """name: "pump.proto" syntax: "proto3" package: "plant"
    dependency: ["motor.proto", "google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto"]
    message_type { name: "Other" }
    message_type { name: "Site" nested_type { name: "Pump"
        enum_type { name: "State" value { name: "OFF" number: 0 } }
        field { name: "time" number: 1 type_name: ".google.protobuf.Timestamp" }
        field { name: "flow" number: 2 type: TYPE_DOUBLE }
        field { name: "starts" number: 3 type: TYPE_INT64 }
        field { name: "level" number: 4 type_name: ".google.protobuf.DoubleValue" }
        field { name: "motor" number: 5 type_name: "Motor" }
        field { name: "state" number: 6 type_name: "State" } } }""",
]


@cache
def pump_message():
    pool = descriptor_pool.Default()
    for text in FILES:
        pool.AddSerializedFile(text_format.Parse(text, FileDescriptorProto()).SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("plant.Site.Pump"))


class Estate(SchemaRegistry):
    def avro(self, schema, value, field=MessageField.VALUE, headers=None, references=()):
        conf = {"subject.name.strategy": lambda *_: "t"}
        conf |= {} if headers is None else {"schema.id.serializer": header_schema_id_serializer}
        serializer = AvroSerializer(self.client(), Schema(json.dumps(schema), "AVRO", list(references)), conf=conf)
        return serializer(value, SerializationContext("t", field, headers))

    def protobuf(self, **members):
        pump = pump_message()
        serializer = ProtobufSerializer(pump, self.client(), {"subject.name.strategy": lambda *_: "t"})
        return serializer(pump(**members), SerializationContext("t", MessageField.VALUE))

    def client(self):
        return SchemaRegistryClient({"url": self.url})


@pytest.fixture(scope="module")
def estate():
    with serving(running := Estate()) as running.url:
        yield running


@pytest.fixture
def read(estate, translate):
    registry, estate.status = Registry(RegistryConfig(url=estate.url)), None
    return lambda *record, **more: translate(*record, schemas=registry, format="schema-registry", **more)


def test_avro_with_its_schema_fetched_once(estate, read):
    value = estate.avro(PUMP, READING)
    asked = len(estate.requests)
    assert read(value) == read(value) == [("k", ROW | {"time": 1.7e9})]
    assert len(estate.requests) == asked + 1


def test_avro_with_the_schema_in_a_header(estate, read):
    value = estate.avro(PUMP, READING, headers=(headers := []))
    assert read(value, b"k", headers) == [("k", ROW | {"time": 1.7e9})]


def test_debezium_in_avro_with_a_reference_and_an_avro_key(estate, read):
    seen = {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}
    estate.client().register_schema("row", Schema(json.dumps(record("Row", id="int", x="float", seen=seen)), "AVRO"))
    event, row = record("Event", op="string", after=["null", "Row"]), {"id": 7, "x": 0.5, "seen": 17 * 10**14}
    value = estate.avro(event, {"op": "c", "after": row}, references=[SchemaReference("Row", "row", 1)])
    key = estate.avro(record("Key", id="int"), {"id": 7}, MessageField.KEY)
    assert read(value, key, envelope="debezium") == [("7", {"x": 0.5, "seen": ""})]


def test_protobuf_keeps_a_zero_and_leaves_out_what_is_unset(estate, read):
    value = estate.protobuf(time={"seconds": 17 * 10**8, "nanos": 5 * 10**8}, starts=4, motor={"amps": [1.5, 2]})
    row = {"flow": 0, "starts": 4, "motor.amps.0": 1.5, "motor.amps.1": 2, "state": "OFF", "time": 1.7e9 + 0.5}
    assert read(value, fields="*") == [("k", row)]
    assert read(estate.protobuf(level={"value": 3}), fields="level") == [("k", {"level": 3})]
    assert read(estate.protobuf(flow=float("inf")))[1].startswith("infinite value in 'flow'")


def test_json_schema(estate, read):
    number = estate.client().register_schema("j", Schema('{"type": "object"}', "JSON"))
    assert read(b"\0" + number.to_bytes(4) + b'{"flow": 2}') == [("k", {"flow": 2})]


@pytest.mark.parametrize("status", [401, 403, 404, 429, 500, 503])
def test_an_outage_refuses_no_record(estate, read, status):
    value, estate.status = estate.avro(PUMP, READING), status
    with pytest.raises(RegistryUnavailableError, match=f"HTTP {status}"):
        read(value)
    estate.status = None
    assert read(value) == [("k", ROW | {"time": 1.7e9})]


def test_a_registry_that_is_gone(translate):
    with serving(SchemaRegistry()) as url:
        registry = Registry(RegistryConfig(url=url))
    with pytest.raises(RegistryUnavailableError, match="refused"):
        translate(b"\0\0\0\0\1", schemas=registry, format="schema-registry")


def test_a_login(estate, read):
    Registry(RegistryConfig(url=estate.url, username="u", password="p:w", send_secrets_in_plain_text=True)).ping()
    assert basic_login(estate.requests[-1]) == ["u", "p:w"]


def test_bad_records(estate, read):
    value = estate.avro(PUMP, READING)
    asked = len(estate.requests)
    assert read(b"\0\0\0\1\0") == read(b"\0\0\0\1\0") == ["the registry has no schema 256"]
    assert len(estate.requests) == asked + 1
    assert "does not begin with a schema id" in read(b'{"flow": 1}')[0]
    assert "not Avro" in read(value[:-3])[0]
    assert "1 bytes are left over" in read(value + b"x")[0]


def test_a_small_avro_record_cannot_ask_for_endless_work(estate, read):
    nulls = estate.avro({"type": "array", "items": "null"}, [])[:5]
    assert "items that hold nothing" in read(nulls + b"\xfe" * 8 + b"\x01")[0]
    chain = estate.avro(record("Link", next=["null", "Link"]), {"next": None})[:5]
    assert "recursion depth" in read(chain + b"\2" * 10**6)[0]
    assert read(chain + b"\2\2\0", fields="*") == [("k", {"next.next.next": None})]


def test_damaged_records_are_read_or_refused(estate, read):
    whole = [estate.avro(PUMP, READING), estate.protobuf(time={"seconds": 5}, flow=2, motor={"amps": [1]})]

    @settings(max_examples=300)
    @given(st.sampled_from(whole), st.integers(5, 30), st.integers(0, 3), st.binary(max_size=10))
    def check(value, at, cut, junk):
        assert len(read(value[:at] + junk + value[at + cut :], fields="*")) == 1

    check()


RICH = record(
    "Rich",
    time={"type": "long", "logicalType": "timestamp-millis"},
    flow=["null", "double", "string"],
    amps={"type": "array", "items": {"type": "array", "items": "float"}},
    counts={"type": "map", "values": "int"},
    on="boolean",
)


def test_many_records_give_what_each_would_alone(estate, monkeypatch):
    registry, estate.status = Registry(RegistryConfig(url=estate.url)), None
    stream = StreamConfig(topic="t", format="schema-registry", fields="*")
    frame = b"\0" + estate.client().register_schema("j", Schema('{"type": "object"}', "JSON")).to_bytes(4)
    whole = []
    for n in (1, 70_000, -5):
        amps, time = [n / 3, 2], 1_700_000_000 + n
        rich = {"time": 1000 * time, "flow": n / 7, "amps": [amps, []], "counts": {"a": n}, "on": True}
        whole.append(estate.avro(RICH, rich))
        moment = {"seconds": time, "nanos": abs(n)}
        whole.append(estate.protobuf(time=moment, flow=n, starts=n, level={"value": n}, motor={"amps": amps}))
        whole.append(frame + json.dumps(rich).encode())
    reader = Reader(stream, "sensor", registry)
    alone = reader.read(records(whole))
    reader.read(records(whole))
    with monkeypatch.context() as patch:
        patch.setattr(registry, "value", None)  # so that only templates can read them
        assert list(map(plainly, reader.read(records(whole)).readings)) == list(map(plainly, alone.readings))

    @settings(max_examples=600)
    @given(st.sampled_from(whole), st.integers(5, 60), st.integers(0, 2), st.binary(max_size=2))
    def check(value, at, cut, junk):
        log = records([value[:at] + junk + value[at + cut :]] * 3)
        (readings, problems), (expected, problem) = reader.read(log), reader.read_one(log[0])
        assert (list(map(plainly, readings)), problems.get(0)) == (list(map(plainly, expected * 3)), problem)

    check()


def test_a_record_of_too_many_values_is_refused(estate, read):
    flags = estate.avro({"type": "array", "items": "boolean"}, [True] * 1_000_001)
    assert read(flags) == read(estate.protobuf(motor={"amps": [1] * 1_000_001})) == ["more than 1,000,000 values"]
