"""The two tests of a feature's tail: has its mean shifted, and has it ever been there?

Evidence is −log of a p-value. docs/rff-mmd.md has the formulas.
"""

import math
from typing import NamedTuple

import numpy as np

from detectors.adaptive.features import COUPLING, LEVEL_FEATURE, PAIR, SCHEDULE, SWING, VALUE
from detectors.adaptive.noise import Noise, noise_of
from detectors.adaptive.runs import HEAVIEST_TAIL, PER_RARE_ROW, cycle_rows, note, record_evidence
from detectors.adaptive.state import GROUP, NOVELTY, SHIFT, Record
from detectors.adaptive.tails import (
    LEAST_RANGE,
    LEAST_ROWS_BEFORE,
    Channel,
    Tail,
    open_windows,
    strongest_tail,
    support,
    window_deviation,
)
from detectors.adaptive.variance import variance_at, windows_learnt
from detectors.compiled import Floats, inline, kernel

# Slow noise can look white for a while. Each row that does is this much evidence that it is, on top of so much.
# Bursts of noise hide for three times as long.
_WHITE_ROW, _WHITE_AT_FIRST = 0.15, 6.0
# Evidence that each further independent row can add: that of being among the 2% most extreme, or 5% if it is skewed.
_PER_ROW, _PER_SKEWED_ROW = 4.0, 3.0
# A feature is rare when it moves in jumps of more than this many deviations.
_RARE_JUMP = 2.0
# So is every feature of a field that has held one value for this many rows.
STICKY_REPEATS = 8
# A late signal, such as a regression's residual, is tested once it has been through this many of the field's cycles.
_LEAST_CYCLES = 3
# Going further than this many times the known range adds no evidence.
_FARTHEST_RATIO = 4.0


class Trial(NamedTuple):
    """What to test, and against what."""

    group: int
    level: int
    most_windows: int
    threshold: float  # for a feature with all of its channel's share of the false alarms
    pooled: int
    min_change: float
    curves: bool


@inline
def shift_evidence(deviation: float, noise: Noise) -> float:
    """A z-score, less Bennett's allowance for skew and Student's for a variance that is not known."""
    z2, skew = deviation**2 / noise.variance, noise.jump * abs(deviation) / noise.variance
    if skew > 1e-3:
        z2 *= 2 * ((1 + skew) * math.log1p(skew) - skew) / skew**2
    z2 = (noise.dof - 0.5) * math.log1p(z2 / noise.dof)
    return z2 / 2 + math.log(math.sqrt(math.pi / 2) * (math.sqrt(z2) + math.sqrt(z2 + 8 / math.pi)))  # −log Φ(−z)


@inline
def _most_evidence(model: Record, tail: Tail, noise: Noise, rows: float, is_cosine: bool, curves: bool) -> float:
    """What so few independent rows could show under any law. `rows` is the tail's support."""
    independent, per_row = noise.independent, _PER_SKEWED_ROW if is_cosine and not noise.is_known else _PER_ROW
    if noise.of_row <= 1 or model.most_repeats >= STICKY_REPEATS or noise.row_jump > _RARE_JUMP:
        per_row = PER_RARE_ROW
    elif curves:
        per_row *= 1.5  # a curve's field is an average, and so closer to normal
    if model.most_repeats <= 2 and noise.is_known:
        independent = 2 * independent - 1  # one shock dies away in half the time that the noise takes to forget
    abruptness = HEAVIEST_TAIL * math.log(max(model.largest_leap / (3 * model.mean_step + 1e-30), 1.0))
    whiteness = _WHITE_AT_FIRST + _WHITE_ROW / (3 if is_cosine else 1) * (tail.before + model.experience) + abruptness
    return float(min(math.log(noise.independent_before) + per_row * (min(independent, rows) - 1), whiteness))


@kernel
def _novelty(channel: Channel, group: int, j: int, tail: Tail, noise: Noise, curve: Floats) -> tuple[float, float]:
    """The evidence that the last windows lie beyond all earlier ones of their length, and the rows that do."""
    spread, up, rows = channel.spreads[group, tail.level], int(tail.total > 0), float(1 << 2 * tail.level)
    sign, learnt = 2 * up - 1, windows_learnt(spread, tail.length + tail.before, rows)
    edge, run, nearest = max(sign * (spread.extremes[up, j] - channel.moments[group].average[j]), 2.0), 0, np.inf
    for back in range(1, tail.windows + 1):
        beyond = sign * window_deviation(channel, group, j, tail.level, back)
        if beyond <= edge:
            break
        run, nearest = back, min(nearest, beyond)
    if run < 2 or learnt < LEAST_RANGE or tail.length + tail.before < 3 * LEAST_ROWS_BEFORE:
        return 0.0, 0.0
    recent = min(run, curve[tail.level] / variance_at(curve, run * rows))
    earlier = min(learnt, curve[tail.level] / variance_at(curve, learnt * rows))
    ratio = min(nearest / edge, 1.0 if noise.row_jump > 2 * _RARE_JUMP else _FARTHEST_RATIO, 1 + earlier / 16)
    return record_evidence((1 + recent) / 2 * ratio, earlier), run * rows


@inline
def _is_watched(channel: Channel, signal: int, age: float) -> bool:
    cycle = cycle_rows(channel.model)
    if SCHEDULE <= signal <= SWING and not channel.state.scheduled_rows:
        return False
    if signal in (COUPLING, PAIR) and channel.state.ignores_products:
        return False
    return bool(age >= min(channel.moments[0].age[LEVEL_FEATURE], _LEAST_CYCLES * cycle))


@kernel
def test_feature(channel: Channel, design: Record, trial: Trial, j: int, curve: Floats, finding: Record) -> None:
    """Notes the evidence of both tests in `finding`."""
    group, age, feature = trial.group, channel.moments[trial.group].age[j], trial.group * GROUP + j
    if not _is_watched(channel, design.signal[j], age):
        return
    tail = strongest_tail(channel, group, j, trial.level, trial.most_windows)
    if not tail.windows:
        return
    noise = noise_of(channel, design, group, j, tail, curve)
    if abs(tail.deviation) <= max(trial.min_change * math.sqrt(noise.of_row), 2.0):
        return
    rows = support(channel, group, j, tail) / design.span[j]
    most = _most_evidence(channel.model, tail, noise, rows, design.phase[j] > 0, trial.curves)
    # A tail that began with a record leap is less likely than its mean alone says.
    has_leap = design.signal[j] == VALUE and channel.state.clock - channel.model.leap_at < tail.length
    leap = channel.model.leap_evidence * (has_leap and (noise.is_known or trial.curves))
    evidence = min(shift_evidence(tail.deviation, noise) + leap, most + leap * trial.curves)
    threshold = trial.threshold
    note(finding, evidence, threshold + design.penalty[trial.pooled, j], SHIFT, feature, tail.length, tail.deviation)
    if noise.of_row > 1 and not open_windows(channel.state.clock, trial.level):
        evidence, length = _novelty(channel, group, j, tail, noise, curve)
        evidence = min(evidence, math.log(noise.independent_before) + _PER_SKEWED_ROW * (rows - 1))
        if length:
            note(
                finding,
                evidence,
                threshold + math.log(GROUP * len(channel.moments)),
                NOVELTY,
                feature,
                length,
                tail.deviation,
            )
