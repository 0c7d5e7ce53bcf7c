"""Tails: the last few windows of one level, which are what is tested."""

import math
from typing import NamedTuple

import numpy as np

from detectors.adaptive.state import GROUP, KEPT, MERGE, Record, Records, record_type
from detectors.compiled import Floats, Single, inline, kernel

# A tail is compared with at least this many rows, and with as many as it has up to 64, and then half as many.
LEAST_ROWS_BEFORE = 20
# A range of fewer windows than this could not make anything novel enough.
LEAST_RANGE = 16

SCRATCH = record_type(*((name, "f4", GROUP) for name in ("centre", "total", "white", "slow")), ("passed", "i4", GROUP))


class Channel(NamedTuple):
    """One channel of one key, with one of its two models."""

    state: Record
    model: Record
    moments: Records  # [group]
    spreads: Records  # [group, level]
    windows: Records  # [group, level]


class Tail(NamedTuple):
    level: int
    windows: int  # whole ones; 0 if there is no tail
    length: float
    before: float  # rows that the model had learnt before it
    total: float  # of the feature's deviations from the model's mean
    deviation: float  # of its mean from the mean of the rows before


@inline
def open_windows(clock: int, level: int) -> int:
    """Windows of the level below that are yet to merge. Tails include them, so that they need not wait."""
    return (clock >> 2 * (level - 1)) % MERGE if level else 0


@inline
def window_deviation(channel: Channel, group: int, j: int, level: int, back: int) -> float:
    """Of the window that closed `back` windows ago, counting from 1."""
    place = ((channel.state.clock >> 2 * level) - back) % KEPT
    return float(channel.windows[group, level].means[place, j] - channel.moments[group].average[j])


@kernel
def strongest_tail(channel: Channel, group: int, j: int, level: int, most: int) -> Tail:
    """Of up to `most` windows, the one with the largest sum² / length."""
    age = float(np.float64(channel.moments[group].age[j]))
    opened, rows = open_windows(channel.state.clock, level), 1 << 2 * level
    total, best = 0.0, Tail(level, 0, 1.0, age, 0.0, 0.0)
    for back in range(1, opened + 1):
        total += window_deviation(channel, group, j, level - 1, back) * rows / MERGE
    for count in range(1, most + 1):
        total += window_deviation(channel, group, j, level, count) * rows
        length = (count + opened / MERGE) * rows
        testable = length > 1.5 * rows and age - length >= max(LEAST_ROWS_BEFORE, min(length, 64), length / 2)
        if testable and total**2 / length > best.total**2 / best.length:
            # The mean has learnt all of the tail but its last rows.
            best = Tail(
                level, count, length, age - length, total, total / length * max((age - KEPT) / (age - length), 1.0)
            )
    return best


@kernel
def step_size(channel: Channel, group: int, j: int, tail: Tail) -> float:
    """How far a feature has moved in the tail's whole windows, as a root mean square."""
    age, total = channel.moments[group].age[j], 0.0
    for back in range(1, tail.windows + 1):
        total += window_deviation(channel, group, j, tail.level, back) ** 2
    return float(math.sqrt(total / tail.windows) * max((age - KEPT) / max(age - tail.length, 1.0), 1.0))


@kernel
def support(channel: Channel, group: int, j: int, tail: Tail) -> float:
    """The fewest rows that could make up the tail's sum, so that one burst cannot pass for a long shift."""
    sign, peak = math.copysign(1.0, tail.total), 1.0
    if tail.length > KEPT:
        peak = sign * (channel.spreads[group, 0].extremes[int(sign > 0), j] - channel.moments[group].average[j])
    for back in range(1, int(min(tail.length, KEPT)) + 1):
        peak = max(peak, sign * window_deviation(channel, group, j, 0, back))
    return float(min(abs(tail.total) / max(peak, 1.0), tail.length))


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
    means, extremes, has_range = windows[level].means, spreads[level].extremes, spreads[level].windows >= LEAST_RANGE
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
