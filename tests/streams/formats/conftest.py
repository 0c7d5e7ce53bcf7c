import json
import math
from types import SimpleNamespace

import pytest

from streams.config import StreamConfig
from streams.formats.reader import Reader


def _translate(value, kafka_key=b"k", headers=(), schemas=None, **settings):
    stream = StreamConfig(topic="t", **settings)
    value = (
        value.encode() if isinstance(value, str) else value if isinstance(value, bytes) else json.dumps(value).encode()
    )
    record = SimpleNamespace(key=kafka_key, value=value, headers=headers, offset=0, timestamp=1_700_000_000_000)
    readings, problems = Reader(stream, stream.kind, schemas).read([record])
    return [(reading.key.decode(errors="replace"), _row(reading)) for reading in readings] + [*problems.values()]


def _row(reading):
    layout, shape = reading.layout, reading.layout.shape
    values = [None if math.isnan(value) else value for value in reading.values.tolist()]
    assert not any(map(math.isinf, reading.values))
    if shape.names is None:
        row = {"values": values} | ({"width": shape.width} if shape.width < len(values) else {})
    else:
        row = dict(zip(shape.names, values, strict=True)) | dict(layout.texts) | dict.fromkeys(layout.nulls)
    more = {"time": reading.seconds, "grid": shape.grid and list(shape.grid), "hop": reading.hop}
    return row | {name: it for name, it in more.items() if it and it == it}


@pytest.fixture(scope="session")
def translate():
    """Gives each reading as (device, row), and then the problem if there is one. Text is given as its `word_in`."""
    return _translate
