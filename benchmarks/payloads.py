"""The same readings in each format. A case is its name, its stream's settings, and how a row is written."""

import json
from io import BytesIO

import fastavro
import numpy as np
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

NAMES = [f"f{at}" for at in range(8)]
POINTS = 48


def plain(key, time, row):
    return {"time": time, **dict(zip(NAMES, row, strict=True))}


def named(row):
    return dict(zip(NAMES, row, strict=True))


def line(key, time, row):
    return f"pump,id={key} {','.join(f'{name}={it}' for name, it in named(row).items())} {time}000000000".encode()


def senml(key, time, row):
    first, *rest = [{"n": name, "v": it} for name, it in named(row).items()]
    return [{"bn": f"{key}:", "bt": time, **first}, *rest]


def connect(key, time, row):
    fields = [{"field": name, "type": "double", "optional": False} for name in ["time", *NAMES]]
    return {"schema": {"type": "struct", "fields": fields}, "payload": plain(key, time, row)}


def debezium(key, time, row):
    source = {
        "version": "3.0.0.Final",
        "connector": "postgresql",
        "db": "plant",
        "table": "pumps",
        "ts_ms": 1000 * time,
    }
    return {"before": None, "after": named(row), "source": source, "op": "c", "ts_ms": 1000 * time}


def otlp(key, time, row):
    points = ([{"timeUnixNano": f"{time}000000000", "asDouble": it}] for it in row)
    metrics = [{"name": name, "gauge": {"dataPoints": its}} for name, its in zip(NAMES, points, strict=True)]
    resource = {"attributes": [{"key": "host.name", "value": {"stringValue": key}}]}
    return {"resourceMetrics": [{"resource": resource, "scopeMetrics": [{"metrics": metrics}]}]}


def otlp_protobuf(key, time, row):
    points = ({"data_points": [{"time_unix_nano": time * 10**9, "as_double": it}]} for it in row)
    metrics = [{"name": name, "gauge": gauge} for name, gauge in zip(NAMES, points, strict=True)]
    resource = {"attributes": [{"key": "host.name", "value": {"string_value": key}}]}
    body = [{"resource": resource, "scope_metrics": [{"metrics": metrics}]}]
    return MetricsData(resource_metrics=body).SerializeToString()


def registered(url):
    client = SchemaRegistryClient({"url": url})
    avro = {"type": "record", "name": "Pump", "fields": [{"name": name, "type": "double"} for name in ["time", *NAMES]]}
    frames = {
        kind: b"\0" + client.register_schema(kind, Schema(json.dumps(schema), kind)).to_bytes(4)
        for kind, schema in {"AVRO": avro, "JSON": {"type": "object"}}.items()
    }
    parsed = fastavro.parse_schema(avro)

    def as_avro(*reading):
        fastavro.schemaless_writer(file := BytesIO(), parsed, plain(*reading))
        return frames["AVRO"] + file.getvalue()

    described = FileDescriptorProto(name="pump.proto", syntax="proto3", message_type=[{"name": "Pump"}])
    for number, name in enumerate(["time", *NAMES], 1):
        described.message_type[0].field.add(name=name, number=number, type=FieldDescriptorProto.TYPE_DOUBLE)
    file = descriptor_pool.Default().AddSerializedFile(described.SerializeToString())
    pump = message_factory.GetMessageClass(file.message_types_by_name["Pump"])
    serializer = ProtobufSerializer(pump, client, {"subject.name.strategy": lambda *_: "pump"})
    frame = serializer(pump(), SerializationContext("pump", MessageField.VALUE))
    settings = {"format": "schema-registry"}
    yield "Avro", settings, as_avro
    yield "Protobuf", settings, lambda *reading: frame + pump(**plain(*reading)).SerializeToString()
    yield "JSON Schema", settings, lambda *reading: frames["JSON"] + json.dumps(plain(*reading)).encode()


def sensor_cases(registry_url):
    """The first is the one that the others are compared with."""
    yield "plain JSON", {}, plain
    yield "quoted numbers", {}, lambda key, time, row: plain(key, str(time), map(str, row))
    yield (
        "nested JSON",
        {"fields": ["m"], "time": "meta.at"},
        lambda key, time, row: {"meta": {"at": time}, "m": named(row)},
    )
    by_number = {"key": "field:id", "repartition": False}
    yield (
        "keyed by a number in the value",
        by_number,
        lambda key, time, row: {"id": int(key[5:]), **plain(key, time, row)},
    )
    yield "Connect, with its schema", {"envelope": "connect"}, connect
    yield "Debezium", {"envelope": "debezium"}, debezium
    yield from registered(registry_url)
    self_naming = {
        "Telegraf": (
            "telegraf",
            lambda key, time, row: {"name": "pump", "tags": {"id": key}, "fields": named(row), "timestamp": time},
        ),
        "line protocol": ("influx", line),
        "SenML": ("senml", senml),
        "OTLP in JSON": ("otlp", otlp),
        "OTLP in Protobuf": ("otlp", otlp_protobuf),
    }
    for name, (form, write) in self_naming.items():
        yield name, {"format": form, "repartition": False}, write
    yield "plain JSON, repartitioned", {"repartition": True}, plain
    for name, (form, write) in self_naming.items():
        yield f"{name}, repartitioned", {"format": form}, write


def curve_cases():
    yield f"{POINTS}-point curves, plain JSON", {"kind": "curve"}, lambda key, time, row: {"values": row}
    as_floats = {"kind": "curve", "format": "float32"}
    yield f"{POINTS}-point curves, float32", as_floats, lambda key, time, row: np.array(row, "<f4").tobytes()
