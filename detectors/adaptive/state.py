"""What the adaptive method keeps for each key.

A *channel* is one field, or the *pool*: the mean of the fields' features, which shows a small change in many of them.
A channel's features come in *groups* of 16, which the processor works on at once. Its *model* is what it has learnt of
them. During an incident it has two: the USUAL one is set aside, and the CURRENT one learns what the device does now.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors.compiled import Floats

Records = NDArray[Any]
Record = Any

GROUP = 16
# A window of level ℓ is the mean of 4^ℓ rows. The last 6 of each level are tested, and are learnt as they leave.
MERGE, KEPT = 4, 6
# Features lie within ±UNIT, so that they can be stored in 16 bits.
UNIT = 32_000.0
CURRENT, USUAL = range(2)
# A channel's status. LEARNING is a change that has recurred, and is being added to the usual model.
NORMAL, CHANGED, LEARNING = range(3)
# How a field's values are read: as they are, as a total's rise per row or per second, or not at all.
PLAIN, PER_ROW, PER_SECOND, IGNORED = range(4)
SHIFT, NOVELTY, RUN, REPEATS, LEAP, ABSENCE = range(6)
MODES = LEAP_ROWS = 4
DAY_SLOTS, WEEK_SLOTS = 48, 168


def record_type(*members: tuple[Any, ...]) -> np.dtype[Any]:
    return np.dtype((np.record, np.dtype(list(members), align=True)))


KEY = record_type(
    ("rows", "i8"),
    ("fitted_rows", "i8"),  # rows in the regression's moments
    ("refit_at", "i8"),
    ("incident", "i8"),  # 1 + the index of the alarm that opened it, or 0
    ("incident_onset", "i8"),
    ("last_alarm", "i8"),
    ("alarms", "i4"),  # in this incident
    ("level_steps", "i4", 2),  # down and up, in this incident
    ("has_baseline", "?"),  # of curves
    ("ragged", "?"),  # its curves have no usual gaps
)
FIELD = record_type(
    ("values", "i8"),  # since training began
    ("centre", "f8"),
    ("scale", "f8"),  # 0 until the field has moved
    ("step_scale", "f4"),  # this and all that follows is in units of `scale`, from `centre`
    ("step_power", "f4"),
    ("latest", "f4", 2 * LEAP_ROWS),  # newest first
    ("reading", "i1"),
    ("raw", "f8"),
    ("raw_time", "f8"),
    ("rises", "i8"),
    ("falls", "i8"),
    ("present", "i8"),
    ("missed", "i8"),
    ("gap", "i4"),  # rows since it was last present
    ("longest_gap", "i4"),
    ("absence_alarm", "i8"),  # 1 + the index of the alarm that reported it missing, or 0
    ("mode_centre", "f4", MODES),
    ("mode_scale", "f4", MODES),
    ("mode_count", "f4", MODES),
    ("stray_rows", "i4"),  # the latest rows that were in no mode
    ("stray_centre", "f4"),
    ("stray_scale", "f4"),
    ("intercept", "f4"),
    ("residual_scale", "f4"),  # 0 while no regression explains the field
)
SCHEDULE = record_type(
    ("slot", "i8"),  # the half hour of the last value
    ("rows", "f4", 2),  # these three are sums over the present slot, of the day and of the week
    ("total", "f4", 2),
    ("error", "f4"),
    ("rate", "f4"),  # rows in a half hour
    ("slots", "f4"),  # half hours that have been predicted
    ("centre", "f4"),  # of the daily profile
    ("swing", "f4"),  # the profile's mean distance from its centre
    ("noise", "f4"),  # the field's mean distance from the profile
)
CHANNEL = record_type(
    ("clock", "i8"),  # rows in the windows
    ("tested_from", "i8"),
    ("review_at", "i8"),
    ("run", "i4"),  # rows on this side of the model's centre
    ("repeats", "i4"),  # rows with the last value
    ("away", "i4"),  # rows since it last had the model's first value
    ("side", "i1"),
    ("against", "i1"),  # the latest rows on the other side
    ("status", "i1"),
    ("has_alternative", "?"),  # a change was accepted, and the USUAL model is still normal too
    ("ignores_products", "?"),
    ("scheduled_rows", "f4"),  # rows in a day, or 0 unless a schedule explains most of what the field does
    ("alarm", "i8"),  # 1 + the index of the alarm that it must return from, or 0 if it only moved with another
    ("onset", "i8"),  # of its departure from the usual
    ("regime", "i8"),  # the onset of its last change
    ("frozen_until", "i8"),
    ("episodes", "i4"),  # incidents that it has returned from, and their rows
    ("episode_rows", "i8"),
    ("witness", "i4"),  # the feature that tests for a return, and its CUSUM
    ("midpoint", "f4"),
    ("gain", "f4"),
    ("cusum", "f4"),
    ("calm_rows", "i4"),
    ("least_calm_rows", "i4"),
)
MODEL = record_type(
    ("rows", "f8"),
    ("centre", "f8"),
    ("longest_run", "f4", 2),  # below and above the centre
    ("run_rows", "f4", 2),
    ("run_squares", "f4", 2),
    ("first", "f4"),
    ("most_repeats", "i4"),
    ("largest_leap", "f4"),
    ("leap_at", "i8"),  # the clock at its last record leap, and how unlikely that leap's size was
    ("leap_evidence", "f4"),
    ("mean_step", "f4"),
    ("correlation", "f4"),  # at lag 1, where other fields or a saved state have shown it; otherwise 0
    ("experience", "f4"),  # rows of an earlier model which showed that the noise has no long memory
)
MOMENTS = record_type(
    ("average", "f8", GROUP),
    ("age", "f4", GROUP),  # rows since the feature was first defined
    ("roughness", "f4", GROUP),  # mean squared step
    ("cubes", "f4", (2, GROUP)),  # mean cubed deviation, below and above
)
SPREAD = record_type(("variance", "f4", GROUP), ("extremes", "i2", (2, GROUP)), ("windows", "i8"))
WINDOWS = record_type(("means", "i2", (KEPT, GROUP)))
FINDING = record_type(
    ("margin", "f8"),  # evidence less threshold
    ("evidence", "f8"),
    ("deviation", "f8"),
    ("length", "i8"),
    ("feature", "i4"),
    ("test", "i1"),
)


class AdaptiveState(NamedTuple):
    keys: Records  # [key]
    fields: Records  # [key, field]
    channels: Records  # [key, channel]
    models: Records  # [key, copy, channel]
    moments: Records  # [key, copy, channel, group]
    spreads: Records  # [key, copy, channel, group, level]
    windows: Records  # [key, channel, group, level]
    training: Floats  # [key, field, row]: emptied once it is used
    lags: NDArray[np.float32]  # [key, field, values mod length]: the last standardised values
    schedules: Records  # [key, field]
    profiles: NDArray[np.int16]  # [key, field, slot of the day or week]
    products: Floats  # [key, field, field of its block]: sums of products, and last the field's own sum
    slopes: NDArray[np.float32]  # [key, field, field of its block]
    baseline: Floats  # [key, point]: the mean curve
    usual_noise: Floats  # [key, field]: what white noise gives a curve's field under the usual gaps


class Size(NamedTuple):
    fields: int
    channels: int
    groups: int
    levels: int
    training: int
    lags: int
    block: int
    points: int


def blank_state(keys: int, size: Size) -> AdaptiveState:
    fields, channels, groups, levels, training, lags, block, points = size

    def zeros(dtype: Any, *shape: int) -> Any:
        return np.zeros((keys, *shape), dtype)

    return AdaptiveState(
        keys=zeros(KEY),
        fields=zeros(FIELD, fields),
        channels=zeros(CHANNEL, channels),
        models=zeros(MODEL, 2, channels),
        moments=zeros(MOMENTS, 2, channels, groups),
        spreads=zeros(SPREAD, 2, channels, groups, levels),
        windows=zeros(WINDOWS, channels, groups, levels),
        training=zeros(float, fields, training),
        lags=zeros(np.float32, fields, lags),
        schedules=zeros(SCHEDULE, fields),
        profiles=zeros(np.int16, fields, DAY_SLOTS + WEEK_SLOTS),
        products=zeros(float, fields, block + 1),
        slopes=zeros(np.float32, fields, block),
        baseline=zeros(float, points),
        usual_noise=zeros(float, fields if points else 0),
    )
