"""The signals that a field gives alone: its value, its step, its distance from a mode, and its waveform."""

import math

import numpy as np

from detectors.adaptive.features import LAGS, MODE, PROJECTED_VALUES, STEP, STRIDES, VALUE
from detectors.adaptive.state import LEAP_ROWS, MODES, Record
from detectors.compiled import Floats, Single, Singles, inline, kernel

# Squares of values stay finite in single precision below this many scales.
_FARTHEST = 1e15
# A step of this many times the usual size is a spike or a switch of mode, and is left out of regressions.
_ABRUPT = 6.0
_STEP_MEMORY = 64
# A value within this many deviations of a mode is in it.
_MODE_WIDTH = 4.0
# Rows outside every mode that make a new one: more than it takes to raise an alarm about them.
_NEW_MODE_ROWS = 32
# A normal law's standard deviation over its mean absolute deviation.
DEVIATIONS_PER_DISTANCE = 1.25
# Residuals are measured against at least this share of the field's scale.
FINEST = 0.01


@kernel
def _order_statistic(values: Floats, count: int, rank: int) -> float:
    """Sorts the first `count` values in place."""
    for at in range(1, count):
        value, place = values[at], at
        while place > 0 and values[place - 1] > value:
            values[place] = values[place - 1]
            place -= 1
        values[place] = value
    return float(values[rank])


@kernel
def _typical_size(sizes: Floats, count: int) -> float:
    """The size that two thirds lie within, which is a normal law's deviation; or else the least that is not 0."""
    _order_statistic(sizes, count, 0)
    for at in range(2 * count // 3, count):
        if sizes[at] > 0:
            return float(sizes[at])
    return 0.0


@kernel
def learn_scale(field: Record, values: Floats, scratch: Floats) -> None:
    count = len(values)
    for at in range(count):
        scratch[at] = values[at]
    field.centre = _order_statistic(scratch, count, count // 2)
    for at in range(count):
        scratch[at] = abs(values[at] - field.centre)
    field.scale = _typical_size(scratch, count)
    for at in range(count - 1):
        scratch[at] = abs(values[at + 1] - values[at])
    field.step_scale = min(_typical_size(scratch, count - 1) / field.scale, _FARTHEST) if field.scale else 1.0
    field.step_power = field.step_scale**2
    for at in range(2 * LEAP_ROWS):
        field.latest[at] = standardised(field, values[0])


@inline
def standardised(field: Record, value: float) -> float:
    """A field that has always been constant takes its scale from its first move."""
    if field.scale == 0:
        field.scale = abs(value - field.centre) / _MODE_WIDTH
    return float(min(max((value - field.centre) / field.scale, -_FARTHEST), _FARTHEST)) if field.scale else 0.0


@inline
def compressed(z: float) -> float:
    """u = 2 asinh(z / 2): z itself near the centre, and a logarithm far from it, where resolution becomes relative."""
    half = abs(z) / 2
    return math.copysign(2 * math.log(half + math.sqrt(half * half + 1)), z)


@inline
def follow_value(field: Record, value: float, signals: Singles) -> bool:
    """Sets the VALUE and STEP signals. Returns whether the step was abrupt."""
    z = standardised(field, value)
    for at in range(2 * LEAP_ROWS - 1, 0, -1):
        field.latest[at] = field.latest[at - 1]
    field.latest[0] = z
    step = field.latest[0] - field.latest[1]
    signals[VALUE], signals[STEP] = compressed(z), min(max(step / field.step_scale, -_FARTHEST), _FARTHEST)
    limit = _ABRUPT**2 * field.step_power + (FINEST * field.step_scale) ** 2
    field.step_power += (min(step * step, limit) - field.step_power) / _STEP_MEMORY
    return bool(step * step > limit)


@inline
def follow_modes(field: Record, frozen: bool, signals: Singles) -> bool:
    """Sets the MODE signal, the distance from the nearest mode in that mode's deviations. Returns if one is new."""
    z, nearest, rarest = field.latest[0], 0, 0
    for mode in range(1, MODES):
        if field.mode_count[mode] and abs(z - field.mode_centre[mode]) < abs(z - field.mode_centre[nearest]):
            nearest = mode
        if field.mode_count[mode] < field.mode_count[rarest]:
            rarest = mode
    residual = z - field.mode_centre[nearest]
    distance = residual / (DEVIATIONS_PER_DISTANCE * field.mode_scale[nearest] + FINEST)
    signals[MODE] = distance if field.mode_count[1] else np.nan
    if abs(distance) < _MODE_WIDTH and field.mode_count[0]:
        field.stray_rows = 0
        if not frozen:
            field.mode_count[nearest] += 1
            field.mode_centre[nearest] += residual / field.mode_count[nearest]
            field.mode_scale[nearest] += (abs(residual) - field.mode_scale[nearest]) / field.mode_count[nearest]
        return False
    field.stray_rows += 1
    memory = min(field.stray_rows, _NEW_MODE_ROWS // 2)
    noise = abs(z - field.latest[1]) / math.sqrt(2) if field.stray_rows > 1 else 0.0
    field.stray_centre += (z - field.stray_centre) * min(4 / memory, 1.0)
    field.stray_scale += (noise - field.stray_scale) / memory
    if field.stray_rows < _NEW_MODE_ROWS or frozen:
        return False
    field.mode_centre[rarest], field.mode_scale[rarest] = field.stray_centre, field.stray_scale
    field.mode_count[rarest], field.stray_rows = _NEW_MODE_ROWS // 4, 0
    return True


@inline
def project_lags(lags: Singles, values: int, projections: Singles, signals: Singles) -> None:
    """Each LAGS signal is Σ w_i z(t − i·stride), with strides of 1, 2, 4 and 8 in turn."""
    for at in range(len(projections)):
        stride, total = 1 << at % STRIDES, Single(0)
        for lag in range(PROJECTED_VALUES):
            total += projections[at, lag] * lags[(values - lag * stride) & (len(lags) - 1)]
        signals[LAGS + at] = total if values > PROJECTED_VALUES * stride else np.nan
