"""Readings that come again or late, and clocks that go wrong."""

from datetime import UTC, datetime

import numpy as np
import pytest

from tests.streams.pipeline.support import alarms, pipeline, places
from tests.support import noise, readings, records, stepped

START, STEP, DAY = 1_790_000_000, 10, 86_400
ROWS = readings(stepped(2400, 2, 1000))
TIMES = START + STEP * np.arange(2400)
ON_TIME = np.arange(2400)


def log_of(order, times=TIMES, arrivals=None, rows=ROWS):
    """With no `arrivals`, the records were loaded in bulk."""
    log = records([rows[at] | {"time": float(times[at])} for at in order])
    for at, record in enumerate(log):
        record.timestamp = 1000 * (START + 10**6) + at if arrivals is None else int(1000 * arrivals[at])
    return log


def judged(log, **settings):
    through = pipeline(**settings)
    return places(alarms(log, through)), through.rows_seen()[b"pump"], through.tally.late


CLEAN = places(alarms(log_of(ON_TIME)))


@pytest.mark.parametrize("is_live", [False, True])
def test_rows_that_are_sent_again_are_counted_and_not_judged(is_live):
    order = np.r_[:1200, 800:2400]
    arrivals = np.maximum.accumulate(TIMES[order]) + 1 if is_live else None
    assert judged(log_of(order, arrivals=arrivals)) == (CLEAN, 2400, 400)
    assert CLEAN


def test_a_live_device_may_send_all_its_history_again():
    order = np.r_[:2000, :2400]
    assert judged(log_of(order, arrivals=np.maximum.accumulate(TIMES[order]))) == (CLEAN, 2400, 2000)


@pytest.mark.parametrize("filled", [np.r_[500:900], np.r_[899:499:-1]], ids=["oldest first", "newest first"])
def test_old_rows_that_are_filled_in_are_not_judged(filled):
    expected = judged(log_of(np.r_[:500, 900:2400]))[0]
    assert judged(log_of(np.r_[:500, 900:1500, filled, 1500:2400])) == (expected, 2000, 400)


@pytest.mark.parametrize("alike", [2, 10, 2400])
def test_equal_times_with_new_values_count(alike):
    assert judged(log_of(ON_TIME, START + ON_TIME // alike)) == (CLEAN, 2400, 0)


def test_a_reading_that_comes_twice_counts_once():
    assert judged(log_of(np.repeat(ON_TIME, 1 + (ON_TIME % 7 == 0)))) == (CLEAN, 2400, 343)


def test_a_stopped_clock_does_not_hide_a_steady_value():
    assert judged(records([{"time": START, "on": 1}] * 300))[1] > 290


@pytest.mark.parametrize(("first", "count"), [(0, 1), (3, 2), (700, 1), (700, 5), (700, 200), (995, 10)])
@pytest.mark.parametrize("jump", [3600, 20 * 365 * DAY])
def test_a_clock_that_jumps_ahead_for_a_while_loses_nothing(first, count, jump):
    times = TIMES + jump * ((first <= ON_TIME) & (first + count > ON_TIME))
    assert judged(log_of(ON_TIME, times)) == (CLEAN, 2400, 0)


@pytest.mark.parametrize(
    ("back", "is_live", "lost"),
    [(3600, True, 7), (START, True, 7), (3600, False, 360), (6000, False, 500), (DAY, False, 15), (START, False, 15)],
)
def test_a_clock_that_is_set_back_for_good_blinds_nothing(back, is_live, lost):
    log = log_of(ON_TIME, TIMES - back * (ON_TIME >= 700), TIMES if is_live else None)
    found, rows, late = judged(log)
    assert (len(found), rows + late) == (1, 2400)
    assert late <= lost


def test_fields_that_come_apart_each_have_their_own_time():
    values = [
        {"time": START + 10 * at - lag, name: row[name]}
        for at, row in enumerate(ROWS[:300])
        for name, lag in (("flow", 0), ("pressure", 3))
    ]
    assert judged(records(values))[1:] == (600, 0)


@pytest.mark.parametrize(
    ("first", "count", "shift"),
    [(2407, 5, 365 * DAY), (2407, 60, 365 * DAY), (2407, 10**6, -365 * DAY), (2407, 10**6, -3 * DAY)],
)
def test_a_wrong_clock_does_not_blind_a_period(first, count, shift):
    hours = np.arange(24 * 260)
    load = 10 * np.sin(hours * np.pi / 12) + noise(len(hours), 1)[:, 0] + 4 * (hours >= 24 * 200)
    start = datetime(2025, 1, 1, tzinfo=UTC).timestamp()
    times = start + 3600 * hours + shift * ((hours >= first) & (hours < first + count))
    found, curves, _ = judged(log_of(hours, times, rows=readings(load[:, None], ["kW"])), period="1d", arl=1e5)
    assert [onset for _, onset, _ in found] == [pytest.approx(200, abs=4)]
    assert curves == pytest.approx(259, abs=4)
