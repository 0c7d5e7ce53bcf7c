"""Describes a change in the user's units: which fields moved, and how."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from detectors.change import Change, FieldShift, Moments
from detectors.compiled import Floats
from detectors.explain_curves import curve_shift
from detectors.history import History, Sample, before_onset, between, blocks, recent

# A wide row lists only the fields that matter most.
MOST_FIELDS = 16
# A step in standard deviations, and the Bhattacharyya distance of a doubled one.
_PLAIN_STEP, _PLAIN_SPREAD = 2.0, 0.11
_PLAIN_ERRORS = 5


def describe_change(
    change: Change,
    history: History,
    key: int,
    since: int,
    grid: Floats | None,
    weights: Floats | None = None,
    kinds: Sequence[str] | None = None,
    doubtful: int = 0,
) -> Change:
    """Compares the rows from the onset with those since `since`. `weights` and `kinds` are the method's own view.

    The first `doubtful` rows from the onset may not have changed, and are left out.
    """
    before, after = (
        before_onset(history, key, since, change.onset),
        between(history, key, change.onset + doubtful, change.index + 1),
    )
    latest, length = np.column_stack(recent(history, key)), change.index + 1 - change.onset
    fields = field_shifts(before, after, weights, kinds) if grid is None else ()
    columns = [shift.column for shift in fields] or slice(None)
    # A chart needs some of what came before the onset.
    earlier = blocks(history, key, change.onset - 4 * length, change.index + 1, longest_first=False)
    return replace(
        change,
        fields=fields,
        curve=None if grid is None else curve_shift(grid, before, after, weights, kinds),
        magnitude=magnitude(*(Sample(*(moment[columns] for moment in side)) for side in (before, after))),
        recent=latest,
        earlier=earlier if 2 * length > len(latest) else None,
    )


def magnitude(before: Sample, after: Sample) -> float:
    """The largest distance between a column's two normal laws (Wasserstein), in the earlier one's deviations.

    A column that was constant is taken to have had a deviation of a thousandth of its level, or of its move.
    """
    std = np.sqrt(before.variance)
    distance = np.nan_to_num(np.hypot(after.mean - before.mean, np.sqrt(after.variance) - std))
    noise = np.where(std > 0, std, np.fmax(np.abs(before.mean), distance) / 1000)
    return float((distance / np.maximum(np.nan_to_num(noise), np.maximum(distance * 1e-15, 1e-300))).max(initial=0))


def field_shifts(
    before: Sample, after: Sample, weights: Floats | None = None, kinds: Sequence[str] | None = None
) -> tuple[FieldShift, ...]:
    """Ranks fields by `weights`, or by how far apart normal laws with these moments lie (Bhattacharyya)."""
    both = np.maximum(before.variance + after.variance, np.finfo(float).tiny)
    with np.errstate(over="ignore"):
        level = np.minimum(np.nan_to_num((after.mean - before.mean) ** 2 / (4 * both)), 1e6)
    balance = 2 * np.sqrt(before.variance / both * (after.variance / both))
    spread = np.where(before.variance == after.variance, 0, -0.5 * np.log(np.maximum(balance, 1e-3)))
    # A change seen only in features of all the fields together blames none of them.
    if weights is None or not weights.any():
        weights, kinds = level + spread, None
    weights = np.where((before.size > 0) & (after.size > 0) | (kinds is not None), weights, 0)
    shares = weights / max(weights.sum(), np.finfo(float).tiny)

    def kind(column: int) -> str:
        found = kinds[column] if kinds else "level" if level[column] >= spread[column] else "spread"
        if not after.size[column]:
            return found
        if after.variance[column] == 0 < before.variance[column] and found != "level":
            return "stuck"
        # A plain step or a plain change of spread disturbs the other measures too, and is the more useful thing to say.
        larger = max(before.variance[column], after.variance[column])
        if abs(after.mean[column] - before.mean[column]) > _PLAIN_STEP * larger**0.5:
            return "level"
        if abs(after.mean[column] - before.mean[column]) ** 2 > before.variance[column] > after.variance[column]:
            return "level"
        # A step's own mean is many standard errors from the old one. That of a few noisy rows need not be.
        is_step = (
            found == "level"
            and level[column] > spread[column]
            and level[column] * after.size[column] > _PLAIN_ERRORS**2 / 4
        )
        return "spread" if spread[column] > _PLAIN_SPREAD / (3 if found == "shape" else 1) and not is_step else found

    return tuple(
        FieldShift(column, float(shares[column]), kind(column), _moments(before, column), _moments(after, column))
        for column in np.argsort(-shares, kind="stable")[:MOST_FIELDS].tolist()
        if shares[column] > 0
    )


def _moments(sample: Sample, column: int) -> Moments:
    return Moments(float(sample.mean[column]), float(np.sqrt(sample.variance[column])))
