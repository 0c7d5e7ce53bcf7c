"""The last rows before an alarm. They go out with it, because the key's state soon moves past them."""

import math

import msgspec
import numpy as np

from detectors import Change
from detectors.compiled import Floats
from detectors.history import LEAST_KEPT
from streams.records.record import Shape

MOST_FIELDS = 3
# Wider audio frames are no spectrum that a person could read, and would swell the alarm.
_WIDEST_FRAME = 128


class Earlier(msgspec.Struct, omit_defaults=True):
    """Stretches of rows before those of `values`, oldest first. `rows` count back from the alarm to their starts."""

    rows: list[int]
    means: list[list[float | None]]
    stds: list[list[float | None]]
    seconds: list[float] | None = None


class Excerpt(msgspec.Struct, omit_defaults=True):
    """The last entry of each list is the row that raised the alarm, and `seconds` count from that row's time.

    `values` has a list for each of the alarm's first fields, or for each feature of an audio frame.
    For curves it has one list: each curve's mean within the alarm's first region, or if there is none, its
    root-mean-square distance from the earlier mean curve. `earlier` is for a change in fields that is too long
    for `values` to show.
    """

    values: list[list[float | None]]
    seconds: list[float] | None = None
    earlier: Earlier | None = None


def make_excerpt(change: Change, shape: Shape, is_sound: bool) -> Excerpt | None:
    if change.recent is None:
        return None
    rows, stamps = change.recent[-LEAST_KEPT:, :-1], change.recent[-LEAST_KEPT:, -1]
    if curve := change.curve:
        curves, region = rows[:, np.argsort(shape.grid)] if shape.grid else rows, next(iter(curve.regions), None)
        lines = [curve_line(curves, np.array(curve.grid), np.array(curve.before, float), region)]
    elif is_sound:
        lines = list(rows.T) if shape.width <= _WIDEST_FRAME else []
    else:
        lines = [rows[:, shift.column] for shift in change.fields[:MOST_FIELDS]]
    seconds = (stamps - stamps[-1]).round(6).tolist() if np.isfinite(stamps).all() else None
    earlier = None if is_sound or curve else _earlier(change, len(rows), stamps[-1])
    return Excerpt(list(map(rounded, lines)), seconds, earlier) if lines else None


def _earlier(change: Change, shown: int, stamp: float) -> Earlier | None:
    if change.earlier is None or not (older := change.index - change.earlier.start >= shown).any():
        return None
    columns, seconds = [shift.column for shift in change.fields[:MOST_FIELDS]], change.earlier.stamp[older] - stamp
    _, means, variances = (moment[older][:, columns].T for moment in change.earlier.moments)
    rows = (change.index - change.earlier.start[older]).tolist()
    known = seconds.round(6).tolist() if np.isfinite(seconds).all() else None
    return Earlier(rows, list(map(rounded, means)), list(map(rounded, np.sqrt(variances))), known)


def curve_line(curves: Floats, grid: Floats, before: Floats, region: tuple[float, ...] | None) -> Floats:
    """One number for each curve: its mean from the region's start to its end, or else its distance from `before`.

    The mean is measured from `before` too, so that a curve with points missing is not pulled up or down.

    >>> curves, grid = np.array([[1, 5, 7], [3, np.nan, 10]]), np.arange(3.0)
    >>> curve_line(curves, grid, curves[0], (1, 2)), curve_line(curves, grid, curves[0], None).round(2)
    (array([6., 9.]), array([0.  , 2.55]))
    """
    used = ~np.isnan(before) & ((grid >= region[0]) & (grid <= region[1]) if region else True)
    gaps = curves[:, used] - before[used]
    with np.errstate(invalid="ignore", over="ignore"):
        means: Floats = np.nansum(gaps if region else gaps**2, 1) / np.isfinite(gaps).sum(1)
        return means + before[used].sum() / used.sum() if region else np.sqrt(means)


def rounded(values: Floats) -> list[float | None]:
    """To a thousandth of their range or finer, which is more than a chart can show.

    >>> rounded(np.array([1e6 + 0.123456, 1e6 + 0.5, np.nan])), rounded(np.array([0.123456]))
    ([1000000.1235, 1000000.5, None], [0.123456])
    """
    span = float(np.fmax.reduce(values)) - float(np.fmin.reduce(values))
    short = values.round(3 - math.floor(math.log10(span))) if 1e-18 < span < 1e18 else values
    return [value if math.isfinite(value) else None for value in short.tolist()]
