"""What a tail's mean would do if nothing had changed: its variance, how well that is known, and its skew."""

import math
from typing import NamedTuple

from detectors.adaptive.features import (
    LAGS,
    LEVEL_FEATURE,
    MODE,
    RELATION,
    SCHEDULE,
    SPREAD_FEATURE,
    STEP,
    STEP_FEATURE,
    SWING,
    VALUE,
)
from detectors.adaptive.state import KEPT, Record
from detectors.adaptive.tails import Channel, Tail, step_size
from detectors.adaptive.variance import (
    autocorrelation,
    autoregressive_variance,
    correlation_margin,
    long_run_variance,
    variance_at,
    variance_curve,
    windows_learnt,
)
from detectors.compiled import Floats, kernel

# Slow noise that a model is too young to have seen, as a share of a row's variance, and the rows over which it fades.
_UNSEEN_SHARE, _UNSEEN_ROWS = 0.08, 250
# Up to this much lag-1 correlation may be slow noise under white, until a model has this many rows.
_HIDDEN_CORRELATION, _HIDDEN_ROWS = 0.1, 800
# A feature is given at least this share of the memory of its signal's plainest feature.
_SHARED_MEMORY = 0.7
# Independent rows that show how skewed a feature is.
_SKEW_KNOWN = 100


class Noise(NamedTuple):
    of_row: float  # a single row's variance
    variance: float  # of the tail's deviation, with every allowance
    dof: float
    jump: float  # of the Poisson law that bounds the tail's mean
    row_jump: float  # the same for one row, in its deviations
    independent: float  # rows in the tail
    independent_before: float
    is_known: bool  # whether the model has seen enough to know the feature's skew


@kernel
def _hidden_share(channel: Channel, group: int, j: int, variance: float) -> float:
    """A small lag-1 correlation may be a short memory, or slow noise under white. A young model cannot tell which."""
    age, rho = max(channel.moments[group].age[j], 1.0), autocorrelation(channel.moments[group], j, variance)
    share = min(max(rho - 1 / math.sqrt(age), 0.0) / 2, _HIDDEN_CORRELATION, (1 - rho) / 2)
    return float(share * min(_HIDDEN_ROWS / (age + channel.model.experience), 1.0) ** 2)


@kernel
def _shared_noise(channel: Channel, j: int, tail: Tail, curve: Floats) -> tuple[float, float, float]:
    """What the signal's plainest feature, `j` of the first group, says of the noise in all the others.

    Returns the slow share of a tail's variance that it has seen, the share that it may hide, and the factor by which
    bursts of noise widen a tail.
    """
    moments, spreads, is_level = channel.moments[0], channel.spreads[0], j == LEVEL_FEATURE
    step = step_size(channel, 0, j, tail)
    variance_curve(moments, spreads, j, step, tail.length, channel.model.correlation * is_level, curve)
    seen = _SHARED_MEMORY * max(variance_at(curve, tail.length) / curve[0] - 1 / tail.length, 0.0)
    hidden = _hidden_share(channel, 0, j, curve[0]) * is_level
    bursts, rows, sixteens = 1.0, spreads[0].variance, spreads[2].variance
    if spreads[2].windows >= 8:
        of_spread = (sixteens[SPREAD_FEATURE] + 1) / (rows[SPREAD_FEATURE] + 16)
        of_level = max((sixteens[LEVEL_FEATURE] + 1) / (rows[LEVEL_FEATURE] + 16), 1 / 16)
        bursts = min(max(0.75 * of_spread / of_level, 1.0), 2.0)
    return seen, hidden, bursts


