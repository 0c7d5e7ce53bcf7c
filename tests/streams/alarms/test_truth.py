"""An alarm names the right field, direction and figures, among spikes, gaps and odd units."""

import re

import numpy as np
import pytest

from detectors import RFFMMD
from detectors.summary import summarise_fields
from streams.web.series import excerpt_series
from tests.streams.pipeline.support import alarms
from tests.support import noise, readings, records

AT, NAMES = 1500, ("flow", "speed", "level")
NUMBER = r"(-?[\d.]+(?:e[-+]\d+)?)"


def summary_of(rows):
    change = next(change for change in RFFMMD().update_many(rows) if change.index >= AT and change.ends is None)
    other = change.fields[0].other
    names = [NAMES[shift.column] for shift in change.fields]
    return summarise_fields(names, change.fields, None if other is None else NAMES[other]), change


def planted(seed, plant):
    """`plant` rewrites the second column, given which rows are after the change. It is then put in odd units."""
    rng = np.random.default_rng(seed)
    rows, unit = rng.standard_normal((AT + 1500, 3)), 10.0 ** rng.integers(-9, 9)
    rows[:, 1] = plant(rows[:, 1], np.arange(len(rows)) >= AT, rows)
    rows[:, 1] *= unit
    rows[rng.random(rows.shape) < 0.03] = np.nan
    rows[rng.integers(40, AT - 40, 3), rng.integers(3, size=3)] = 65_535 * max(unit, 1)
    return rows, unit


def figures(pattern, text, unit):
    found = re.match(pattern.replace("#", NUMBER), text)
    assert found, text
    return [float(number) / unit for number in found.groups()]


pytestmark = pytest.mark.parametrize("seed", range(12))


@pytest.mark.parametrize("step", [1, -1.5, 6, -200])
def test_a_step(seed, step):
    rows, unit = planted(seed, lambda x, after, _: 20 + x + step * after)
    text, change = summary_of(rows)
    before, after = figures(f"speed {'rose' if step > 0 else 'fell'} from # to #", text, unit)
    assert before == pytest.approx(20, abs=max(0.2, abs(step) / 20))
    assert after == pytest.approx(np.nanmean(rows[change.onset : change.index + 1, 1]) / unit, abs=0.2 + abs(step) / 20)
    assert change.magnitude == pytest.approx(abs(step), abs=1.5, rel=0.1)


@pytest.mark.parametrize("factor", [5, 0.2])
def test_a_change_of_spread(seed, factor):
    rows, unit = planted(seed, lambda x, after, _: 20 + x * np.where(after, factor, 1))
    text, change = summary_of(rows)
    changed = rows[change.onset : change.index + 1, 1] / unit
    if "std" in text:
        before, after = figures(f"speed is {'noisier' if factor > 1 else 'steadier'}: std from # to #", text, unit)
        assert (before, after) == (pytest.approx(1, abs=0.15), pytest.approx(np.nanstd(changed), rel=0.2))
    else:
        # A few noisy rows can all fall on one side, and are then a step for all that anyone can tell.
        assert abs(np.nanmean(np.sign(changed - 20))) >= 0.75
        assert figures("speed (?:rose|fell) from # to #", text, unit) == pytest.approx(
            [20, np.nanmean(changed)], abs=0.3
        )


def test_a_stuck_sensor(seed):
    rows, unit = planted(seed, lambda x, after, _: np.where(after, 20.5, 20 + x))
    assert figures("speed is stuck at #", summary_of(rows)[0], unit) == pytest.approx([20.5])


def test_a_field_that_stops_coming(seed):
    text, change = summary_of(planted(seed, lambda x, after, _: np.where(after, np.nan, x))[0])
    assert figures("speed has stopped coming: missing for # rows", text, 1) == [change.index + 1 - change.onset]
    assert change.onset == pytest.approx(AT, abs=2)


def test_a_rate(seed):
    rows, unit = planted(seed, lambda x, after, _: (20 + x + 10 * after).cumsum())
    rates = figures("the rate of speed rose from # to # a row", summary_of(rows)[0], unit)
    assert rates == pytest.approx([20, 30], rel=0.1)


def test_a_new_level_in_one_mode(seed):
    is_high = np.arange(AT + 1500) // 50 % 2
    rows, unit = planted(seed, lambda x, after, _: 20 + x + is_high * np.where(after, 100, 80))
    levels = figures("speed has a new level: #, where # is usual in that mode", summary_of(rows)[0], unit)
    assert levels == pytest.approx([120, 100], abs=2)


def test_a_cycle_that_stops(seed):
    is_high = np.arange(AT + 1500) // 40 % 2
    rows, unit = planted(seed, lambda x, after, _: 20 + x + 80 * is_high * ~after)
    pattern = "speed has stopped cycling: at # for # rows, where # rows is the longest known"
    level, lasted, longest = figures(pattern, summary_of(rows)[0], 1)
    assert (level / unit, longest) == pytest.approx((20, 40), abs=2)
    assert lasted > longest


def test_one_spike_long_before_a_step_in_a_constant(seed):
    rows = np.full((AT + 100, 3), 20.0)
    rows[90 + seed, 1], rows[AT:, 1] = 65_535, 26
    assert summary_of(rows)[0] == "speed rose from 20 to 26"


def test_a_long_change_is_drawn_with_what_came_before(seed):
    rows, index = 20 + noise(AT + 500, 2, seed), np.arange(AT + 500)
    rows[:, 0] += 80 * (index // 40 % 2) * (index < AT)
    alarm = alarms(records(readings(rows)))[-1]
    series = excerpt_series("lines", alarm)
    assert series.rows[0] < alarm.onset.index - 80
    assert series.rows == sorted(set(series.rows))
    assert len(series.times) - 1 == len(series.rows) == len(series.mean[0]) == len(series.high[0])
    assert series.high[0][0] > 2 * series.high[0][-1]
