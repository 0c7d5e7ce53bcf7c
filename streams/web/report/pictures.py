"""One key's pictures: all of its rows, and a close-up of each alarm."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from detectors.compiled import Floats, Ints
from detectors.history import describe
from streams.alarms.alarm import Alarm, Curve
from streams.alarms.excerpt import MOST_FIELDS, curve_line
from streams.pipeline.lane import reshaped
from streams.records.record import Shape
from streams.web.report.backtest import KeyResult
from streams.web.report.trace import Tracer, closest
from streams.web.series import Series, bucket_starts, column_names, make_series, split_at_gaps, style_of

_CLOSE_UP_POINTS, _NEAR_ROWS, _FEWEST_NEAR_ROWS = 140, 40, 10
# A close-up shows three times the alarm's delay on either side, and at least this many rows.
_LEAST_MARGIN = 60
_LEAST_MARGIN_OF_CURVES = 20


class _View(NamedTuple):
    starts: Ints  # the first row of each point
    end: int
    columns: list[int]


def key_pictures(
    result: KeyResult, alarms: Sequence[Alarm], tracer: Tracer, points: int, lines: int, closeness: float
) -> Iterator[Series]:
    """The whole series in about that many points and lines, then a close-up for each of these alarms.

    `closeness` is the share of its usual detail that a close-up has room for.
    """
    source = result.source
    stretches = list(source.recording.stretches(result.key))
    shape, style = stretches[-1].shape, style_of(source.stream.row_kind, source.detector.name)
    values, stamps = np.full((result.rows, shape.width), np.nan), np.concatenate([one.stamps for one in stretches])
    firsts = np.cumsum([0, *(len(one.values) for one in stretches)])
    for first, one in zip(firsts, stretches, strict=False):
        if (kept := reshaped(one.values, one.shape, shape)) is not None:
            values[first : first + len(kept)] = kept

    column = {name: at for at, name in enumerate(column_names(shape))}
    whole = split_at_gaps(bucket_starts(result.rows, points), stamps)
    views = [_View(whole, result.rows, sorted(_by_interest(result.alarms, column, values)[:lines]))]
    onsets = sorted({0, *(alarm.onset.index for alarm in result.alarms)})
    for alarm in alarms:
        least = _LEAST_MARGIN_OF_CURVES if style == "curves" else _LEAST_MARGIN
        margin = max(least, 3 * (alarm.detected.index - alarm.onset.index))
        # What came before the last change is no part of this one's "before".
        begin = max(onsets[max(0, bisect_left(onsets, alarm.onset.index) - 1)], alarm.onset.index - margin)
        end = min(result.rows, alarm.detected.index + 1 + margin // 2)
        starts = begin + split_at_gaps(_close_up_starts(alarm, begin, end, closeness) - begin, stamps[begin:end])
        leading = [column[field.name] for field in (alarm.fields or ())[:MOST_FIELDS] if field.name in column]
        views.append(_View(starts, end, leading or views[0].columns[:MOST_FIELDS]))

    # In a detailed picture each point takes the closest of several readings, so that more near misses show.
    samples = bucket_starts(result.rows, points * (1 + points // 300))
    cuts = np.unique(np.concatenate([firsts, samples, *([*view.starts, view.end] for view in views)]))
    readings = tracer.trace(stretches, cuts[:-1])
    rate = source.sample_rates.get(result.key)
    for view, shown in zip(views, [None, *alarms], strict=True):
        rows = slice(first := int(view.starts[0]), view.end)
        drawn = shape, values[rows]
        if shown and shown.curve:
            drawn = Shape(1), _as_line(values[rows], shape, shown.curve, shown.onset.index - first)
        series = make_series(style, *drawn, stamps[rows], first, view.starts - first, view.columns, rate)
        series.is_elapsed |= source.is_elapsed
        begin, end = np.searchsorted(cuts, [first, view.end])
        nearest = closest(readings[begin:end], np.searchsorted(cuts, view.starts) - begin)
        series.statistic, series.threshold = ([float(f"{x:.3g}") for x in part] for part in nearest.T.tolist())
        yield series


def _close_up_starts(alarm: Alarm, begin: int, end: int, closeness: float) -> Ints:
    """Every row near the onset and the alarm is a point of its own, and rows further off may share one."""
    near, marks = max(_FEWEST_NEAR_ROWS, int(closeness * _NEAR_ROWS)), [alarm.onset.index, alarm.detected.index]
    rows = np.add.outer(marks, np.arange(-near, near + 2)).ravel()
    far = begin + bucket_starts(end - begin, max(_FEWEST_NEAR_ROWS, int(closeness * _CLOSE_UP_POINTS)))
    return np.union1d(far, rows[(rows >= begin) & (rows < end)])


def _as_line(curves: Floats, shape: Shape, shift: Curve, onset: int) -> Floats:
    grid, before = np.array(shape.grid or range(shape.width), float), describe(curves[:onset]).mean
    region = (shift.regions[0].start, shift.regions[0].end) if shift.regions else None
    return curve_line(curves, grid, before, region)[:, None]


def _by_interest(alarms: Sequence[Alarm], column: dict[str, int], values: Floats) -> list[int]:
    """First the fields with the largest part in these alarms, and then any that vary."""
    varies = (np.fmax.reduce(values) > np.fmin.reduce(values)).tolist()
    blame: dict[str, float] = defaultdict(float)
    for alarm in alarms:
        for field in alarm.fields or ():
            blame[field.name] += field.share
    ranked = sorted(column, key=lambda name: (-blame[name], not varies[column[name]]))
    return [column[name] for name in ranked]
