"""One key's pictures: all of its rows, and a close-up of each alarm."""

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
from streams.web.series import Series, bucket_starts, column_names, make_series, style_of

_CLOSE_UP_POINTS = 240
# A close-up shows three times the alarm's delay on either side, and at least this many rows.
_LEAST_MARGIN = 60
_LEAST_MARGIN_OF_CURVES = 20


class _View(NamedTuple):
    begin: int
    end: int
    points: int
    columns: list[int]

    def starts(self) -> Ints:
        return self.begin + bucket_starts(self.end - self.begin, self.points)


def key_pictures(
    result: KeyResult, alarms: Sequence[Alarm], tracer: Tracer, points: int, lines: int
) -> Iterator[Series]:
    """The whole series in at most that many points and lines, then a close-up for each of these alarms."""
    source = result.source
    stretches = list(source.recording.stretches(result.key))
    shape, style = stretches[-1].shape, style_of(source.stream.row_kind, source.detector.name)
    values, stamps = np.full((result.rows, shape.width), np.nan), np.concatenate([one.stamps for one in stretches])
    firsts = np.cumsum([0, *(len(one.values) for one in stretches)])
    for first, one in zip(firsts, stretches, strict=False):
        if (kept := reshaped(one.values, one.shape, shape)) is not None:
            values[first : first + len(kept)] = kept

    column = {name: at for at, name in enumerate(column_names(shape))}
    views = [_View(0, result.rows, points, sorted(_by_interest(result.alarms, column, values)[:lines]))]
    for alarm in alarms:
        least = _LEAST_MARGIN_OF_CURVES if style == "curves" else _LEAST_MARGIN
        margin = max(least, 3 * (alarm.detected.index - alarm.onset.index))
        begin, end = max(0, alarm.onset.index - margin), min(result.rows, alarm.detected.index + 1 + margin // 2)
        leading = [column[field.name] for field in (alarm.fields or ())[:MOST_FIELDS] if field.name in column]
        views.append(_View(begin, end, min(points, _CLOSE_UP_POINTS), leading or views[0].columns[:MOST_FIELDS]))

    # In a detailed picture each point takes the closest of several readings, so that more near misses show.
    samples = bucket_starts(result.rows, points * (1 + points // 300))
    cuts = np.unique(np.concatenate([firsts, samples, *([*view.starts(), view.end] for view in views)]))
    readings = tracer.trace(stretches, cuts[:-1])
    rate = source.sample_rates.get(result.key)
    for view, shown in zip(views, [None, *alarms], strict=True):
        rows = slice(view.begin, view.end)
        drawn = shape, values[rows]
        if shown and shown.curve:
            drawn = Shape(1), _as_line(values[rows], shape, shown.curve, shown.onset.index - view.begin)
        series = make_series(style, *drawn, stamps[rows], view.begin, view.points, view.columns, rate)
        begin, end = np.searchsorted(cuts, [view.begin, view.end])
        nearest = closest(readings[begin:end], np.searchsorted(cuts, view.starts()) - begin)
        series.statistic, series.threshold = ([float(f"{x:.3g}") for x in part] for part in nearest.T.tolist())
        yield series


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
