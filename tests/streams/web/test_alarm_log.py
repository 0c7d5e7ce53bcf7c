import json
from types import SimpleNamespace

import pytest

from streams.config import Config, KafkaConfig, StreamConfig
from streams.web.dashboard import alarm_log


@pytest.fixture
def log():
    streams = [StreamConfig(topic=name) for name in ("pumps", "fans")]
    return alarm_log.AlarmLog(Config(kafka=KafkaConfig(brokers="127.0.0.1:1"), streams=streams))


def publish(log, second, identity, key="pump", stream="pumps", type="change", value=None):
    value = value or json.dumps({"type": type, "id": identity, "stream": stream, "key": key}).encode()
    log.take(SimpleNamespace(value=lambda: value, timestamp=lambda: (1, 1000 * second)))


def listed(log, stream="", key="", exact=False):
    return [entry.id for entry in log.latest(100, stream, key, exact)[0]]


def test_repeats_other_deployments_and_junk_are_left_out(log):
    publish(log, 1, "a")
    publish(log, 2, "a")
    publish(log, 3, "b", stream="theirs")
    for junk in (b"\xff", b"[]", b'{"type": "change"}'):
        publish(log, 4, "c", value=junk)
    assert listed(log) == ["a"]


def test_filters_and_counts(log):
    publish(log, 3, "a", "Pump-1")
    publish(log, 1, "b", "Pump-12")
    publish(log, 4, "c", "Pump-1")
    publish(log, 5, "d", "Pump-1", "fans", "silence")
    assert listed(log, key="pump-1") == ["d", "c", "a", "b"]
    assert listed(log, "pumps", "Pump-1", exact=True) == ["c", "a"]


def test_the_oldest_go_first_in_whatever_order_partitions_are_read(log, monkeypatch):
    monkeypatch.setattr(alarm_log, "MOST_ALARMS", 2)
    for second in (4, 1, 3, 2):
        publish(log, second, str(second))
    assert listed(log) == ["4", "3"]
