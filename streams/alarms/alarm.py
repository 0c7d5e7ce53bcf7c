"""The alarm that other services consume."""

import math
from functools import partial
from typing import Literal

import msgspec

from detectors import Change, FieldShift, Moments
from detectors.summary import summarise_curve, summarise_end, summarise_fields
from streams.alarms.excerpt import Excerpt, make_excerpt
from streams.alarms.notice import SCHEMA, Point, key_text, notice_id
from streams.alarms.places import name_stretch
from streams.alarms.sound import summarise_sound
from streams.audio import COEFFICIENTS
from streams.config import StreamConfig
from streams.config.rules import Severity
from streams.records.record import Shape
from streams.records.times import format_time

# Single-precision results differ in their last digits between processors, and a repeated alarm must not.
_DIGITS = 4


class Level(msgspec.Struct):
    """None where the field had no values."""

    mean: float | None
    std: float | None


class Field(msgspec.Struct):
    name: str
    share: float
    before: Level
    after: Level


def field_of(name: str, shift: FieldShift) -> Field:
    def level(moments: Moments) -> Level:
        return Level(*(it if math.isfinite(it) else None for it in (moments.mean, moments.std)))

    return Field(name, round(shift.share, 3), level(shift.before), level(shift.after))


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
    cause: str | None = None
    magnitude: float | None = None
    severity: Severity | None = None
    labels: dict[str, str] | None = None
    suppressed: Literal["rule", "mute"] | None = None
    fields: list[Field] | None = None
    curve: Curve | None = None
    excerpt: Excerpt | None = None


def make_alarm(stream: StreamConfig, key: bytes, detector: str, shape: Shape, change: Change, detected: Point) -> Alarm:
    """As yet it has no incident, severity or labels."""
    alarm = Alarm(
        schema=SCHEMA,
        type="change",
        # The index tells apart the frames of one record; the offset and time, a key that was started afresh.
        id=notice_id(stream.name, key, detected),
        stream=stream.name,
        key=key_text(key),
        detector=detector,
        detected=detected,
        onset=Point(change.onset, format_time(change.onset_stamp)),
        statistic=significant(change.statistic),
        threshold=significant(change.threshold),
        summary="",
        cause=change.cause,
        magnitude=significant(change.magnitude),
        excerpt=make_excerpt(change, shape, stream.kind == "audio"),
    )
    if curve := change.curve:
        regions = [Region(*region) for region in curve.regions]
        alarm.curve = Curve(curve.grid, curve.before, curve.after, regions, curve.kind, shape.axis)
        stretch = partial(name_stretch, grid=curve.grid, axis=shape.axis)
        alarm.summary, subject = summarise_curve(curve, shape.names, stretch), "the curve"
    else:
        names = [column_name(shape, shift.column) for shift in change.fields]
        alarm.fields, subject = list(map(field_of, names, change.fields)), names[0] if names else "the device"
        if stream.kind == "audio" and shape.width == COEFFICIENTS:
            alarm.summary, subject = summarise_sound(change.fields), "the sound"
        else:
            others = [column_name(shape, shift.other) for shift in change.fields[:1] if shift.other is not None]
            alarm.summary = summarise_fields(names, change.fields, *others)
    if change.cause != "change":
        first = change.fields[0] if change.fields and stream.kind != "audio" else None
        alarm.summary = summarise_end(subject, change.cause, first)
    return alarm


def column_name(shape: Shape, column: int) -> str:
    if shape.names:
        return shape.names[column]
    if shape.width == 1:
        return "value"
    return f"value at {shape.grid[column]:g}" if shape.grid else f"value[{column}]"


def significant(number: float) -> float:
    return float(f"{number:.{_DIGITS}g}") if math.isfinite(number) else number
