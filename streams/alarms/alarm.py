"""The alarm that other services consume."""

import hashlib
import math
from typing import TYPE_CHECKING
from urllib.parse import quote

import msgspec

from detectors import Change, Moments
from streams.alarms.excerpt import Excerpt, make_excerpt
from streams.alarms.sound import summarise_sound
from streams.alarms.summary import summarise_curve, summarise_fields
from streams.audio import COEFFICIENTS
from streams.config import StreamConfig
from streams.records.record import Shape
from streams.records.times import format_time

if TYPE_CHECKING:
    from streams.alarms.silence import Silence

SCHEMA = 1
# Single-precision results differ in their last digits between processors, and a repeated alarm must not.
_DIGITS = 4

Headers = list[tuple[str, bytes]]


class Point(msgspec.Struct, omit_defaults=True):
    index: int
    time: str | None
    topic: str | None = None
    partition: int | None = None
    offset: int | None = None
    seconds: float | None = None
    label: str | None = None


class Field(msgspec.Struct):
    name: str
    share: float
    before: Moments
    after: Moments


class Region(msgspec.Struct):
    start: float
    end: float
    difference: float


class Curve(msgspec.Struct, omit_defaults=True):
    grid: tuple[float, ...]
    before: tuple[float | None, ...]
    after: tuple[float | None, ...]
    regions: list[Region]
    kind: str
    axis: str | None = None


class Alarm(msgspec.Struct, omit_defaults=True):
    schema: int
    type: str
    id: str
    stream: str
    key: str
    detector: str
    detected: Point
    onset: Point
    statistic: float
    threshold: float
    summary: str
    incident: str | None = None
    ends: str | None = None
    fields: list[Field] | None = None
    curve: Curve | None = None
    excerpt: Excerpt | None = None


def make_alarm(
    stream: StreamConfig, key: bytes, detector: str, shape: Shape, change: Change, detected: Point, incident: str | None
) -> Alarm:
    """`incident` is the id of the alarm that opened the key's latest incident, unless that has ended."""
    # The index tells apart the frames of one record; the offset and time, a key that was started afresh.
    identity = hashlib.sha256(msgspec.msgpack.encode([stream.name, key, detected])).hexdigest()[:32]
    if incident is None or change.incident == change.index:
        incident = identity
    alarm = Alarm(
        schema=SCHEMA,
        type="change",
        id=identity,
        stream=stream.name,
        key=key.decode(errors="backslashreplace"),
        detector=detector,
        detected=detected,
        onset=Point(change.onset, format_time(change.onset_stamp)),
        statistic=_rounded(change.statistic),
        threshold=_rounded(change.threshold),
        summary="",
        incident=incident,
        ends=None if change.ends is None else incident,
        excerpt=make_excerpt(change, shape, stream.kind == "audio"),
    )
    if curve := change.curve:
        regions = [Region(*region) for region in curve.regions]
        alarm.curve = Curve(curve.grid, curve.before, curve.after, regions, curve.kind, shape.axis)
        alarm.summary = summarise_curve(curve, shape.names, shape.axis)
    else:
        names = [column_name(shape, shift.column) for shift in change.fields]
        alarm.fields = [
            Field(name, round(shift.share, 3), shift.before, shift.after)
            for name, shift in zip(names, change.fields, strict=True)
        ]
        is_mfcc = stream.kind == "audio" and shape.width == COEFFICIENTS
        alarm.summary = summarise_sound(change.fields) if is_mfcc else summarise_fields(names, change.fields)
    return alarm


def cloud_event_headers(alarm: "Alarm | Silence") -> Headers:
    """CloudEvents 1.0 in the Kafka binding's binary mode. Users' text is percent-encoded."""
    headers = {
        "ce_specversion": "1.0",
        "ce_id": alarm.id,
        "ce_source": f"/shiftwatch/{quote(alarm.stream, safe='')}",
        "ce_type": f"shiftwatch.{alarm.type}",
        "ce_subject": quote(alarm.key, safe=""),
        "ce_time": alarm.detected.time if isinstance(alarm, Alarm) else None,
        "content-type": "application/json",
    }
    return [(name, value.encode()) for name, value in headers.items() if value]


def column_name(shape: Shape, column: int) -> str:
    if shape.names:
        return shape.names[column]
    if shape.width == 1:
        return "value"
    return f"value at {shape.grid[column]:g}" if shape.grid else f"value[{column}]"


def _rounded(number: float) -> float:
    return float(f"{number:.{_DIGITS}g}") if math.isfinite(number) else number
