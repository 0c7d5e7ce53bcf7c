"""The merging windows, and what a model learns from each window as it leaves them."""

import numpy as np

from detectors.adaptive.state import GROUP, KEPT, MERGE, Record, Records
from detectors.compiled import Single, Singles, inline

# A model is a running mean of at most this many rows, so that it follows a device over months.
MEMORY = 2**22
# Each time that a model's age doubles, extremes lose this share of what lies beyond so many deviations.
_FADE, _USUAL_REACH = 0.25, 4.0


@inline
def _learn_row(moments: Record, windows: Record, clock: int) -> None:
    leaving, following = windows.means[(clock - 1) % KEPT], windows.means[clock % KEPT]
    for j in range(GROUP):
        weight = Single(1) / max(moments.age[j] - Single(KEPT), Single(1))
        moments.average[j] += (leaving[j] - moments.average[j]) * weight
        deviation, step = Single(leaving[j]) - Single(moments.average[j]), Single(following[j]) - Single(leaving[j])
        cube = deviation * deviation * deviation
        moments.cubes[0, j] += (max(-cube, Single(0)) - moments.cubes[0, j]) * weight
        moments.cubes[1, j] += (max(cube, Single(0)) - moments.cubes[1, j]) * weight
        moments.roughness[j] += (step * step - moments.roughness[j]) * weight


@inline
def _learn_window(spread: Record, moments: Record, window: Singles, rows: int) -> None:
    spread.windows += 1
    count, per_row = spread.windows, Single(1 / rows)
    for j in range(GROUP):
        own = min(Single(count), np.floor(moments.age[j] * per_row) - Single(KEPT))
        deviation = Single(window[j]) - Single(moments.average[j])
        spread.variance[j] += (deviation * deviation - spread.variance[j]) / max(own, Single(1))
        spread.extremes[0, j] = window[j] if own <= 1 else min(spread.extremes[0, j], window[j])
        spread.extremes[1, j] = window[j] if own <= 1 else max(spread.extremes[1, j], window[j])
    if count >= 64 and not (count & (count - 1) and count * rows % MEMORY):
        for side in range(2):
            for j in range(GROUP):
                reach = (spread.extremes[side, j] - moments.average[j]) * (2 * side - 1)
                unusual = max(reach - _USUAL_REACH * np.sqrt(spread.variance[j]), 0.0)
                spread.extremes[side, j] -= int(_FADE * unusual) * (2 * side - 1)


@inline
def push(moments: Record, spreads: Records, windows: Records, clock: int, features: Singles) -> int:
    """Adds row number `clock`, counting from 1, and returns how many levels it completes. Overwrites `features`.

    A feature that is NaN counts as its mean.
    """
    for j in range(GROUP):
        present = not np.isnan(features[j])
        moments.age[j] = min(moments.age[j] + Single(present | (moments.age[j] > 0)), Single(MEMORY))
        features[j] = features[j] if present else np.rint(Single(moments.average[j]))
    if clock > KEPT:
        _learn_row(moments, windows[0], clock)
    for level in range(len(spreads)):
        closed, means = clock >> 2 * level, windows[level].means
        newest = means[(closed - 1) % KEPT]
        if closed > KEPT:
            _learn_window(spreads[level], moments, newest, 1 << 2 * level)
        for j in range(GROUP):
            newest[j] = features[j]
        if closed % MERGE:
            return level + 1
        second, third, fourth = means[(closed - 2) % KEPT], means[(closed - 3) % KEPT], means[(closed - 4) % KEPT]
        for j in range(GROUP):
            features[j] = np.rint((features[j] + Single(second[j]) + Single(third[j]) + Single(fourth[j])) / MERGE)
    return len(spreads)