@kernel
def _jump(channel: Channel, group: int, j: int, tail: Tail, step: float, curve: Floats) -> float:
    """How far the feature's law on the tail's side is from a normal one: a Poisson law's jump, over the variance.

    It is taken from the third moment and from each level's extremes, less a `step` in the tail.
    """
    moments, spreads, up = channel.moments[group], channel.spreads[group], int(tail.total > 0)
    age, variance = moments.age[j], curve[0] if step else max(spreads[0].variance[j], 1.0)
    cube = moments.cubes[up, j] - max(tail.length - KEPT, 0.0) / (age - KEPT) * step * (step**2 + 3 * curve[0])
    jump = max(1.5 * (cube / variance / curve[0] - math.sqrt(2 / math.pi / curve[0])), 0.0)
    for level in range(tail.level + 1):
        rows, reach = float(1 << 2 * level), (spreads[level].extremes[up, j] - moments.average[j]) * (2 * up - 1)
        count, is_own = windows_learnt(spreads[level], age, rows), tail.length > KEPT * rows and (level or step)
        if count >= 8 and reach > (step + 3 * math.sqrt(curve[level]) if is_own else 0.0):
            independent = min(count, curve[level] / variance_at(curve, age))
            jump = max(jump, reach / curve[level] - 2 * math.log(independent + 2) / reach)
    return float(jump)


@kernel
def noise_of(channel: Channel, design: Record, group: int, j: int, tail: Tail, curve: Floats) -> Noise:
    """Leaves the feature's variance-time curve in `curve`."""
    signal, is_cosine, model = design.signal[j], design.phase[j] > 0, channel.model
    age, length, before = tail.length + tail.before, tail.length, tail.before
    shared, hidden, bursts = 0.0, 0.0, 1.0
    if signal != MODE and signal != RELATION and not SCHEDULE <= signal <= SWING:
        plainest = STEP_FEATURE if signal == STEP or signal >= LAGS else LEVEL_FEATURE
        shared, hidden, bursts = _shared_noise(channel, plainest, tail, curve)
    known, step = model.correlation ** (1 + is_cosine) * (signal == VALUE), step_size(channel, group, j, tail)
    rho, dof = variance_curve(channel.moments[group], channel.spreads[group], j, step, length, known, curve)
    of_row, of_tail, of_before = curve[0], variance_at(curve, length), variance_at(curve, before)
    hidden = max(hidden, 2 * _hidden_share(channel, group, j, of_row) * is_cosine)

    # With few independent rows, a skewed feature shows its skew first in just such a tail.
    is_known = before * (1 - rho) / (1 + rho) > _SKEW_KNOWN
    jump = _jump(channel, group, j, tail, step * (is_known or (not is_cosine and (known > 0 or rho < 0.75))), curve)
    if SCHEDULE <= signal <= SWING and length >= channel.state.scheduled_rows:
        # Whole days are compared as equals, so that one holiday does not hide a fault of several.
        jump, dof = 0.0, min(dof or age, 2 * age / length)

    variance = of_tail + of_before
    if not (dof and 2 * length * of_tail < long_run_variance(curve, length)):
        unseen = _UNSEEN_SHARE * math.exp(-(before + model.experience) / _UNSEEN_ROWS) * min(of_row, before * of_before)
        variance = max(of_tail, shared * of_row + min(of_row / length, of_tail)) + unseen
        variance += (1 + age / (age + model.experience)) * of_before + hidden * of_row * (not known)
    # Rows that remember one another vary less about their own mean than about the true one.
    variance /= 1 - min(of_before / of_row, 0.5)
    if not dof:
        # Each part of the variance is known as well as the rows that are independent at its own time scale allow.
        explained = of_row * autoregressive_variance(rho, length)
        short = max(1 - of_row / length * (1 + 2 * correlation_margin(age)) / explained, 0.0)
        slow = max(1 - explained / of_tail, 0.0)
        short_dof, slow_dof = (1.0 if known else 0.5) * of_row / of_before, 0.5 * of_tail / of_before
        dof = 1 / (1 / before + short**2 / max(short_dof, 2.0) + slow**2 / max(slow_dof, 2.0))
    independent, earlier = of_row / max(of_tail, shared * of_row), min(of_row / of_before, before) + model.experience
    return Noise(
        of_row,
        variance * bursts,
        dof,
        jump * of_tail * bursts,
        jump * math.sqrt(of_row),
        independent,
        earlier,
        is_known,
    )
