"""Fits a curve to its key's grid, which grows when the curve has points that the grid cannot stand for."""

import math
from collections.abc import Sequence

import numpy as np

from detectors.compiled import Floats

# Where curves do not share points, the grid has no hole wider than this share of its span.
_WIDEST_HOLE = 1 / 64
# A grid that must reach further goes this share of its span beyond, so that it seldom has to again.
_MARGIN = 0.05


def fit(grid: Sequence[float], points: dict[float, float]) -> tuple[list[float], list[float]]:
    """Returns the points to add at the end of the grid, and the curve's values on the whole.

    >>> fit([1.0, 2.0, 4.0], {4.0: 40.0, 3.0: 30.0, 1.0: 10.0})
    ([3.0], [10.0, nan, 40.0, 30.0])
    """
    strangers = sorted(points.keys() - grid)
    shared = len(points) - len(strangers)
    if not strangers or (2 * shared >= min(len(points), len(grid)) and 2 * len(points) >= len(grid)):
        return strangers, [points.get(point, math.nan) for point in (*grid, *strangers)]
    places = np.array(sorted(place for place, value in points.items() if not math.isnan(value)))
    values = np.array([points[place] for place in places.tolist()])
    added = _filling(np.sort(grid), places)
    return added, _resampled(np.array([*grid, *added]), places, values)


def _filling(grid: Floats, places: Floats) -> list[float]:
    span = max(grid[-1], places[-1]) - min(grid[0], places[0])
    widest = _WIDEST_HOLE * span
    ends = [places[0] - _MARGIN * span] * bool(places[0] < grid[0] - widest)
    ends += [places[-1] + _MARGIN * span] * bool(places[-1] > grid[-1] + widest)
    edges = np.sort([*grid, *ends])
    steps = np.ceil(np.diff(edges) / widest - 1e-9).astype(int)
    inner = (np.linspace(edges[at], edges[at + 1], steps[at] + 1)[1:-1] for at in np.flatnonzero(steps > 1))
    return [float(point) for point in np.concatenate([ends, *inner])]


def _resampled(grid: Floats, places: Floats, values: Floats) -> list[float]:
    """Each value goes to its nearest point, moved along the curve's own slope. Other points stay missing."""
    order = np.argsort(grid)
    nearest = order[np.searchsorted(grid[order][1:] / 2 + grid[order][:-1] / 2, places)]
    row = dict(zip(nearest.tolist(), np.interp(grid[nearest], places, values).tolist(), strict=True))
    return [row.get(column, math.nan) for column in range(len(grid))]
