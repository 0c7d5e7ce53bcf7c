"""Decides how severe a change is, and whether a stream's rules let it page."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from detectors import Change
from streams.alarms.alarm import column_name
from streams.alarms.notice import highest
from streams.config.rules import Direction, Rule, Severity
from streams.names import listing
from streams.records.patterns import matcher
from streams.records.record import Shape

# In standard deviations of the key's noise.
WARNING_MAGNITUDE, CRITICAL_MAGNITUDE = 3, 10
# A field that freezes or stops coming may not have moved at all, and yet its sensor is at fault.
_FAILURES = ("stuck", "stopped", "missing")
# These are measured from the level that was expected in that mode, at that time, or beside the other fields.
_EXPECTED_LEVELS = ("mode", "schedule", "relation")
_LEVELS = ("level", "rate", *_EXPECTED_LEVELS)
# A lesser field counts if it has this share of the change, or if its mean moved by this many standard deviations.
_LEAST_SHARE, _PLAIN_MOVE = 0.2, 2


class Move(NamedTuple):
    """One field's part in a change, or one region's of a curve. `size` is in its own units, if it has any."""

    field: str | None
    kind: str
    direction: Direction | None
    size: float | None


def moves_of(change: Change, names: Sequence[str], usual: Mapping[str, float]) -> Iterator[Move]:
    """`names` are those of `change.fields`. A level is measured from its `usual` one, so that small steps add up."""
    if curve := change.curve:
        yield from (Move(None, curve.kind, _direction(step), abs(step)) for _, _, step in curve.regions)
        if not curve.regions:
            yield Move(None, curve.kind, None, abs(curve.std[1] - curve.std[0]))
    for place, (name, shift) in enumerate(zip(names, change.fields, strict=True)):
        before, after = shift.before, shift.after
        step = after.mean - usual.get(name, before.mean)
        if shift.kind in _EXPECTED_LEVELS and shift.observed is not None and shift.expected is not None:
            step = shift.observed - shift.expected
        has_moved = abs(after.mean - before.mean) > _PLAIN_MOVE * before.std
        if place and shift.share < _LEAST_SHARE and not has_moved:
            continue
        if (shift.kind in _LEVELS or has_moved) and not math.isnan(step):
            yield Move(name, shift.kind, _direction(step), abs(step))
        if shift.kind not in _LEVELS or math.isnan(step):
            yield Move(name, shift.kind, None, abs(after.std - before.std) if shift.kind == "spread" else None)


def judge(rules: Sequence[Rule], moves: Sequence[Move], magnitude: float) -> tuple[Severity, bool]:
    """The change's severity, and whether it may page."""
    default: Severity = "info"
    if magnitude >= CRITICAL_MAGNITUDE:
        default = "critical"
    elif magnitude >= WARNING_MAGNITUDE or any(move.kind in _FAILURES for move in moves):
        default = "warning"
    choosing = [rule for rule in rules if rule.picks_changes]
    moves = moves or [Move(None, "shape", None, None)]
    if matching := [rule for rule in choosing if any(_matches(rule, move) for move in moves)]:
        return highest(rule.severity or default for rule in matching), True
    return default, not choosing


def names_field(rule: Rule, field: str | None) -> bool:
    """A mode such as `state=FAULT` also goes by the name of its field."""
    if field is None or not rule.fields:
        return True
    return any(map(_matcher(rule.fields).match, (field, field.rpartition("=")[0])))


def idle_rules(rules: Sequence[Rule], shapes: Iterable[Shape | None]) -> Iterator[str]:
    """A warning for each rule that names no field of these rows. A misspelt name could suppress every alarm."""
    fields = {column_name(shape, at) for shape in set(shapes) if shape for at in range(shape.width)}
    for number, rule in enumerate(rules, 1):
        if rule.fields and not any(names_field(rule, field) for field in fields):
            yield f"rule {number} names no watched field ({listing(rule.fields)}), so it lets nothing page"


_matcher = lru_cache(matcher)


def _matches(rule: Rule, move: Move) -> bool:
    is_large = rule.at_least is None or move.size is None or move.size >= rule.at_least
    return names_field(rule, move.field) and rule.direction in (None, move.direction) and is_large


def _direction(step: float) -> Direction:
    return "up" if step > 0 else "down"
