import json

import numpy as np
import pytest

from streams.config import StreamConfig
from streams.errors import InputError
from streams.operating.guess import guess_stream
from streams.operating.sample import survey
from streams.records.record import Original
from tests.support import noise

X = noise(120, 1)[:, 0].tolist()
T = 1_700_000_000


def keyed(make):
    return lambda n: (f"d{n % 3}".encode(), make(n), ())


ESTATES = {
    "plain": (keyed(lambda n: {"time": T + n, "x": X[n], "site": "north"}), {}),
    "counters and ids": (
        keyed(lambda n: {"x": X[n], "kwh": n / 7, "seq": 4, "pumpId": n % 3, "bootTime": T * 1000, "time": T}),
        {"ignore": ["kwh", "seq", "pumpId"]},
    ),
    "nested, with no key": (
        lambda n: (None, {"meta": {"deviceId": f"d{n % 3}", "made": "2020-01-01", "ts": T + n}, "m": {"x": X[n]}}, ()),
        {"key": "field:meta.deviceId", "time": "meta.ts", "fields": ["*"]},
    ),
    "an MQTT bridge": (
        lambda n: (None, {"x": str(X[n]), "mode": "ab"[n % 2]}, [("mqtt-topic", b"plant/%d" % (n % 3))]),
        {"key": "header:mqtt-topic"},
    ),
    "a gateway": (lambda n: (b"gw", [{"sensor_id": n % 3, "x": X[n]}], ()), {"key": "field:sensor_id"}),
    "keys that never repeat": (lambda n: (b"%d" % n, {"device": "abc"[n % 3], "x": X[n]}, ()), {"key": "field:device"}),
    "telegraf": (
        lambda n: (None, {"name": "m", "tags": {"h": "abc"[n % 3]}, "fields": {"x": X[n]}, "timestamp": T}, ()),
        {"format": "telegraf"},
    ),
    "influx": (lambda n: (None, f"m,h={n % 3} x={X[n]}".encode(), ()), {"format": "influx"}),
    "senml": (lambda n: (None, [{"bn": f"d{n % 3}:", "n": "x", "v": X[n]}], ()), {"format": "senml"}),
    "connect": (keyed(lambda n: {"schema": None, "payload": {"x": X[n]}}), {"envelope": "connect"}),
    "debezium": (keyed(lambda n: {"op": "c", "after": {"x": X[n]}}), {"envelope": "debezium"}),
    "audio": (keyed(lambda n: {"features": X[:13]}), {"kind": "audio"}),
    "a spectrum": (keyed(lambda n: {"scan": {"y": X[:20]}}), {"kind": "curve", "values": "scan.y"}),
    "float32": (keyed(lambda n: np.array([1, *X[:9]], "<f4").tobytes()), {"format": "float32", "kind": "curve"}),
}


def sample_of(make, partitions=1):
    return [
        Original(key, value if isinstance(value, bytes) else json.dumps(value).encode(), headers, n % partitions)
        for n in range(len(X))
        for key, value, headers in [make(n)]
    ]


@pytest.mark.parametrize(("make", "expected"), ESTATES.values(), ids=ESTATES)
def test_the_guess_reads_every_record_as_one_of_three_devices(make, expected):
    settings = guess_stream("t", sample := sample_of(make), None)
    assert settings == {"topic": "t"} | expected
    found = survey(StreamConfig(**settings), sample, None)
    assert (found.rows, len(found.shapes), found.refusals) == (len(X), 3, {})


def test_devices_on_several_partitions_are_repartitioned():
    assert guess_stream("t", sample_of(ESTATES["plain"][0], partitions=2), None)["repartition"]


@pytest.mark.parametrize(("value", "cause"), [(b"\0\0\0\0\7abc", "give --registry"), (b"<a>1</a>", "no format")])
def test_what_cannot_be_guessed_is_named(value, cause):
    with pytest.raises(InputError, match=cause):
        guess_stream("t", sample_of(keyed(lambda n: value)), None)
