"""The two tests of a feature's latest windows: has its mean shifted, and has it ever been there?

Evidence is −log of a p-value. docs/rff-mmd.md has the formulas.
"""

import math
from typing import NamedTuple

import numpy as np

from detectors.adaptive.features import (
    COUPLING,
    LAGS,
    LEVEL_FEATURE,
    PAIR,
    SCHEDULE,
    SPREAD_FEATURE,
    STEP,
    STEP_FEATURE,
    SWING,
    VALUE,
)
from detectors.adaptive.runs import HEAVIEST_TAIL, cycle_rows, note, record_evidence
from detectors.adaptive.state import GROUP, KEPT, MERGE, NOVELTY, SHIFT, Record, Records
from detectors.adaptive.variance import (
    autocorrelation,
    autoregressive_variance,
    correlation_margin,
    long_run_variance,
    variance_at,
    variance_curve,
    windows_learnt,
)
from detectors.compiled import Floats, Single, inline, kernel

_LEAST_ROWS_BEFORE = 20
# Slow noise can look white for a while. Each row that does is this much evidence that it is, on top of so much.
_WHITE_ROW, _WHITE_AT_FIRST = 0.15, 6.0
# Independent rows that show how skewed a feature is.
_SKEW_KNOWN = 100
# Slow noise that a model is too young to have seen, as a share of a row's variance, and the rows over which it fades.
_UNSEEN_SHARE, _UNSEEN_ROWS = 0.08, 250
# Up to this much lag-1 correlation may be slow noise under white, until a model has this many rows.
_HIDDEN_CORRELATION, _HIDDEN_ROWS = 0.1, 800
# A feature is given at least this share of the memory of its signal's plainest feature.
_SHARED_MEMORY = 0.7
# Evidence that each further independent row can add. One that is rarely off its usual value may stay off for long.
_PER_ROW, _PER_RARE_ROW = 4.0, 1.2
# A feature is rare when it moves in jumps of more than this many deviations.
_RARE_JUMP = 2.0
# So is every feature of a field that has held one value for this many rows.
STICKY_REPEATS = 8
# A late signal, such as a regression's residual, is tested once it has been through this many of the field's cycles.
_LEAST_CYCLES = 3
# Going further than this many times the known range adds no evidence.
_FARTHEST_RATIO = 4.0


class Channel(NamedTuple):
    """One channel of one key, with one of its two models."""

    state: Record
    model: Record
    moments: Records  # [group]
    spreads: Records  # [group, level]
    windows: Records  # [group, level]


@inline
def open_windows(clock: int, level: int) -> int:
    """Windows of the level below that are yet to merge. Long tails include them, so that they need not wait."""
    return (clock >> 2 * (level - 1)) % MERGE if level >= 2 else 0


@inline
def _gaussian_evidence(z2: float) -> float:
    """−log Φ(−z), to within 0.06."""
    return z2 / 2 + math.log(math.sqrt(math.pi / 2) * (math.sqrt(z2) + math.sqrt(z2 + 8 / math.pi)))


@kernel
def _strongest_tail(
    windows: Records, j: int, mean: float, age: float, clock: int, level: int, most: int
) -> tuple[float, int]:
    """The summed deviation of the tail with the largest sum² / length, and its number of whole windows."""
    closed, opened, rows = clock >> 2 * level, open_windows(clock, level), 1 << 2 * level
    total, best, best_total, best_count = 0.0, 0.0, 0.0, 0
    for at in range(opened):
        total += (windows[level - 1].means[(closed * MERGE + at) % KEPT, j] - mean) / MERGE
    for count in range(1, most + 1):
        total += windows[level].means[(closed - count) % KEPT, j] - mean
        length = (count + opened / MERGE) * rows
        if (
            length > 1.5 * rows
            and age - length >= max(_LEAST_ROWS_BEFORE, min(length, 64), length / 2)
            and total**2 / length > best
        ):
            best, best_total, best_count = total**2 / length, total * rows, count
    return best_total, best_count


