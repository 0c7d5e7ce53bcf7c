"""Writes a file's readings as the plain JSON records that a device would have sent."""

import math
from collections.abc import Iterator
from typing import Any

import msgspec

from streams.config import Kind
from streams.records.readings import Reading, Readings
from streams.records.record import parse
from streams.records.times import format_time

_NO_VALUE = "n/a"


def plain_records(readings: Readings, kind: Kind) -> Iterator[tuple[bytes, bytes]]:
    """Each one's key and value."""
    for reading, at in zip(readings, readings.entries["record"].tolist(), strict=True):
        line = readings.records[at].value if readings.records else None
        yield reading.key, msgspec.json.encode(_body(reading, kind, line))


def _body(reading: Reading, kind: Kind, line: bytes | None) -> Any:
    layout, shape, values = reading.layout, reading.layout.shape, reading.values.tolist()  # type: ignore[attr-defined]
    body: dict[str, Any] = {} if math.isnan(reading.seconds) else {"time": format_time(reading.seconds)}
    if kind == "curve":
        given = {"label": layout.label, "values": values, "grid": shape.grid, "axis": shape.axis}
        return body | {name: member for name, member in given.items() if member is not None}
    if kind == "audio":
        frames = [values[start : start + shape.width] for start in range(0, len(values), shape.width)]
        return body | (
            {"hop_seconds": reading.hop, "features": frames} if reading.hop or frames[1:] else {"features": values}
        )
    if shape.names is None:
        return values if len(values) > 1 else values[0]
    body.update(zip(shape.names, values, strict=True))
    if layout.nulls or layout.texts or layout.codes or layout.quoted:
        body |= dict.fromkeys(layout.nulls) | {name: word or _NO_VALUE for name, word in layout.texts}
        # Text and nested members go on as they came, since the worker's settings may ask for them.
        if line and isinstance(original := parse(line), dict):
            names = (*layout.codes, *layout.quoted, *(name for name, _ in layout.texts))
            body |= {name: original[name] for name in names if name in original}
    return body
