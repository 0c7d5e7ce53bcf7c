"""Machines that switch, follow the clock or a set point, or count: quiet once learnt, and clear about their faults."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from benchmarks.machines import DAY, HOUR, MACHINES, MONDAY
from detectors import RFFMMD, Context
from tests.support import noise, stepped


def alarms(rows, times=None):
    return [change for change in RFFMMD().update_many(rows, times) if change.ends is None]


@pytest.mark.parametrize("name", MACHINES)
def test_a_machine_is_learnt_and_its_fault_is_found(name):
    machine, counts = MACHINES[name], np.zeros(3, int)
    for seed in range(4):
        times, rows, fault = machine.run(np.random.default_rng(seed))
        moments = times[[change.index for change in alarms(rows, times)]]
        counts += np.histogram(moments, [times[0], times[0] + machine.learning, fault, fault + machine.allowed])[0]
    learning, false, found = counts
    assert learning <= 4 * 4
    assert false <= 2
    assert 4 <= found <= 6


def fridge(rng, rows, rest=60, run=30):
    lengths = np.column_stack([rng.integers(n * 3 // 4, n * 5 // 4, rows) for n in (rest, run)]).ravel()[: rows // 8]
    return np.repeat(np.arange(len(lengths)) % 2, lengths)[:rows] * rng.normal(80, 2, rows).round()


@pytest.mark.parametrize("level", [0, 80])
def test_a_cycle_that_stops_is_timed_against_the_longest_known(level):
    rng = np.random.default_rng(0)
    watts = np.r_[fridge(rng, 9000), level * rng.normal(1, 0.025, 1000)].round()
    (change,) = (change for change in alarms(watts, MONDAY + 30 * np.arange(10_000)) if change.index > 1000)
    (shift,) = change.fields
    assert 9000 < change.index < 9400
    assert (shift.kind, shift.after.mean) == ("stopped", pytest.approx(level, abs=2))
    assert shift.expected == pytest.approx(30 * (37 if level else 75), rel=0.1)
    assert shift.expected < shift.observed <= 30 * (change.index - 8920)


def test_a_fault_ends_and_is_reported_when_it_comes_again():
    rows = noise(14_000, 3)
    rows[1000:11_000, 1] += 4
    rows[12_000:13_000, 1] += 4
    first, back, second, again = RFFMMD().update_many(rows)
    assert [change.onset for change in (first, back, second, again)] == pytest.approx([1000, 11e3, 12e3, 13e3], abs=3)
    assert [change.incident for change in (first, back, second, again)] == [first.index] * 2 + [second.index] * 2
    assert [change.ends for change in (first, back, second, again)] == [None, first.index, None, second.index]


def test_an_incident_lasts_until_every_field_is_back():
    rows = noise(4000, 3)
    rows[1000:2000, 0] += 5
    rows[1500:3000, 2] -= 5
    first, second, end = RFFMMD().update_many(rows)
    assert (second.incident, second.ends, end.ends) == (first.index, None, first.index)
    assert 3000 < end.index < 3030


def test_accepting_keeps_both_levels_and_closes_the_incident():
    rows, bank = noise(6000, 2), RFFMMD().bank(2)
    rows[:, 0] += np.repeat([0, 10, 10, 0, 10, 15], 1000)
    key = bank.open()

    def feed(part):
        return [change for _, change in bank.update(np.full(len(part), key), part, np.full(len(part), np.nan))]

    assert len(feed(rows[:2000])) == 1
    bank.accept(key)
    (change,) = feed(rows[2000:])
    assert (change.onset, change.incident) == (pytest.approx(5000, abs=1), change.index)


def test_inputs_explain_and_never_alarm():
    rng, bank = np.random.default_rng(0), RFFMMD().bank(2, context=Context(inputs=(0,)))
    target = np.r_[np.repeat(rng.uniform(40, 90, 60), 100), np.repeat(rng.uniform(40, 90, 10), 100)]
    flow = target / 2 * np.where(np.arange(7000) < 6500, 1, 0.95) + rng.normal(0, 0.2, 7000)
    found = bank.update(np.full(7000, bank.open()), np.c_[target, flow], np.full(7000, np.nan))
    assert {shift.column for _, change in found for shift in change.fields} == {1}
    (shift,) = found[-1][1].fields
    assert (found[-1][1].onset, shift.kind, shift.other) == (pytest.approx(6500, abs=4), "relation", 0)
    assert shift.observed / shift.expected == pytest.approx(0.95, abs=0.01)


@pytest.mark.parametrize("timed", [True, False])
def test_clocks_uptimes_and_sequence_numbers_raise_nothing(timed):
    rng, count = np.random.default_rng(0), np.arange(20_000)
    times = MONDAY + np.cumsum(rng.normal(10, 0.05, 20_000) * np.where(timed & (count > 9000), 3, 1))
    uptime = np.round(times - np.where(count < 12_000, times[0], times[12_000]))
    rows = np.c_[noise(20_000, 1), np.round(times * 1000), uptime, count, count % 256]
    assert RFFMMD().update_many(rows, times if timed else None) == []


def test_a_total_is_watched_by_its_rate_through_wraps_and_gaps():
    rng = np.random.default_rng(0)
    kept = rng.random(6000) < 0.9
    total = (rng.normal(30, 2, 6000) * np.where(np.arange(6000) < 5000, 1, 1.5)).cumsum() % 65_536
    (change,) = RFFMMD().update_many(total[kept], (MONDAY + 60 * np.arange(6000))[kept])
    (shift,) = change.fields
    assert change.onset == pytest.approx(kept[:5000].sum(), abs=1)
    assert (shift.kind, shift.before.mean, shift.after.mean) == (
        "rate",
        pytest.approx(0.5, rel=0.05),
        pytest.approx(0.75, rel=0.1),
    )


def test_a_field_that_stops_coming_is_reported_and_so_is_its_return():
    rows = noise(3000, 3)
    rows[1000:2000, 1] = np.nan
    gone, back = RFFMMD().update_many(rows)
    assert (gone.onset, gone.fields[0].column, gone.fields[0].kind) == (1000, 1, "missing")
    assert gone.index < 1060
    assert (back.index, back.ends) == (2000, gone.index)


@pytest.mark.parametrize("gone", [np.s_[1000:, 1], np.s_[1000:2000]], ids=["sent now and then", "whole rows"])
def test_other_absences_raise_nothing(gone):
    rows = noise(3000, 3)
    rows[np.arange(3000) % 10 > 0, 1] = rows[gone] = np.nan
    assert RFFMMD().update_many(rows) == []


def test_a_field_that_is_no_longer_picked_is_not_missed():
    rows, bank = noise(2000, 3), RFFMMD().bank(3)
    rows[1000:, 1], keys = np.nan, np.full(1000, bank.open())
    bank.update(keys, rows[:1000], np.zeros(1000))
    bank.forget_presence(keys[0])
    assert bank.update(keys, rows[1000:], np.zeros(1000)) == []


def test_the_right_thing_at_the_wrong_hour_needs_times_of_any_type():
    times = MONDAY + 600 * np.arange(20 * 144)
    late = times - 6 * HOUR * (times >= MONDAY + 18 * DAY)
    rows = 20 + 5 * np.sin(2 * np.pi * late / DAY) + noise(len(times), 1)[:, 0] / 2
    change = alarms(rows, times)[0]
    assert (0 <= change.index - 18 * 144 < 36, change.fields[0].kind) == (True, "schedule")
    zoned = [datetime.fromtimestamp(MONDAY, UTC) + timedelta(seconds=int(time - MONDAY)) for time in times]
    for same in (zoned, [time.replace(tzinfo=None) for time in zoned], times.astype("datetime64[s]")):
        assert alarms(rows, same)[0].onset_stamp == change.onset_stamp
    one_by_one = RFFMMD()
    assert next(filter(None, map(one_by_one.update, rows, zoned))) == change


@pytest.mark.parametrize(("times", "message"), [([1, 2], "each of the 3 rows"), (["a", "b", "c"], "not 'a'")])
def test_bad_times_are_refused(times, message):
    with pytest.raises(ValueError, match=message):
        RFFMMD().update_many([1, 2, 3], times)


@pytest.mark.parametrize("fields", [1, 8])
def test_three_deviations_at_row_100_are_found_within_30_rows(fields):
    found = [RFFMMD().update_many(stepped(130, fields, 100, size=3, seed=seed)) for seed in range(40)]
    assert sum([change.index > 100 for change in changes] == [True] for changes in found) >= 37
