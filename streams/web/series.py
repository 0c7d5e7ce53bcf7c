"""A stretch of one key's rows, in the form that the charts draw."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import msgspec
import numpy as np

from detectors.compiled import Floats, Ints
from streams.alarms.alarm import Alarm, column_name
from streams.alarms.excerpt import rounded
from streams.audio import COEFFICIENTS, band_edges, spectrum
from streams.config import Kind
from streams.records.record import Shape

Style = Literal["lines", "sound", "curves"]
Value = float | None
MOST_LINES = 8
# A heat map is about 200 pixels tall.
_MOST_BANDS = 48
_GAP_STEPS = 10


class Series(msgspec.Struct, omit_defaults=True):
    """Point i stands for the rows from `rows[i]` up to the next point's. `mean` has a list for each line or band.

    Lines have `names`, and `low` and `high` where a point stands for several rows. Bands have `places` on an `axis`.
    """

    style: Style
    width: int
    rows: list[int]
    last_row: int
    mean: list[list[Value]]
    times: list[float] | None = None
    is_elapsed: bool = False  # the times are seconds from a start, and no dates
    gaps: list[int] = []  # the points before which there was long no row
    names: list[str] | None = None
    low: list[list[Value]] | None = None
    high: list[list[Value]] | None = None
    places: list[float] | None = None
    axis: str | None = None
    hertz: list[int] | None = None
    from_mfcc: bool = False
    statistic: list[float] | None = None
    threshold: list[float] | None = None


def style_of(kind: Kind, detector: str) -> Style:
    return "curves" if detector == "functional-cusum" else "sound" if kind == "audio" else "lines"


def column_names(shape: Shape) -> list[str]:
    return [column_name(shape, column) for column in range(shape.width)]


def bucket_starts(rows: int, points: int) -> Ints:
    """Splits the rows into at most that many even stretches.

    >>> bucket_starts(10, 4).tolist(), bucket_starts(3, 4).tolist()
    ([0, 2, 5, 7], [0, 1, 2])
    """
    points = min(rows, points)
    return np.arange(points) * rows // points


def split_at_gaps(starts: Ints, stamps: Floats) -> Ints:
    """Adds points so that none spans a gap in time, and so that the row before each gap has one to itself."""
    after = _rows_after_gaps(stamps, len(starts))
    return np.union1d(starts, [after - 1, after])


def _rows_after_gaps(stamps: Floats, points: int) -> Ints:
    """A gap is far longer than the usual step between rows, and wide enough to be seen among so many points."""
    steps = np.diff(stamps)
    if not len(rises := steps[steps > 0]):
        return np.empty(0, np.int64)
    return np.flatnonzero(steps > max(_GAP_STEPS * np.median(rises), 2 * rises.sum() / points)) + 1


def make_series(
    style: Style,
    shape: Shape,
    values: Floats,
    stamps: Floats,
    first_row: int,
    starts: Ints,
    columns: Sequence[int] | None = None,
    sample_rate: int | None = None,
) -> Series:
    """`values` has at least one row, and `starts` the first row of each point.

    `columns` chooses the lines, and `sample_rate` puts a sound's bands in hertz.
    """
    series = Series(style, shape.width, (first_row + starts).tolist(), first_row + len(values) - 1, [])
    # The last row's time is one more, so that the axis reaches it.
    if _can_be_an_axis(times := stamps[np.append(starts, len(values) - 1)]):
        series.times, series.is_elapsed = times.round(6).tolist(), bool(sample_rate)
        after = _rows_after_gaps(stamps, len(starts))
        series.gaps = np.flatnonzero(np.isin(starts, after[np.isin(after - 1, starts)])).tolist()
    if style == "lines":
        columns = range(min(shape.width, MOST_LINES)) if columns is None else columns
        series.names, values = [column_name(shape, column) for column in columns], values[:, columns]
        series.mean = list(map(rounded, _means(values, starts).T))
        if len(starts) < len(values):
            series.low = list(map(rounded, np.fmin.reduceat(values, starts).T))
            series.high = list(map(rounded, np.fmax.reduceat(values, starts).T))
        return series
    means = _means(values, starts)
    if style == "sound" and shape.width == COEFFICIENTS:
        series.from_mfcc, means = True, spectrum(means)
    places = np.array(shape.grid or range(means.shape[1]), float)
    # Hourly readings folded into quarter hours leave most places empty, which would draw as stripes.
    if (used := ~np.isnan(means).all(0)).any():
        places, means = places[used], means[:, used]
    bands = bucket_starts(len(places), _MOST_BANDS)
    series.places, series.mean = _means(places, bands).tolist(), list(map(rounded, _means(means.T, bands)))
    series.axis = shape.axis
    if sample_rate:
        series.hertz = band_edges(sample_rate, len(bands))[1:-1].round().astype(int).tolist()
    return series


def excerpt_series(style: Style, alarm: Alarm) -> Series | None:
    if not (excerpt := alarm.excerpt):
        return None
    values = np.array(excerpt.values, float).T
    names = tuple(field.name for field in (alarm.fields or ())[: values.shape[1]]) if style == "lines" else None
    stamps = np.full(len(values), np.nan)
    if excerpt.seconds and alarm.detected.time:
        stamps = datetime.fromisoformat(alarm.detected.time).timestamp() + np.array(excerpt.seconds)
    first_row = alarm.detected.index + 1 - len(values)
    series = make_series(style, Shape(values.shape[1], names), values, stamps, first_row, np.arange(len(values)))
    if earlier := excerpt.earlier:
        means, stds = np.array(earlier.means, float), np.array(earlier.stds, float)
        series.rows = [alarm.detected.index - back for back in earlier.rows] + series.rows
        series.gaps = [len(earlier.rows) + point for point in series.gaps]
        series.low, series.mean, series.high = (
            list(map(rounded, np.hstack([means + side * stds, values.T]))) for side in (-1, 0, 1)
        )
        times = np.r_[stamps[-1] + np.array(earlier.seconds or [np.nan]), series.times or [np.nan]]
        series.times = times.round(6).tolist() if _can_be_an_axis(times) else None
    return series


def _can_be_an_axis(times: Floats) -> bool:
    """Times that are unknown, out of order or mostly equal would hide rows, so the axis then counts rows."""
    steps = np.diff(times)
    return bool((steps >= 0).all() and 2 * np.count_nonzero(steps) >= len(steps))


def _means(values: Floats, starts: Ints) -> Floats:
    present = ~np.isnan(values)
    with np.errstate(invalid="ignore", over="ignore"):
        means: Floats = np.add.reduceat(np.where(present, values, 0), starts) / np.add.reduceat(present, starts, 0, int)
    return means
