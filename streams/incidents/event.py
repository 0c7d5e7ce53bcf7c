"""What the fleet's table needs to know of a notice."""

import math
from datetime import datetime
from itertools import pairwise

import msgspec

from streams.alarms.alarm import Alarm
from streams.alarms.incident import Closed
from streams.alarms.notice import Notice, Point
from streams.alarms.silence import Silence
from streams.config import StreamConfig
from streams.config.rules import Severity

# Onsets are together if they lie within this many seconds, or this many of the key's rows if those take longer.
_TOGETHER_SECONDS, _TOGETHER_ROWS = 30, 16
_MOST_FIELDS, _LEAST_SHARE, _LONGEST_TEXT = 3, 0.2, 300
# A mean has gone up or down if it moved by this many standard deviations.
_LEAST_MOVE = 0.25
# All events have one key, so that they stay together even if their topic is given more partitions.
EVENT_KEY = b"event"


class Event(msgspec.Struct, array_like=True, tag=True, tag_field="event"):
    """`at` is when it was made. With no `incident`, it only tells the time."""

    id: str
    at: float
    incident: str | None = None
    ends: bool = False


class Opening(Event, kw_only=True):
    """An alarm that opens an incident or adds to it.

    `onset` is in seconds, and others within `reach` of it are together with it. `chance` is how many false alarms the
    fleet is expected to raise in that time, and `least` is the smallest storm. So the table needs no config of its own.
    """

    stream: str
    key: str
    type: str
    severity: Severity
    summary: str
    since: str | None
    onset: float
    fields: list[str]
    direction: str | None
    labels: dict[str, str]
    reach: float
    chance: float
    least: int


class Acceptance(Event, kw_only=True):
    """The stream's keys that match have been accepted."""

    stream: str
    pattern: str


def seconds_of(point: Point) -> float:
    """Rows that have no times count as a second each."""
    return datetime.fromisoformat(point.time).timestamp() if point.time else float(point.index)


def event_of(notice: Notice, stream: StreamConfig, keys: int, at: float) -> Event | None:
    """`keys` is about how many the stream has. None if the notice does not bear on any incident that pages."""
    if isinstance(notice, Closed):
        return None if notice.suppressed else Event(notice.id, at, notice.incident, ends=True)
    if isinstance(notice, Silence):
        point, fields, direction = notice.last, [], None
        reach, chance = stream.storm_seconds or max(_TOGETHER_SECONDS, notice.seconds), 0.0
    elif not isinstance(notice, Alarm) or notice.suppressed:
        return None
    elif notice.cause in ("return", "habit"):
        return Event(notice.id, at, notice.incident, ends=True) if notice.ends else None
    else:
        point, direction, step = notice.onset, _direction(notice), _row_seconds(notice)
        leading = [it for place, it in enumerate(notice.fields or ()) if not place or it.share >= _LEAST_SHARE]
        fields = [field.name[:_LONGEST_TEXT] for field in leading[:_MOST_FIELDS]]
        reach = stream.storm_seconds or max(_TOGETHER_SECONDS, _TOGETHER_ROWS * step)
        settings = stream.new_detector().settings
        rows = min(reach / step if step else math.inf, notice.detected.index + 1)
        chance = keys * rows / (settings.arl or (settings.horizon or notice.detected.index + 1) / (settings.alpha or 1))
    return Opening(
        notice.id,
        at,
        notice.incident,
        stream=notice.stream,
        key=notice.key,
        type=notice.type,
        severity=notice.severity or "warning",
        summary=notice.summary[:_LONGEST_TEXT],
        since=point.time,
        onset=seconds_of(point),
        fields=fields,
        direction=direction,
        labels=notice.labels or {},
        reach=reach,
        chance=chance,
        least=stream.storm_keys,
    )


def _row_seconds(alarm: Alarm) -> float:
    """The median time between the key's last rows, or 0 if it has had only one."""
    if not alarm.detected.time:
        return 1
    seconds = (alarm.excerpt and alarm.excerpt.seconds) or []
    steps = sorted(abs(later - earlier) for earlier, later in pairwise(seconds) if later != earlier)
    return steps[len(steps) // 2] if steps else 0


def _direction(alarm: Alarm) -> str | None:
    step = 0.0
    if alarm.detector == "limit":
        step = alarm.statistic - alarm.threshold
    elif alarm.curve and alarm.curve.regions:
        step = alarm.curve.regions[0].difference
    elif alarm.fields:
        before, after = alarm.fields[0].before, alarm.fields[0].after
        if before.mean is not None and after.mean is not None:
            step = after.mean - before.mean if abs(after.mean - before.mean) > _LEAST_MOVE * (after.std or 0) else 0
    return "up" if step > 0 else "down" if step < 0 else None
