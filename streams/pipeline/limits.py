"""Hard limits: which readings take a field past one, and which bring it back."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from detectors.compiled import Floats
from streams.alarms.alarm import column_name
from streams.alarms.rules import names_field
from streams.config.rules import Rule, Severity
from streams.records.record import Shape

Side = Literal["above", "below"]
_SIGNS: dict[Side, int] = {"above": 1, "below": -1}
# A field is back after this many readings in a row within its limits. If it passes them again before it has had
# `_RELAPSE` times as many, it needs `_BACKOFF` times as many the next time, and so soon stops flapping.
CALM_READINGS, _RELAPSE, _BACKOFF = 10, 16, 4


class Limit(NamedTuple):
    """All that the rules set on one side of one field, the nearest first."""

    field: str
    column: int
    side: Side
    bounds: tuple[tuple[float, Severity], ...]

    @property
    def name(self) -> str:
        return f"{self.side} {self.field}"


class Breach(msgspec.Struct, array_like=True):
    """Saved with its key. `passed` counts the bounds that have been reported, and is 0 once the field is back."""

    passed: int = 0
    calm: int = 0
    calm_needed: int = CALM_READINGS


class Crossing(NamedTuple):
    """A reading past the limit's `bound`, or with `is_back` the one that shows the field to be back."""

    limit: Limit
    value: float
    bound: float
    severity: Severity
    is_back: bool


class Limits(NamedTuple):
    """`low` and `high` have each column's nearest bounds."""

    each: list[Limit]
    low: Floats
    high: Floats


@lru_cache(4096)
def limits_for(rules: tuple[Rule, ...], shape: Shape) -> Limits:
    limits = Limits([], np.full(shape.width, -np.inf), np.full(shape.width, np.inf))
    for column in range(shape.width):
        field = column_name(shape, column)
        applying = [rule for rule in rules if names_field(rule, field) and field not in shape.modes]
        for side, sign in _SIGNS.items():
            given = [(getattr(rule, side), rule.severity or "critical") for rule in applying]
            if bounds := sorted((it for it in given if it[0] is not None), key=lambda it: sign * it[0]):
                limits.each.append(Limit(field, column, side, tuple(bounds)))
                (limits.high if sign > 0 else limits.low)[column] = bounds[0][0]
    return limits


def crossings(breaches: dict[str, Breach], limits: Sequence[Limit], rows: Floats) -> Iterator[tuple[int, Crossing]]:
    """For one key's rows, each with its place among them. It keeps `breaches` up to date."""
    for limit in limits:
        values, sign, name = rows[:, limit.column], _SIGNS[limit.side], limit.name
        levels = np.searchsorted([sign * bound for bound, _ in limit.bounds], sign * values)
        present = np.flatnonzero(~np.isnan(values))
        if not ((breach := breaches.pop(name, None)) or levels[present].any()):
            continue
        for at, level in zip(present.tolist(), levels[present].tolist(), strict=True):
            if level:
                if breach and not breach.passed:
                    breach.calm_needed *= _BACKOFF
                breach = breach or Breach()
                if level > breach.passed:
                    bound, severity = limit.bounds[level - 1]
                    yield at, Crossing(limit, float(values[at]), bound, severity, is_back=False)
                breach.passed, breach.calm = max(breach.passed, level), 0
            elif breach:
                breach.calm += 1
                if breach.passed and breach.calm >= breach.calm_needed:
                    breach.passed = 0
                    yield at, Crossing(limit, float(values[at]), limit.bounds[0][0], "info", is_back=True)
                elif breach.calm >= _RELAPSE * breach.calm_needed:
                    breach = None
        if breach:
            breaches[name] = breach
