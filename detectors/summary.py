"""Says in one line what changed."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace

from detectors.change import Change, CurveShift, FieldShift

# A second field is mentioned when it holds at least this share.
_WORTH_MENTION = 0.2
# Curves whose standard deviations are within this ratio have changed in something else.
_SAME_SPREAD = 0.8
_TIME_UNITS = ((86_400, "days"), (3600, "h"), (60, "min"))


def described(change: Change, names: Sequence[str] | None, width: int) -> Change:
    """With its summary, and its fields' names if its columns have any."""
    spelt = names or (["value"] if width == 1 else [f"value[{column}]" for column in range(width)])
    fields = tuple(replace(shift, name=names[shift.column]) for shift in change.fields) if names else change.fields
    if change.cause != "change":
        subject = "the curve" if change.curve else spelt[fields[0].column] if fields else "the device"
        summary = summarise_end(subject, change.cause, fields[0] if fields else None)
    elif change.curve:
        summary = summarise_curve(change.curve, names, lambda start, end: f"between {start:g} and {end:g}")
    else:
        others = [spelt[shift.other] for shift in fields[:1] if shift.other is not None]
        summary = summarise_fields([spelt[shift.column] for shift in fields], fields, *others)
    return replace(change, fields=fields, summary=summary)


def summarise_fields(names: Sequence[str], shifts: Sequence[FieldShift], other: str | None = None) -> str:
    """`other` names the field that the first is most related to."""
    if not shifts:
        return "the distribution changed"
    first = shifts[0]
    if first.kind == "relation" and (partner := other or (names[1] if len(names) > 1 else None)):
        if first.observed is None or first.expected is None:
            return f"the relation between {names[0]} and {partner} changed"
        return f"{names[0]} is {_off(first.observed, first.expected)} for its {partner}"
    leading = [
        _describe(name, shift) for name, shift in zip(names, shifts, strict=True) if shift.share >= _WORTH_MENTION
    ]
    return "; ".join(leading[:2]) or f"many fields moved; {_describe(names[0], first)}"


def summarise_end(subject: str, cause: str, shift: FieldShift | None) -> str:
    if cause == "habit":
        return f"{subject} moves between levels by habit, which is now learnt"
    if shift and shift.kind == "missing":
        return f"{subject} is coming again"
    if shift and shift.kind == "level" and math.isfinite(shift.before.mean + shift.after.mean):
        return f"{subject} is back to normal, at {_number(shift.after.mean, shift.after.mean - shift.before.mean)}"
    return f"{subject} is back to normal"


def summarise_curve(curve: CurveShift, names: Sequence[str] | None, name_stretch: Callable[[float, float], str]) -> str:
    if curve.kind == "covariance":
        before, after = curve.std
        if min(before, after) > _SAME_SPREAD * max(before, after) or before == after:
            return "the curves vary in a new way about the same mean"
        return f"the curves are {_noisier(before, after)}"

    def stretch(start: float, end: float) -> str:
        if names:
            return "in " + " to ".join(dict.fromkeys(names[bisect_left(curve.grid, place)] for place in (start, end)))
        return name_stretch(start, end)

    phrases = [
        f"{'higher' if difference > 0 else 'lower'} by {_number(abs(difference), difference)} {stretch(start, end)}"
        for start, end, difference in curve.regions[:2]
    ]
    return "; ".join(phrases) or "the curves changed"


def _noisier(before: float, after: float) -> str:
    return f"{'noisier' if after > before else 'steadier'}: std {_from_to(before, after)}"


def _describe(name: str, shift: FieldShift) -> str:
    before, after, observed, expected = shift.before, shift.after, shift.observed, shift.expected
    if observed is not None and expected is not None:
        lasted, longest = _duration(observed, shift.per_row), _duration(expected, shift.per_row)
        if shift.kind == "missing":
            return f"{name} has stopped coming: missing for {lasted}, while other fields go on"
        if shift.kind == "stopped":
            level = _number(after.mean, after.mean - before.mean)
            return f"{name} has stopped cycling: at {level} for {lasted}, where {longest} is the longest known"
        if shift.kind == "schedule":
            return f"{name} is off its schedule: {_against(observed, expected)} is usual at this time"
        if shift.kind == "mode":
            return f"{name} has a new level: {_against(observed, expected)} is usual in that mode"
    if not math.isfinite(before.mean + after.mean):
        return f"{name} changed"
    if shift.kind == "rate":
        scale, unit = (1, "a row") if shift.per_row else (3600, "an hour")
        return f"the rate of {name} {_moved(scale * before.mean, scale * after.mean)} {unit}"
    if shift.kind == "level":
        return f"{name} {_moved(before.mean, after.mean)}"
    if shift.kind == "rhythm":
        return f"{name} has changed its rhythm: its mean {_moved(before.mean, after.mean)}"
    if shift.kind == "stuck":
        return f"{name} is stuck at {after.mean:.10g}"
    if shift.kind == "spread":
        return f"{name} is {_noisier(before.std, after.std)}"
    if shift.kind == "dynamics":
        return f"{name} changed how it moves from row to row"
    return f"the distribution of {name} changed"


def _moved(before: float, after: float) -> str:
    return f"{'rose' if after > before else 'fell'} {_from_to(before, after)}"


def _from_to(before: float, after: float) -> str:
    return f"from {_number(before, after - before)} to {_number(after, after - before)}"


def _against(observed: float, expected: float) -> str:
    return f"{_number(observed, observed - expected)}, where {_number(expected, observed - expected)}"


def _off(observed: float, expected: float) -> str:
    """In percent, where that is neither tiny nor huge.

    >>> _off(38, 40), _off(-3, -1), _off(1000.2, 1000)
    ('5% low', '2 low', '0.2 high')
    """
    gap = abs(observed - expected)
    size = f"{gap / expected:.0%}" if 0 < expected / 100 <= gap < expected else _number(gap, gap)
    return f"{size} {'high' if observed > expected else 'low'}"


def _duration(length: float, in_rows: bool) -> str:
    """
    >>> _duration(7200, False), _duration(2400, False), _duration(5800, False), _duration(90, True)
    ('2 h', '40 min', '97 min', '90 rows')
    """
    if in_rows:
        return f"{length:.0f} rows"
    seconds, unit = next(((size, unit) for size, unit in _TIME_UNITS if length >= 2 * size), (1, "s"))
    return f"{float(f'{length / seconds:.2g}') if length < 10 * seconds else round(length / seconds):g} {unit}"


def _number(value: float, step: float) -> str:
    """Rounded to two digits of `step`, or to one of its own where that would leave nothing.

    >>> _number(32.1234, 2.3), _number(1e9 + 0.256, 0.5), _number(4321.9, 700), _number(-0.0012, 1)
    ('32.1', '1000000000.26', '4320', '-0.001')
    """
    decimals = 1 - math.floor(math.log10(abs(step))) if step and math.isfinite(step) else 3
    return f"{(round(value, decimals) or float(f'{value:.1g}')) + 0.0:.15g}"
