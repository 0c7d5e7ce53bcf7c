"""Each field's linear regression on the others. Wide rows are cut into blocks, which keeps the cost linear."""

import math

import numpy as np

from detectors.adaptive.state import Record, Records
from detectors.compiled import Floats, Singles, inline

BLOCK = 64
FIRST_REFIT = 64
# A fit replaces the last one if it leaves no more than this share of its residual variance.
_BETTER = 0.7
# A fit that leaves less than this share of a field's variance is no accident.
_NO_CHANCE = 0.1
# Rows for each coefficient before the first fit.
_ROWS_PER_SLOPE = 3
_RIDGE = 0.01


@inline
def block_start(field: int, block: int, fields: int) -> int:
    """The last block overlaps the one before it, so that all have one size."""
    return min(field // block * block, fields - block)


@inline
def add_products(products: Floats, row: Singles) -> None:
    block = products.shape[1] - 1
    for field in range(len(row)):
        first, value, sums = block_start(field, block, len(row)), np.float64(row[field]), products[field]
        others = row[first : first + block]
        for other in range(block):
            sums[other] += value * others[other]
        sums[block] += value


@inline
def residual(field: Record, at: int, slopes: Singles, row: Singles) -> float:
    """In the residual's own deviations. A field's slope on itself is 1."""
    first, total = block_start(at, len(slopes), len(row)), -np.float64(field.intercept)
    others = row[first : first + len(slopes)]
    for other in range(len(slopes)):
        total += np.float64(slopes[other]) * others[other]
    return float(total / field.residual_scale)


def refit(fields: Records, products: Floats, slopes: Singles, rows: int) -> list[int]:
    """Fits every field by ridge regression, and returns those that took the new fit."""
    block, changed = slopes.shape[1], []
    if rows < _ROWS_PER_SLOPE * block:
        return []
    means = products[:, block] / rows
    for start in range(0, len(fields), block):
        first = min(start, len(fields) - block)
        part, own = slice(first, first + block), slice(start, start + block)
        covariance = np.zeros((block, block))
        covariance[start - first :] = products[own, :block] / rows - np.outer(means[own], means[part])
        if overlap := start - first:
            # These fields' products with one another are kept with the block before.
            earlier = slice(first, start)
            covariance[:overlap, overlap:] = covariance[overlap:, :overlap].T
            covariance[:overlap, :overlap] = products[earlier, block - overlap : block] / rows
            covariance[:overlap, :overlap] -= np.outer(means[earlier], means[earlier])
        std = np.sqrt(np.maximum(covariance.diagonal(), 0))
        varies = std > 1e-6 * np.maximum(np.abs(means[part]), 1e-6)
        unit = varies / np.where(varies, std, 1)
        correlation = covariance * np.outer(unit, unit)
        # Correlations that add up to so little cannot explain enough of any field.
        if ((correlation**2).sum(1) < 1 + (1 - _BETTER) / 2).all():
            continue
        ridge = np.where(varies, 1e-6 + _RIDGE * block / rows, 1)
        precision = np.linalg.inv(correlation + np.diag(ridge))
        fit = (precision / precision.diagonal()[:, None] * np.outer(std, unit))[overlap:]
        error = ((fit @ covariance) * fit).sum(1) * (rows + block) / (rows - block)
        old, bias = slopes[own], slopes[own] @ means[part] - fields["intercept"][own]
        old_error = np.where(
            fields["residual_scale"][own], ((old @ covariance) * old).sum(1) + bias**2, std[overlap:] ** 2
        )
        # Fields that move slowly explain one another by chance.
        rho = np.clip(1 - fields["step_power"][own] / (2 * std[overlap:] ** 2 + 1e-30), 0, 1 - 1e-9)
        by_chance = 2 * (block - 1) / rows * (1 + rho**2) / (1 - rho**2)
        enough = np.minimum(_BETTER * old_error, np.maximum(_BETTER - by_chance, _NO_CHANCE) * std[overlap:] ** 2)
        for at in np.flatnonzero(varies[overlap:] & (error < enough)).tolist():
            field, slopes[start + at] = fields[start + at], fit[at]
            field.intercept = slopes[start + at] @ means[part]
            field.residual_scale = max(math.sqrt(max(error[at], 0)), 1e-4 * std[overlap + at])
            changed.append(start + at)
    return changed