@kernel
def _step_size(channel: Channel, group: int, j: int, level: int, count: int, length: float) -> float:
    """The part of a tail's deviation that all its windows share, as those of a step do and those of a swell do not."""
    moments, closed, total = channel.moments[group], channel.state.clock >> 2 * level, 0.0
    means, age, lowest, highest = channel.windows[group, level].means, moments.age[j], np.inf, -np.inf
    for back in range(1, count + 1):
        deviation = means[(closed - back) % KEPT, j] - moments.average[j]
        total += deviation
        # The oldest window may have begun before the step.
        deviation *= 1.5 if back == count else 1.0
        lowest, highest = min(lowest, deviation), max(highest, deviation)
    noise = 2 * math.sqrt(moments.roughness[j] / 2 / (1 << 2 * level))
    shared = min(abs(total) / count, max((lowest if total > 0 else -highest) + noise, 0.0))
    return float(shared * max((age - KEPT) / (age - length), 1.0))


@kernel
def _jump(
    moments: Record, spreads: Records, j: int, up: int, size: float, level: int, length: float, curve: Floats
) -> float:
    """How far the feature's law on this side is from a normal one, as the jump of a Poisson law over its variance.

    It is taken from the third moment and from each level's extremes, less a step of this `size` in the tail.
    """
    age, mean = moments.age[j], moments.average[j]
    of_tail = max(length - KEPT, 0.0) / (age - KEPT) * size * (size**2 + 3 * curve[0])
    variance = curve[0] if size else max(spreads[0].variance[j], 1.0)
    jump = max(1.5 * ((moments.cubes[up, j] - of_tail) / variance / curve[0] - math.sqrt(2 / math.pi / curve[0])), 0.0)
    for shorter in range(level + 1):
        rows = float(1 << 2 * shorter)
        count, reach = (
            windows_learnt(spreads[shorter], age, rows),
            (spreads[shorter].extremes[up, j] - mean) * (2 * up - 1),
        )
        if count >= 8 and reach > (
            0.0 if length <= KEPT * rows or not (shorter or size) else size + 3 * math.sqrt(curve[shorter])
        ):
            independent = min(count, curve[shorter] / variance_at(curve, age))
            jump = max(jump, reach / curve[shorter] - 2 * math.log(independent + 2) / reach)
    return float(jump)


@kernel
def _shared_noise(
    channel: Channel, j: int, level: int, count: int, length: float, curve: Floats
) -> tuple[float, float, float]:
    """What the signal's plainest feature, `j` of the first group, says of the noise in all the others.

    Returns the slow share of a tail's variance that it has seen, the share that it may hide, and the factor by which
    bursts of noise widen a tail.
    """
    moments, spreads, experience = channel.moments[0], channel.spreads[0], channel.model.experience
    age, known = moments.age[j], channel.model.correlation * (j == LEVEL_FEATURE)
    variance_curve(moments, spreads, j, _step_size(channel, 0, j, level, count, length), length, known, curve)
    seen = _SHARED_MEMORY * max(variance_at(curve, length) / curve[0] - 1 / length, 0.0)
    rho = autocorrelation(moments, j, curve[0]) if j == LEVEL_FEATURE else 0.0
    hidden = min(max(rho - 1 / math.sqrt(age), 0.0) / 2, _HIDDEN_CORRELATION, (1 - rho) / 2)
    bursts, rows, sixteens = 1.0, spreads[0].variance, spreads[2].variance
    if spreads[2].windows >= 8:
        of_spread = (sixteens[SPREAD_FEATURE] + 1) / (rows[SPREAD_FEATURE] + 16)
        of_level = max((sixteens[LEVEL_FEATURE] + 1) / (rows[LEVEL_FEATURE] + 16), 1 / 16)
        bursts = min(max(0.75 * of_spread / of_level, 1.0), 2.0)
    return seen, hidden * min(_HIDDEN_ROWS / (age + experience), 1.0) ** 2, bursts


@kernel
def _support(spread: Record, windows: Record, j: int, mean: float, total: float, clock: int, length: float) -> float:
    """The fewest rows that could make up this summed deviation, so that one burst cannot pass for a long shift."""
    sign = math.copysign(1.0, total)
    peak = sign * (spread.extremes[int(total > 0), j] - mean) if length > KEPT else 1.0
    for back in range(1, int(min(length, KEPT)) + 1):
        peak = max(peak, sign * (windows.means[(clock - back) % KEPT, j] - mean))
    return float(min(abs(total) / max(peak, 1.0), length))


