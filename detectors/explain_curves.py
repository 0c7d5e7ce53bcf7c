"""Describes a change of curves in the user's units: whether it is in the mean, and where."""

from collections.abc import Sequence

import numpy as np

from detectors.change import CurveShift
from detectors.compiled import Floats
from detectors.history import Sample

# Curves are compared after averaging over this share of their points.
_SMOOTHING = 1 / 12
# A region is where the difference is at least this share of its peak.
_REGION_LEVEL = 0.5
# Further regions are listed if they stand out this much, compared with the first.
_MOST_REGIONS, _LEAST_REGION = 3, 0.25
# Mean curves are drawn across gaps of up to this share of the grid.
_WIDEST_BRIDGE = 0.25
# A smoothed difference this many standard errors from 0, by the new curves' own scatter, is one of the mean.
_PLAIN_SHIFT = 6.0
# A variance that has grown by this factor explains a smaller difference of means.
_PLAIN_GROWTH = 2.5
# A few sparse curves give fewer degrees of freedom than this, which say nothing of their variance.
_LEAST_FREEDOM = 20


def curve_shift(
    grid: Floats, before: Sample, after: Sample, weights: Floats | None, kinds: Sequence[str] | None
) -> CurveShift:
    """`kinds` says what each of the method's own fields saw, and `weights` how clearly."""
    order = np.argsort(grid)
    grid, before, after = grid[order], *(Sample(*(moment[order] for moment in side)) for side in (before, after))
    old = _bridged(grid, before.mean)
    difference = after.mean - old
    known, variances = ~np.isnan(difference), (_typical_variance(before), _typical_variance(after))
    seen = "level" if weights is None or kinds is None else kinds[int(weights.argmax())]
    errors = _standard_errors(difference[known], after.size[known], max(variances))
    grown = variances[1] > _PLAIN_GROWTH * variances[0] and np.maximum(after.size - 1, 0).sum() >= _LEAST_FREEDOM
    in_mean = kinds is None or errors > _PLAIN_SHIFT or (seen == "level" and not grown)
    return CurveShift(
        grid=tuple(grid.tolist()),
        before=_listed(old),
        after=_listed(old + _bridged(grid, difference)),
        regions=_regions(grid[known], difference[known]) if in_mean else (),
        kind="mean" if in_mean else "covariance",
        std=(variances[0] ** 0.5, variances[1] ** 0.5),
    )


def _typical_variance(sample: Sample) -> float:
    return float(sample.variance @ sample.size / max(np.maximum(sample.size - 1, 0).sum(), 1))


def _standard_errors(difference: Floats, counts: Floats, variance: float) -> float:
    """Of the largest smoothed difference, supposing that neighbouring points move together."""
    peak = np.abs(_smoothed(difference * np.sqrt(counts))).max() if len(difference) else 0.0
    return float(peak / max(variance**0.5, 1e-150))


def _bridged(grid: Floats, curve: Floats) -> Floats:
    known = grid[~np.isnan(curve)]
    if not len(known):
        return curve
    edges = np.r_[-np.inf, known, np.inf]
    gaps = np.diff(edges)[np.searchsorted(known, grid)]
    return np.where(gaps <= _WIDEST_BRIDGE * np.ptp(grid), np.interp(grid, known, curve[~np.isnan(curve)]), curve)


def _smoothed(curve: Floats) -> Floats:
    reach = int(len(curve) * _SMOOTHING)
    taper = np.bartlett(2 * reach + 3)[1:-1]
    return np.convolve(np.pad(curve, reach, "symmetric"), taper / taper.sum(), "valid")


def _listed(curve: Floats) -> tuple[float | None, ...]:
    return tuple(None if np.isnan(value) else value for value in curve.tolist())


def _regions(grid: Floats, difference: Floats) -> tuple[tuple[float, float, float], ...]:
    """Stretches where the difference keeps its sign and is large on the whole, the weightiest first."""
    if not difference.any():
        return ()
    excess = np.stack([difference, -difference]) - _REGION_LEVEL * np.abs(_smoothed(difference)).max()
    regions, least = [], 0.0
    for _ in range(_MOST_REGIONS):
        sums = np.pad(excess.cumsum(1), ((0, 0), (1, 0)))
        gains = sums - np.minimum.accumulate(sums, axis=1)
        side, stop = np.unravel_index(gains.argmax(), gains.shape)
        if gains[side, stop] <= least:
            break
        start = sums[side, :stop].argmin()
        regions.append((float(grid[start]), float(grid[stop - 1]), float(difference[start:stop].mean())))
        least = max(least, _LEAST_REGION * gains[side, stop])
        excess[:, start:stop] = -gains[side, stop]
    return tuple(regions)
