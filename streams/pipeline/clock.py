"""Follows each key's own clock, to tell new readings from those that are sent again or filled in late.

A reading is late if each of its fields has already had a later one. That is only true while the clock is right, so:

- A clock is on trial when its key begins and after it jumps ahead. A reading that goes back then takes it back.
- Late readings that keep coming at the pace of their own times are no backlog: the clock has been set back.
- Where Kafka's timestamps show no pace, as in a bulk load, the number and the age of the late readings decide.
"""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from detectors.compiled import Floats, Ints

NEW, LATE, SET_BACK = 0, 1, 2

CLOCK = np.dtype(
    [
        ("started", "<i8"),
        ("first", "<f8"),  # the time since which it has been followed
        ("first_arrival", "<f8"),  # an arrival is a Kafka timestamp, in seconds
        ("latest", "<f8"),
        ("latest_arrival", "<f8"),
        ("step", "<f8"),  # the usual time between readings
        ("floor", "<f8"),  # its time before the last jump
        ("jump", "<f8"),
        ("trial", "<i8"),  # readings in order that it takes before it is trusted
        ("digest", "<f8"),  # of the latest reading's values
        ("repeats", "<i8"),  # of that reading
        ("coarse", "<i8"),  # above zero while several readings may share a time
        ("lateness", "<f8"),  # a count of late readings, which new ones wear down
        ("run", "<i8"),  # late readings in a row whose times do not fall
        ("run_first", "<f8"),
        ("run_arrival", "<f8"),
        ("run_latest", "<f8"),
    ]
)
# What is kept of each column: the latest time at which it had a value, and the readings since it had one.
LATEST, ABSENCE = 0, 1

_TRIAL_READINGS = 16
_JUMP_STEPS, _JITTER_STEPS, _STEP_WEIGHT = 10, 3, 0.1
_MOST_REPEATS, _COARSE_READINGS = 8, 1000
# A backlog has to be sent faster than this, or it would hardly ever be caught up.
_PACE_RATIO, _READINGS_TO_SHOW_PACE = 2, 8
_LONGEST_BACKLOG, _LONGEST_PACED_BACKLOG = 500, 1_000_000
_STEPS_BEFORE_FIRST = 1000
_LATENESS_KEPT = 0.9


@numba.njit(cache=True)
def follow(clocks: Any, columns: Floats, slots: Ints, rows: Floats, times: Floats, arrivals: Floats) -> NDArray[Any]:
    """Says of each row whether it is NEW, LATE, or new on a clock that was SET_BACK. One with no time is new.

    `clocks` and `columns` are indexed by slot, and all zeros is a new key.
    """
    verdicts = np.zeros(len(slots), np.int8)
    for at in range(len(slots)):
        slot, time = slots[at], times[at]
        clock, digest, has_news = clocks[slot], 0.0, False
        if not (clock.started or np.isnan(time)):
            clock.started, clock.latest, clock.digest = 1, time, np.nan
            _begin(clock, time, arrivals[at])
            columns[slot, :, LATEST] = -np.inf
        for column in range(rows.shape[1]):
            if not np.isnan(rows[at, column]):
                digest += (rows[at, column] + np.e) * (column + np.pi)
                has_news |= columns[slot, column, LATEST] < time
        if time > clock.latest:
            _advance(clock, time)
        elif time == clock.latest:
            verdicts[at] = LATE if _is_repeat(clock, digest) else NEW
        elif time < clock.latest and not has_news:
            verdicts[at] = SET_BACK if _goes_back(clock, time, arrivals[at]) else LATE
        if verdicts[at] == LATE:
            continue
        if time >= clock.latest or verdicts[at] == SET_BACK:
            clock.latest, clock.latest_arrival, clock.digest = time, arrivals[at], digest
            clock.lateness, clock.run = clock.lateness * _LATENESS_KEPT, 0
        for column in range(rows.shape[1]):
            is_present, latest = not np.isnan(rows[at, column]), columns[slot, column, LATEST]
            columns[slot, column, ABSENCE] = 0 if is_present else columns[slot, column, ABSENCE] + 1
            if (is_present and time > latest) or (verdicts[at] == SET_BACK and time < latest):
                columns[slot, column, LATEST] = time
    return verdicts


@numba.njit(cache=True)
def _begin(clock: Any, time: float, arrival: float) -> None:
    clock.first, clock.first_arrival, clock.floor = time, arrival, -np.inf
    clock.trial, clock.lateness = _TRIAL_READINGS, 0.0


@numba.njit(cache=True)
def _advance(clock: Any, time: float) -> None:
    step, longest = time - clock.latest, _JUMP_STEPS * clock.step
    clock.trial, clock.coarse = max(0, clock.trial - 1), max(0, clock.coarse - 1)
    clock.repeats = 0
    if step > longest > 0 and not clock.trial:
        clock.floor, clock.jump, clock.trial = clock.latest, step - clock.step, _TRIAL_READINGS
    if clock.step == 0 or (clock.floor == -np.inf and clock.trial and step < clock.step):
        clock.step = step
    else:
        clock.step += _STEP_WEIGHT * (min(step, longest) - clock.step)


@numba.njit(cache=True)
def _is_repeat(clock: Any, digest: float) -> bool:
    """Where readings share times, or the clock has stopped, equal values do not show a repeat."""
    if np.isnan(clock.digest):
        return False
    clock.repeats += 1
    if digest != clock.digest or clock.repeats > _MOST_REPEATS:
        clock.coarse = _COARSE_READINGS
    return bool(clock.coarse == 0)


@numba.njit(cache=True)
def _goes_back(clock: Any, time: float, arrival: float) -> bool:
    """Whether a reading whose time has been passed shows that the clock itself has gone back."""
    # After a jump, it may be where it would have been without one.
    resumes = (
        clock.run == 0
        and clock.jump > 0
        and abs(time - (clock.latest - clock.jump + clock.step)) < _JITTER_STEPS * clock.step
    )
    if time >= clock.floor and (clock.trial or resumes):
        clock.trial, clock.first = _TRIAL_READINGS, min(clock.first, time)
        return True
    if clock.run == 0 or time < clock.run_latest:
        clock.run, clock.run_first, clock.run_arrival = 0, time, arrival
    clock.run, clock.run_latest, clock.lateness = clock.run + 1, time, clock.lateness + 1
    was_live = _keeps_pace(clock.latest - clock.first, clock.latest_arrival - clock.first_arrival)
    if was_live and arrival >= clock.latest_arrival and time > clock.run_first:
        is_live = _keeps_pace(time - clock.run_first, arrival - clock.run_arrival)
        is_set_back = (is_live and clock.run >= _READINGS_TO_SHOW_PACE) or clock.run > _LONGEST_PACED_BACKLOG
    else:
        is_too_old = clock.run >= _TRIAL_READINGS and clock.first - time > _STEPS_BEFORE_FIRST * clock.step
        is_set_back = is_too_old or clock.lateness > _LONGEST_BACKLOG
    if is_set_back:
        _begin(clock, time, arrival)
    return bool(is_set_back)


@numba.njit(cache=True)
def _keeps_pace(own_seconds: float, kafka_seconds: float) -> bool:
    return own_seconds / _PACE_RATIO < kafka_seconds < own_seconds * _PACE_RATIO
