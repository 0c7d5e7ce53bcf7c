"""Turns a curve into fields: its coefficients on cosines, and its averages over stretches of every length.

Cosines come close to the eigenfunctions of most smooth noise, so once each is standardised their joint view is a
whitened L² norm. The averages catch a change in one part of the curve.

A gap takes the residual nearest to it. That makes a field noisier or steadier than usual, by a factor that is known
for white noise. A noisier field is shrunk to make up for it, and a curve with unusual gaps says nothing of spreads.
"""

import math
from typing import NamedTuple

import numpy as np

from detectors.compiled import Floats, Ints, entry, kernel
from detectors.grid import quadrature

_BINS = 32
COSINES = _MOST_STRETCHES = 16
# Rows of `Projection.bins`: the mean residual, its weight, and its variance for white noise.
_RESIDUAL, _WEIGHT, _VARIANCE = range(3)
# Rows of `Projection.fields`: the field, its noise, weight gathered for one bin, and weight on bins with values.
VALUE, NOISE, _GATHERED, _COVERED = range(4)
# A curve is unusual when gaps change the variance of this share of its fields by more than this factor.
_MOST_ODD, _UNUSUAL = 0.2, 1.15
# A field that gaps make this many times noisier is missing.
_TOO_NOISY = 4.0


class Projection(NamedTuple):
    """How a curve becomes fields; all empty when rows are not curves."""

    bin_of: Ints  # [point]
    weights: Floats  # [point]
    basis: Floats  # [bin, field]
    bins: Floats  # working space: [row, bin]
    fields: Floats  # working space: [row, field]


def no_projection() -> Projection:
    return _with_space(np.zeros(0, np.int64), np.zeros(0), np.zeros((0, 0)))


def projection_for(grid: Floats) -> Projection:
    bins, weights = min(_BINS, len(grid)), quadrature(grid)
    bin_of = np.argsort(np.argsort(grid)) * bins // len(grid)
    widths = np.bincount(bin_of, weights)
    shapes = [np.cos(np.pi * j * (np.arange(bins) + 0.5) / bins) for j in range(min(COSINES, bins))]
    parts = min(bins, _MOST_STRETCHES)
    while parts > 1:
        shapes += [widths * (np.arange(bins) * parts // bins == part) for part in range(parts)]
        parts //= 2
    basis = np.ascontiguousarray(np.transpose(shapes))
    return _with_space(bin_of, weights, basis / np.abs(basis).sum(0))


def _with_space(bin_of: Ints, weights: Floats, basis: Floats) -> Projection:
    bins, fields = basis.shape
    return Projection(bin_of, weights, basis, np.zeros((3, bins)), np.zeros((4, fields)))


def emphasis(cosines: int, fields: int) -> Floats:
    """Each field's share of the false alarms, with a mean of 1. Broad changes are the usual ones, and get the most."""
    stretches = np.arange(fields - cosines, 0, -1) + 1
    shares = np.concatenate([1 / (1 + np.arange(cosines)) ** 2, 0.25 / stretches])
    return shares / float(shares.mean())


@kernel
def _bin_residuals(curve: Floats, mean: Floats, projection: Projection) -> None:
    residuals, weights, variances = projection.bins[_RESIDUAL], projection.bins[_WEIGHT], projection.bins[_VARIANCE]
    for b in range(len(residuals)):
        residuals[b] = weights[b] = variances[b] = 0
    for p in range(len(curve)):
        if not np.isnan(curve[p] - mean[p]):
            b, weight = projection.bin_of[p], projection.weights[p]
            residuals[b] += weight * (curve[p] - mean[p])
            weights[b] += weight
            variances[b] += weight * weight
    for b in range(len(residuals)):
        if weights[b]:
            residuals[b], variances[b] = residuals[b] / weights[b], variances[b] / weights[b] ** 2


@kernel
def _last_served(weights: Floats, b: int) -> int:
    """The last bin that is nearer to this one than to the next with values."""
    following = b + 1
    while following < len(weights) and not weights[following]:
        following += 1
    return (b + following) // 2 if following < len(weights) else following - 1


@kernel
def _gather(basis: Floats, first: int, last: int, total: Floats) -> Floats:
    for c in range(len(total)):
        total[c] = basis[first, c]
    for b in range(first + 1, last + 1):
        for c in range(len(total)):
            total[c] += basis[b, c]
    return total


@kernel
def project(curve: Floats, mean: Floats, usual: Floats, projection: Projection) -> None:
    """Fills in each field's VALUE, and its NOISE as a multiple of the usual. With no usual, it is left as it is."""
    _bin_residuals(curve, mean, projection)
    bins, fields, first = projection.bins, projection.fields, 0
    values, noises, gathered, covered = fields[VALUE], fields[NOISE], fields[_GATHERED], fields[_COVERED]
    for c in range(len(values)):
        values[c] = noises[c] = covered[c] = 0
    for b in range(bins.shape[1]):
        if bins[_WEIGHT, b]:
            last, residual, variance = _last_served(bins[_WEIGHT], b), bins[_RESIDUAL, b], bins[_VARIANCE, b]
            own = share = projection.basis[b]
            if first < last:
                share = _gather(projection.basis, first, last, gathered)
            for c in range(len(values)):
                values[c] += residual * share[c]
                noises[c] += variance * share[c] ** 2
                covered[c] += abs(own[c])
            first = last + 1
    for c in range(len(values)):
        if usual[c] > 0:
            noises[c] /= usual[c]
            values[c] = values[c] / math.sqrt(max(noises[c], 1.0)) if noises[c] < _TOO_NOISY else np.nan
        if not covered[c]:
            values[c] = noises[c] = np.nan


@kernel
def is_unusual(noises: Floats, usual: Floats) -> bool:
    """Whether the curve's gaps would move its spread."""
    odd, count = 0, 0
    for c in range(len(noises)):
        if usual[c] > 0:
            odd, count = odd + (not 1 / _UNUSUAL < noises[c] < _UNUSUAL), count + 1
    return odd > _MOST_ODD * count


@entry
def project_rows(curves: Floats, mean: Floats, usual: Floats, projection: Projection, out: Floats) -> int:
    """Fills `out`: [(VALUE, NOISE), curve, field]. Returns how many of the curves are unusual."""
    unusual = 0
    for at in range(len(curves)):
        project(curves[at], mean, usual, projection)
        for c in range(len(usual)):
            out[VALUE, at, c], out[NOISE, at, c] = projection.fields[VALUE, c], projection.fields[NOISE, c]
        unusual += is_unusual(projection.fields[NOISE], usual)
    return unusual