@kernel
def _novelty(
    spread: Record,
    windows: Record,
    j: int,
    mean: float,
    up: int,
    closed: int,
    count: int,
    rows: float,
    age: float,
    farthest: float,
    curve: Floats,
) -> tuple[float, float]:
    """The evidence that the last windows lie beyond all earlier ones of their length, and the rows that do."""
    sign, learnt = 2 * up - 1, windows_learnt(spread, age, rows)
    edge, run, nearest = max(sign * (spread.extremes[up, j] - mean), 2.0), 0, np.inf
    for back in range(1, count + 1):
        beyond = sign * (windows.means[(closed - back) % KEPT, j] - mean)
        if beyond <= edge:
            break
        run, nearest = back, min(nearest, beyond)
    if run < 2 or learnt < 4 or age < 3 * _LEAST_ROWS_BEFORE:
        return 0.0, 0.0
    variance = variance_at(curve, rows)
    recent = min(run, variance / variance_at(curve, run * rows))
    earlier = min(learnt, variance / variance_at(curve, learnt * rows))
    ratio = min(nearest / edge, farthest, 1 + earlier / 16)
    return record_evidence((1 + recent) / 2 * ratio, earlier), run * rows


@kernel
def test_feature(
    channel: Channel,
    design: Record,
    group: int,
    j: int,
    level: int,
    most: int,
    threshold: float,
    penalty: float,
    rule: Record,
    curve: Floats,
    finding: Record,
) -> None:
    """Tests tails of up to `most` windows of this level. `threshold` is for a feature with all of a field's share."""
    moments, spreads, windows = channel.moments[group], channel.spreads[group], channel.windows[group]
    signal, age, mean, clock = design.signal[j], moments.age[j], moments.average[j], channel.state.clock
    scheduled = SCHEDULE <= signal <= SWING
    late = age < min(channel.moments[0].age[LEVEL_FEATURE], _LEAST_CYCLES * cycle_rows(channel.model))
    if late or (scheduled and not channel.state.scheduled_rows):
        return
    total, count = _strongest_tail(windows, j, mean, age, clock, level, most)
    if not count:
        return
    rows, opened, experience = float(1 << 2 * level), open_windows(clock, level), channel.model.experience
    length = (count + opened / MERGE) * rows
    before, up = age - length, int(total > 0)
    # The mean has learnt all of the tail but its last rows.
    deviation = total / length * max((age - KEPT) / before, 1.0)

    shared, hidden, bursts = 0.0, 0.0, 1.0
    if signal in (VALUE, COUPLING, PAIR, STEP) or signal >= LAGS:
        plainest = STEP_FEATURE if signal == STEP or signal >= LAGS else LEVEL_FEATURE
        shared, hidden, bursts = _shared_noise(channel, plainest, level, count, length, curve)
    known = channel.model.correlation ** (1 + (design.phase[j] > 0)) * (signal == VALUE)
    step = _step_size(channel, group, j, level, count, length)
    rho, cyclic_windows = variance_curve(moments, spreads, j, step, length, known, curve)
    if abs(deviation) <= max(rule.min_change * math.sqrt(curve[0]), 2.0):
        return
    of_row, of_tail, of_before = curve[0], variance_at(curve, length), variance_at(curve, before)
    # Whole days are compared as equals, so that one holiday does not hide a fault of several.
    scheduled = scheduled and length >= channel.state.scheduled_rows
    # With few independent rows, a skewed feature shows its skew first in just such a tail.
    independent_before = of_row / of_before
    step *= independent_before > _SKEW_KNOWN or (not design.phase[j] and (known > 0 or rho < 0.45))
    jump = 0.0 if scheduled else _jump(moments, spreads, j, up, step, level, length, curve)
    dof = cyclic_windows
    if scheduled:
        dof = min(dof or age, 2 * age / length)
    variance = of_tail + of_before
    if not (dof and 2 * length * of_tail < long_run_variance(curve, length)):
        unseen = _UNSEEN_SHARE * math.exp(-(before + experience) / _UNSEEN_ROWS) * min(of_row, before * of_before)
        variance = (
            max(of_tail, shared * of_row + min(of_row / length, of_tail))
            + (1 + age / (age + experience)) * of_before
            + hidden * of_row * (not known)
            + unseen
        )
    if not dof:
        # Each part of the variance is known as well as the rows that are independent at its own time scale allow.
        white, explained = (
            of_row / length * (1 + 2 * correlation_margin(age)),
            of_row * autoregressive_variance(rho, length),
        )
        short, slow = max(1 - white / explained, 0.0), max(1 - explained / of_tail, 0.0)
        dof = 1 / (
            1 / before
            + short**2 / max((1.0 if known else 0.5) * of_row / of_before, 2.0)
            + slow**2 / max(0.5 * of_tail / of_before, 2.0)
        )

    z2, skew = deviation**2 / bursts / variance, jump * of_tail * abs(deviation) / variance
    if skew > 1e-3:
        z2 *= 2 * ((1 + skew) * math.log1p(skew) - skew) / skew**2  # Bennett's bound
    z2 = (dof - 0.5) * math.log1p(z2 / dof)  # Student's law, as a normal one
    support = _support(spreads[0], windows[0], j, mean, total, clock, length) / design.span[j]
    rare = of_row <= 1 or channel.model.most_repeats >= STICKY_REPEATS or jump * math.sqrt(of_row) > _RARE_JUMP
    first_row = math.log(min(of_row / of_before, before) + experience)
    independent = of_row / max(of_tail, shared * of_row)
    if channel.model.most_repeats <= 2 and independent_before > _SKEW_KNOWN:
        independent = 2 * independent - 1  # one shock dies away in half the time that the noise takes to forget
    cap = first_row + (_PER_RARE_ROW if rare else (_PER_ROW - (design.phase[j] > 0)) * (1 + rule.curves / 2)) * (
        min(independent, support) - 1
    )
    abruptness = math.log(max(channel.model.largest_leap / (3 * channel.model.mean_step + 1e-30), 1.0))
    cap = min(cap, _WHITE_AT_FIRST + _WHITE_ROW * (before + experience) + HEAVIEST_TAIL * abruptness)
    feature = group * GROUP + j
    note(finding, min(_gaussian_evidence(z2), cap), threshold + penalty, SHIFT, feature, length, deviation)

    if of_row > 1 and not opened:
        farthest = 1.0 if jump * math.sqrt(of_row) > 2 * _RARE_JUMP else _FARTHEST_RATIO
        evidence, length = _novelty(
            spreads[level], windows[level], j, mean, up, clock >> 2 * level, count, rows, age, farthest, curve
        )
        if length:
            evidence = min(evidence, first_row + (_PER_ROW - 1) * (support - 1))
            note(
                finding,
                evidence,
                threshold + math.log(GROUP * len(channel.moments)),
                NOVELTY,
                feature,
                length,
                deviation,
            )


