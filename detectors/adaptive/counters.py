"""Running totals, which are watched by their rate, and clocks and sequence numbers, which are not watched."""

import numpy as np

from detectors.adaptive.state import IGNORED, PER_ROW, PER_SECOND, PLAIN, Record
from detectors.compiled import Floats, entry, inline

# A total has risen this often, and falls (restarts or wraps) at most once in this many rises.
_LEAST_RISES, _RISES_PER_FALL = 8, 16
# A clock counts seconds, or thousandths of them and so on, to within this share.
CLOCK_TOLERANCE = 0.02


@inline
def read(field: Record, value: float, time: float, rows: int) -> float:
    """The value itself or its rate; NaN where a total has fallen. `rows` have passed since its last."""
    step, elapsed = value - field.raw, time - field.raw_time
    if field.present > 1:
        field.rises += step > 0
        field.falls += step < 0
    if field.reading == PER_SECOND and not elapsed and step >= 0:
        return np.nan  # its rise counts towards the next reading that has a time of its own
    field.raw, field.raw_time = value, time
    if field.reading == PLAIN:
        return value
    rate = step / elapsed if field.reading == PER_SECOND else step / rows
    return float(rate) if 0 <= rate < np.inf and field.reading != IGNORED else np.nan


@entry
def is_misread(field: Record) -> bool:
    """Whether a plain field has turned out to be a total, or the other way round."""
    if field.reading == PLAIN:
        return bool(field.rises >= _LEAST_RISES and field.falls * _RISES_PER_FALL <= field.rises)
    return bool((field.falls - 2) * _RISES_PER_FALL > field.rises)


def choose_reading(values: Floats, times: Floats) -> int:
    """How to read a total, given its latest values. Times that only say when it arrived make the rate less steady."""
    present = ~np.isnan(values)
    steps, elapsed = np.diff(values[present]), np.diff(times[present])
    steps, elapsed = steps[steps >= 0], elapsed[steps >= 0]
    if not steps.any():
        return PER_ROW
    if np.mean(steps == 1) >= 0.9:
        return IGNORED
    if not (elapsed > 0).all():
        return PER_ROW
    if abs((np.log10(steps.sum() / elapsed.sum()) + 1.5) % 3 - 1.5) < CLOCK_TOLERANCE / np.log(10):
        ticks = steps / 1000 ** np.round(np.log10(steps.sum() / elapsed.sum()) / 3)
        if np.median(np.abs(ticks - elapsed)) <= max(CLOCK_TOLERANCE * np.median(elapsed), 0.5):
            return IGNORED
    rates = steps / elapsed
    return PER_ROW if rates.std() / rates.mean() > 1.5 * steps.std() / steps.mean() + 1e-6 else PER_SECOND
