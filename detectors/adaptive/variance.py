"""A feature's variance-time curve: V(k), the variance of its mean over k rows, at k = 1, 4, 16 and so on.

Long windows are few, so each level starts from what the shorter ones predict, and moves towards its own sample
variance as far as the difference is significant.
"""

import math

from detectors.adaptive.state import KEPT, MERGE, Record, Records
from detectors.compiled import Floats, inline, kernel

# Enough levels to pass any model's age.
CURVE_LEVELS = 13
# How many standard errors a sample variance must lie from the prediction before it is followed, up and down.
_GATE_UP, _GATE_DOWN = 1.5, 2.0
# The prediction counts as this many windows against a sample variance that is higher, but not significantly.
_PRIOR_WINDOWS = 100
_LEAST_WINDOWS = 5


@inline
def windows_learnt(spread: Record, age: float, rows: float) -> float:
    return float(min(spread.windows, age // rows - KEPT))


@inline
def _without_tail(variance: float, deviation: float, length: float, rows: float, age: float) -> float:
    """Short windows of the tail that is under test have already been learnt. This takes their shift out again."""
    share = max(length - KEPT * rows, 0.0) / (age - KEPT * rows)
    return max(variance - share * (1 - share) * deviation**2, variance / MERGE)


@inline
def autocorrelation(moments: Record, j: int, variance: float) -> float:
    return float(min(max(1 - moments.roughness[j] / (2 * variance), -0.3), 0.999999)) if variance > 1 else 0.0


@inline
def autoregressive_variance(rho: float, rows: float) -> float:
    """V(k) / V(1) for an AR(1) law."""
    return float(
        max(
            (
                (1 + rho) / (1 - rho)
                - 2 * rho * (1 - (rho**rows if rows * (1 - rho) < 20 else 0.0)) / (rows * (1 - rho) ** 2)
            )
            / rows,
            1e-12,
        )
    )


@inline
def correlation_margin(rows: float) -> float:
    """One standard error of a sample autocorrelation, and its bias."""
    return 1 / math.sqrt(rows) + 6 / rows


@kernel
def variance_curve(
    moments: Record, spreads: Records, j: int, deviation: float, length: float, known: float, curve: Floats
) -> tuple[float, float]:
    """Fills `curve` as it was before a tail of this length and deviation. `known` is its lag-1 correlation, or 0.

    Returns the lag-1 correlation that it assumed. And where the curve falls faster than white noise's, as a cycle's
    does, the number of windows that this rests on, or else 0.
    """
    age, variance = max(moments.age[j], KEPT + 1.0), max(spreads[0].variance[j], 1.0)
    if variance > 1 and length > KEPT:
        variance = max(_without_tail(variance, deviation, length, 1.0, age), moments.roughness[j] / 2, 1.0)
    own, margin = math.atanh(autocorrelation(moments, j, variance)), correlation_margin(age)
    rho = max(math.tanh(own - margin if known else own + margin), known)
    curve[0], rows, autoregressive, excess, cyclic_windows = variance, 1.0, 1.0, 0.0, 0.0
    for level in range(1, len(curve)):
        rows, shorter = rows * MERGE, autoregressive
        autoregressive = autoregressive_variance(rho, rows)
        decay = min(max(autoregressive / shorter, 1 / MERGE), 1.0)
        estimate = predicted = variance * min(decay + excess, 1.0)
        count = windows_learnt(spreads[level], age, rows) if level < len(spreads) else 0.0
        if count >= 1:
            sample = spreads[level].variance[j] / (1 - rows / age)
            ratio = max(_without_tail(sample, deviation, length, rows, age), min(sample, predicted), 1.0) / predicted
            z2 = count * (ratio - 1 - math.log(ratio)) + 1e-9
            if ratio > 1:
                estimate *= 1 + (ratio - 1) * max(count / (count + _PRIOR_WINDOWS), 1 - _GATE_UP**2 / z2)
            elif count >= _LEAST_WINDOWS and z2 > _GATE_DOWN**2:
                estimate *= max(ratio, 1 / MERGE**2) ** (1 - _GATE_DOWN**2 / z2)
                if estimate < variance / MERGE and rows > length:
                    estimate = variance / MERGE
                elif estimate < variance / MERGE:
                    cyclic_windows = count
        estimate = min(estimate, variance)
        # Whatever the AR(1) law does not explain is taken to be slow noise, which longer windows will not average out.
        excess = max(1 - decay * variance / estimate, 0.0)
        curve[level] = variance = estimate
    return rho, cyclic_windows


@kernel
def variance_at(curve: Floats, rows: float) -> float:
    """Between two levels, V is linear in 1 / k."""
    level, shorter = 0, 1.0
    while level < len(curve) - 2 and shorter * MERGE <= rows:
        level, shorter = level + 1, shorter * MERGE
    share = min((1 - shorter / rows) / (1 - 1 / MERGE), 1.0)
    return float(curve[level] + share * (curve[level + 1] - curve[level]))


@kernel
def long_run_variance(curve: Floats, longest: float) -> float:
    """The largest k·V(k), for k up to `longest`."""
    largest, rows, level = curve[0], float(MERGE), 1
    while rows <= longest and level < len(curve):
        largest, rows, level = max(largest, rows * curve[level]), rows * MERGE, level + 1
    return float(largest)
