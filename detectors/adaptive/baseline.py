"""What a key's training curves say about its later ones: their mean, and their usual gaps."""

from typing import NamedTuple

import numpy as np

from detectors.adaptive.curves import NOISE, VALUE, Projection, project_rows
from detectors.compiled import Floats
from detectors.history import describe

# A point has a mean of its own once it has this many values.
_LEAST_VALUES = 3
# Curves are ragged when more than this share of them are unusual.
_MOST_UNUSUAL = 0.35


class Baseline(NamedTuple):
    mean: Floats  # [point]
    usual: Floats  # [field]
    ragged: bool


def learn_baseline(curves: Floats, grid: Floats, projection: Projection) -> Baseline:
    mean, out = _mean_curve(curves, grid, projection), np.empty((2, len(curves), projection.basis.shape[1]))
    project_rows(curves, mean, np.zeros(out.shape[2]), projection, out)
    usual = np.nanmedian(np.where(np.isnan(out[NOISE]).all(0), 0, out[NOISE]), axis=0)
    unusual = project_rows(curves, mean, usual, projection, out)
    return Baseline(mean, usual, unusual > _MOST_UNUSUAL * len(curves))


def as_fields(curves: Floats, mean: Floats, usual: Floats, projection: Projection) -> Floats:
    out = np.empty((2, len(curves), len(usual)))
    project_rows(curves, mean, usual, projection, out)
    fields: Floats = out[VALUE]
    return fields


def _mean_curve(curves: Floats, grid: Floats, projection: Projection) -> Floats:
    """By point where the curves share points. Sparse curves are pooled by bin, and the bins joined by lines."""
    sample = describe(curves)
    seen = sample.size > 0
    if not seen.any() or np.median(sample.size[seen]) >= max(_LEAST_VALUES, len(curves) / 4):
        return np.where(sample.size >= _LEAST_VALUES, sample.mean, np.nan)
    bins, counts = projection.bin_of[seen], sample.size[seen]
    totals = np.bincount(bins, counts)
    places, means = (np.bincount(bins, counts * a[seen])[totals > 0] / totals[totals > 0] for a in (grid, sample.mean))
    return np.interp(grid, places, means)
