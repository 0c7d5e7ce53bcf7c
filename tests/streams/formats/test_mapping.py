import json
import tracemalloc

import numpy as np
import pytest
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from streams.config import StreamConfig
from streams.formats.reader import Reader
from streams.records.record import Original

NESTED = {
    "meta": {"id": "pump-7", "site": 3, "at": 1700000000123},
    "motor": {"rpm": 1450, "phases": [{"amps": 1.5}, {"amps": 1.75}], "hours": 9},
    "flow": 31,
}


@pytest.mark.parametrize(
    ("settings", "row"),
    [
        ({"fields": ["motor.rpm", "FLOW"]}, {"motor.rpm": 1450, "flow": 31}),
        ({"fields": "motor.*.amps"}, {"motor.phases.0.amps": 1.5, "motor.phases.1.amps": 1.75}),
        ({"fields": "motor", "ignore": ["*.hours", "motor.phases"]}, {"motor.rpm": 1450}),
        ({"values": "motor", "ignore": "hours"}, {"rpm": 1450}),
        ({"values": "motor.phases.1.amps", "time": "meta.at"}, {"value": 1.75, "time": 1700000000.123}),
    ],
)
def test_fields_by_path(translate, settings, row):
    assert translate(NESTED, **settings) == [("k", row)]


@pytest.mark.parametrize(
    ("key", "device"),
    [
        ("field:meta.id", "pump-7"),
        (["field:meta.site", "field:meta.id"], "3/pump-7"),
        ("header:mqtt-topic", "plant/7"),
        ("key:unit", "u1"),
    ],
)
def test_the_key(translate, key, device):
    found = translate(NESTED, b'{"unit": "u1"}', [("mqtt-topic", b"plant/7")], key=key, fields="flow")
    assert found == [(device, {"flow": 31})]


def test_what_names_or_dates_a_reading_is_not_watched(translate):
    found = translate(NESTED, fields="meta", key="field:meta.site", time="meta.at")
    assert found == [("3", {"meta.id": "", "time": 1700000000.123})]


def test_a_record_with_no_key_is_refused_and_not_pooled(translate):
    assert translate(NESTED, None, key="header:mqtt-topic") == ["no key: nothing in header 'mqtt-topic'"]


def test_a_batch_keeps_its_good_readings(translate):
    batch = [{"id": "a", "x": 1, "is": "on"}, {"x": 2, "is": "on"}, {"id": "c", "x": 3, "is": "off"}]
    good, problem = translate(batch, key="field:id", match={"is": "on"})
    assert good == ("a", {"x": 1})
    assert problem.startswith("no key")


def test_audio_and_curves_by_path(translate):
    body = {"at": 5, "s": {"y": [1, None], "x": [0, 3]}}
    curve = translate(body, kind="curve", values="s.y", grid="s.x", time="at")
    assert curve == [("k", {"time": 5, "values": [1, None], "grid": [0, 3]})]
    assert translate(body, kind="audio", values="s.x") == [("k", {"values": [0, 3]})]


def test_float32(translate):
    data, audio = np.array([1, np.nan, 0.5, -2], "<f4").tobytes(), {"kind": "audio", "format": "float32"}
    assert translate(data, kind="curve", format="float32") == [("k", {"values": [1, None, 0.5, -2]})]
    frames = translate(data, frame_width=2, hop_seconds=0.02, **audio)
    assert frames == [("k", {"values": [1, None, 0.5, -2], "width": 2, "hop": 0.02})]
    assert "not whole frames of 3" in translate(data, frame_width=3, **audio)[0]
    (_, row), problem = translate(np.array([1, np.inf], "<f4").tobytes(), **audio)
    assert (row, problem[:14]) == ({"values": [1, None]}, "infinite value")


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b" " * (8 * 2**20 + 1), "a record may have 8,388,608"),
        (b'{"a":' * 100_000, "nested more than 64 deep"),
        ({"a": {str(n): n for n in range(10_001)}}, "more than 10,000 fields"),
    ],
    ids=["size", "depth", "fields"],
)
def test_limits(translate, value, reason):
    (problem,) = translate(value, fields="*")
    assert reason in problem


def test_a_long_base_name_is_not_copied_for_each_reading():
    pack = json.dumps([{"bn": "x" * 4000}, *({"t": at, "v": 1} for at in range(5000))]).encode()
    reader = Reader(StreamConfig(topic="t", format="senml"), "sensor")
    tracemalloc.start()
    readings, _ = reader.read_one(Original(b"gateway", pack))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(readings), peak < 5000 * 2000) == (5000, True)


def test_otlp_points_are_counted_before_they_are_converted(translate):
    scope = {"metrics": [{"gauge": {"data_points": [{}] * 100_001}}]}
    value = MetricsData(resource_metrics=[{"scope_metrics": [scope]}]).SerializeToString()
    assert translate(value, format="otlp") == ["more than 100,000 data points"]