@inline
def screen(
    moments: Record,
    spreads: Records,
    windows: Records,
    clock: int,
    level: int,
    threshold: float,
    penalty: Floats,
    scratch: Record,
) -> bool:
    """Sets `scratch.passed` for the few features that are worth testing, and returns whether there are any."""
    closed, opened, known = clock >> 2 * level, open_windows(clock, level), level
    while known > 0 and spreads[known].windows < 16:
        known -= 1
    has_longer = known == level and level + 1 < len(spreads) and spreads[level + 1].windows >= 16
    variance, longer = spreads[known].variance, spreads[known + has_longer].variance
    shrink, slow_share = Single(1 / (1 << 2 * (level - known))), Single(has_longer * MERGE / (MERGE - 1))
    means, extremes, has_range = windows[level].means, spreads[level].extremes, spreads[level].windows >= 4
    newest, second = means[(closed - 1) % KEPT], means[(closed - 2) % KEPT]
    for j in range(GROUP):
        # No evidence reaches the threshold with a z² below this.
        limit = max(Single(1.6) * (Single(threshold - 3) + penalty[j]), Single(4))
        scratch.centre[j], scratch.total[j] = moments.average[j], 0
        scratch.white[j] = limit * (shrink * variance[j] + Single(1))
        scratch.slow[j] = limit * max(slow_share * (longer[j] - variance[j] * Single(1 / MERGE)), Single(1))
        beyond = (min(newest[j], second[j]) > extremes[1, j]) | (max(newest[j], second[j]) < extremes[0, j])
        scratch.passed[j] = beyond & has_range & (limit < np.inf)
    for at in range(opened):
        window = windows[level - 1].means[(closed * MERGE + at) % KEPT]
        for j in range(GROUP):
            scratch.total[j] += (Single(window[j]) - scratch.centre[j]) * Single(1 / MERGE)
    for back in range(1, min(closed, KEPT) + 1):
        window, count = means[(closed - back) % KEPT], Single(back + opened / MERGE)
        for j in range(GROUP):
            total = scratch.total[j] + (Single(window[j]) - scratch.centre[j])
            least = count * (scratch.white[j] + (count - Single(1)) * scratch.slow[j])
            scratch.total[j] = total
            scratch.passed[j] |= (count > 1.5) & (total * total > least)
    passed = 0
    for j in range(GROUP):
        passed |= scratch.passed[j]
    return passed > 0
