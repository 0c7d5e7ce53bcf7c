"""Keeps an alarm within what a Kafka topic takes by default."""

import msgspec
from msgspec.structs import replace

from streams.alarms.alarm import Alarm, Curve

LARGEST_ALARM = 900_000
_LONGEST_TEXT = 1000


def encode_within_limit(alarm: Alarm, largest: int = LARGEST_ALARM) -> bytes:
    """One that is too large has its names cut, and then loses its lesser fields, or every other point."""
    if len(encoded := msgspec.json.encode(alarm)) <= largest:
        return encoded
    fields = alarm.fields and [replace(field, name=field.name[:_LONGEST_TEXT]) for field in alarm.fields]
    alarm = replace(alarm, summary=alarm.summary[:_LONGEST_TEXT], fields=fields)
    while len(encoded := msgspec.json.encode(alarm)) > largest:
        fields, curve = (
            alarm.fields and alarm.fields[: (len(alarm.fields) + 1) // 2],
            alarm.curve and _thinned(alarm.curve),
        )
        if (fields, curve) == (alarm.fields, alarm.curve):
            break
        alarm = replace(alarm, fields=fields, curve=curve)
    return encoded


def _thinned(curve: Curve) -> Curve:
    regions = curve.regions[: (len(curve.regions) + 1) // 2]
    return replace(curve, grid=curve.grid[::2], before=curve.before[::2], after=curve.after[::2], regions=regions)
