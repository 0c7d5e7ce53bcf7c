"""What a field usually does at this half hour of the day, and at this hour of the week."""

import numpy as np
from numpy.typing import NDArray

from detectors.adaptive.features import SCHEDULE, SWING, TIMING, VALUE
from detectors.adaptive.signals import DEVIATIONS_PER_DISTANCE, FINEST
from detectors.adaptive.state import DAY_SLOTS, WEEK_SLOTS, Record
from detectors.compiled import Singles, entry, inline, kernel

Profile = NDArray[np.int16]

SLOT_SECONDS = 1800
# Profiles hold compressed values in these steps, and 0 where a slot has not been seen.
_STEP = 1 / 400
# A profile follows the seasons: it is a mean of about this many days, or weeks.
_PERIODS_REMEMBERED = 8
_LEAST_SLOTS = 8
# The daily profile's slope is taken over two hours either side.
_SLOPE_SLOTS = 4


@inline
def _place(slot: int, weekly: int) -> int:
    return DAY_SLOTS + (slot >> 1) % WEEK_SLOTS if weekly else slot % DAY_SLOTS


@entry
def usual_value(profile: Profile, slot: int, value: float) -> float:
    """The day's profile or the week's, whichever is nearer. So neither a weekend nor last week's holiday is odd."""
    daily, weekly = profile[_place(slot, 0)] * _STEP, profile[_place(slot, 1)] * _STEP
    return float(weekly if weekly and abs(value - weekly) < abs(value - daily) else daily)


@kernel
def _close_slot(schedule: Record, profile: Profile, slot: int, next_slot: int, frozen: bool) -> None:
    if profile[_place(slot, 0)] and not frozen:
        schedule.slots = min(schedule.slots + 1, 4 * 2 * WEEK_SLOTS)
        usual = profile[_place(slot, 0)] * _STEP
        schedule.centre += (usual - schedule.centre) / schedule.slots
        schedule.swing += (abs(usual - schedule.centre) - schedule.swing) / schedule.slots
        schedule.rate += (schedule.rows[0] / max(next_slot - slot, 1) - schedule.rate) / schedule.slots
        schedule.noise += (schedule.error / schedule.rows[0] - schedule.noise) / schedule.slots
    schedule.error = 0
    for weekly in range(1 + (slot >> 1 != next_slot >> 1)):
        place, seen = _place(slot, weekly), schedule.total[weekly] / schedule.rows[weekly] / _STEP
        periods = min(2 + schedule.slots // (2 * WEEK_SLOTS if weekly else DAY_SLOTS), _PERIODS_REMEMBERED)
        if not (profile[place] and frozen):
            profile[place] = round(profile[place] + (seen - profile[place]) / periods if profile[place] else seen) or 1
        schedule.rows[weekly] = schedule.total[weekly] = 0


@inline
def follow_schedule(schedule: Record, profile: Profile, slot: int, frozen: bool, signals: Singles) -> float:
    """Sets the SCHEDULE residual, and its products with the profile's slope (TIMING) and height (SWING).

    TIMING shows the right thing at the wrong hour, and SWING a schedule that has flattened. Weather, which moves the
    whole day up or down, cancels out of both. Returns the rows in a day, or 0 if the schedule explains little.
    """
    if slot != schedule.slot and schedule.rows[0]:
        _close_slot(schedule, profile, schedule.slot, slot, frozen)
    value, schedule.slot = signals[VALUE], slot
    usual = usual_value(profile, slot, value)
    schedule.error += abs(value - usual)
    for weekly in range(2):
        schedule.rows[weekly] += 1
        schedule.total[weekly] += value
    if not usual or schedule.slots < _LEAST_SLOTS:
        return 0.0
    slope = profile[_place(slot + _SLOPE_SLOTS, 0)] * _STEP - profile[_place(slot - _SLOPE_SLOTS, 0)] * _STEP
    signals[SCHEDULE] = (value - usual) / (DEVIATIONS_PER_DISTANCE * schedule.noise + FINEST)
    signals[TIMING] = signals[SCHEDULE] * min(max(slope / (schedule.swing + FINEST), -1.0), 1.0)
    signals[SWING] = signals[SCHEDULE] * min(max((usual - schedule.centre) / (schedule.swing + FINEST), -1.0), 1.0)
    return float(DAY_SLOTS * schedule.rate * (schedule.swing > schedule.noise and schedule.slots >= DAY_SLOTS))
