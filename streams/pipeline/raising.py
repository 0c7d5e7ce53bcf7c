"""Turns a batch's findings into alarms: each with its key's labels, its severity and its incident."""

import math
from collections.abc import Iterator, Sequence
from operator import attrgetter

import numpy as np

from detectors import Change, FieldShift, Moments
from detectors.history import describe
from streams.alarms.alarm import Alarm, field_of, make_alarm, significant
from streams.alarms.excerpt import make_excerpt
from streams.alarms.incident import DETECTOR, relieve, worsen
from streams.alarms.notice import SCHEMA, Point, highest, key_text, notice_id
from streams.alarms.rules import judge, moves_of
from streams.config import StreamConfig
from streams.pipeline.batch import Finding, LimitFinding
from streams.pipeline.device import Device
from streams.pipeline.limits import Crossing
from streams.pipeline.outcome import Raised
from streams.records.readings import Readings, numbered
from streams.records.times import format_time

_FIELDS_IN_SUMMARY = 3


def raised(
    stream: StreamConfig,
    partition: int,
    detector: str,
    readings: Readings,
    devices: Sequence[Device | None],
    findings: Sequence[Finding | LimitFinding],
) -> Iterator[Raised]:
    """In the order of their readings. It also brings the keys' labels and incidents up to date."""
    labelled = _new_labels(readings) if stream.labels else []

    def follow_labels(until: int) -> None:
        while labelled and labelled[-1] <= until:
            entry = readings.entries[labelled.pop()]
            if device := devices[entry["key"]]:
                device.labels = (device.labels or {}) | dict(readings.layouts[entry["layout"]].labels)

    for finding in sorted(findings, key=attrgetter("position")):
        follow_labels(finding.position)
        device, entry = finding.device, readings.entries[finding.position]
        place = (entry["partition"], entry["origin"]) if entry["origin"] >= 0 else (partition, entry["offset"])
        index = finding.change.index if isinstance(finding, Finding) else finding.row
        detected = Point(index, format_time(finding.seconds), stream.topic, int(place[0]), int(place[1]))
        if isinstance(finding, Finding):
            alarms, onset = _for_change(stream, detector, finding, detected), finding.change.onset_stamp
        else:
            alarms, onset = _for_limits(stream, finding, detected, int(entry["number"])), finding.seconds
        for alarm in alarms:
            alarm.labels = device.labels or {}
            if device.unmuted:
                alarm.suppressed = "mute"
            yield Raised(device.key, alarm, finding.seconds, onset)
    follow_labels(len(readings))


def _new_labels(readings: Readings) -> list[int]:
    """The positions of the readings whose labels are not those of their key's last one, the latest first."""
    keys, labels_of = readings.entries["key"], numbered(layout.labels for layout in readings.layouts)[1]
    order = np.argsort(keys, kind="stable")
    labels = labels_of[readings.entries["layout"][order]]
    is_new = (np.diff(keys[order], prepend=-1) != 0) | (np.diff(labels, prepend=-1) != 0)
    return sorted(order[is_new].tolist(), reverse=True)


def _for_change(stream: StreamConfig, detector: str, finding: Finding, detected: Point) -> Iterator[Alarm]:
    device, change = finding.device, finding.change
    alarm = make_alarm(stream, device.key, detector, finding.shape, change, detected)
    names = [field.name for field in alarm.fields or ()]
    if alarm.cause == "change":
        moves = list(moves_of(change, names, device.incident.usual if device.incident else {}))
        alarm.severity, pages = judge(stream.rules, moves, alarm.magnitude or 0)
        device.incident = incident = worsen(device.incident, alarm, [DETECTOR], pages)
        for name, shift in zip(names, change.fields, strict=True):
            if shift.kind == "level" and not math.isnan(shift.before.mean):
                incident.usual.setdefault(name, shift.before.mean)
        yield alarm
    elif device.incident:
        device.incident = relieve(device.incident, alarm, [DETECTOR] if change.ends is not None else [])
        yield alarm


def _for_limits(stream: StreamConfig, finding: LimitFinding, detected: Point, number: int) -> Iterator[Alarm]:
    """One alarm for the limits that the reading passed, and one for those that it shows to be kept again."""
    device = finding.device
    if passed := [it for it in finding.crossings if not it.is_back]:
        alarm = _limit_alarm(stream, finding, passed, detected, number)
        device.incident = worsen(device.incident, alarm, [it.limit.name for it in passed], pages=True)
        yield alarm
    causes = device.incident.causes if device.incident else []
    # A breach that was accepted is no longer a cause, and its end is no news.
    if (back := [it for it in finding.crossings if it.is_back and it.limit.name in causes]) and device.incident:
        alarm = _limit_alarm(stream, finding, back, detected, number)
        device.incident = relieve(device.incident, alarm, [it.limit.name for it in back])
        yield alarm


def _limit_alarm(
    stream: StreamConfig, finding: LimitFinding, crossings: list[Crossing], detected: Point, number: int
) -> Alarm:
    first, key, recent = crossings[0], finding.device.key, finding.recent
    shifts = []
    for crossing in crossings:
        _, mean, variance = describe(recent[:-1, [crossing.limit.column]])
        before = Moments(float(mean[0]), math.sqrt(variance[0]) if len(recent) > 1 else math.nan)
        shifts.append(
            FieldShift(crossing.limit.column, 1 / len(crossings), "level", before, Moments(crossing.value, 0))
        )
    sizes = [abs(it.after.mean - it.before.mean) / it.before.std for it in shifts if it.before.std > 0]
    shown = Change(detected.index, detected.index, first.value, first.bound, fields=tuple(shifts), recent=recent)
    return Alarm(
        schema=SCHEMA,
        type="change",
        id=notice_id(stream.name, key, detected, number, first.limit.name),
        stream=stream.name,
        key=key_text(key),
        detector="limit",
        detected=detected,
        onset=Point(detected.index, detected.time),
        statistic=first.value,
        threshold=first.bound,
        summary="; ".join(map(_describe, crossings[:_FIELDS_IN_SUMMARY])),
        cause="return" if first.is_back else "limit",
        magnitude=significant(max(filter(math.isfinite, sizes), default=0.0)),
        severity=highest(it.severity for it in crossings),
        fields=[field_of(it.limit.field, shift) for it, shift in zip(crossings, shifts, strict=True)],
        excerpt=make_excerpt(shown, finding.shape, is_sound=False) if len(recent) > 1 else None,
    )


def _describe(crossing: Crossing) -> str:
    where = "back within" if crossing.is_back else crossing.limit.side
    return f"{crossing.limit.field} is {crossing.value:.10g}, {where} its limit of {crossing.bound:.10g}"
