"""Changes in sensors are found once, soon, and described rightly."""

import numpy as np
import pytest

from benchmarks.laws import SENSORS, correlated, white
from detectors import RFFMMD
from tests.support import noise, stepped

AT = 2000


def alter(how, seed):
    rows = noise(AT + 1000, 6, seed)
    rows[AT:, 2] = how(rows[AT:, 2], rows[AT:, 3])
    return rows


@pytest.mark.parametrize(
    ("how", "kind", "delay"),
    [
        (lambda x, _: x + 1, "level", 50),
        (lambda x, _: x - 3, "level", 8),
        (lambda x, _: 4 * x, "spread", 16),
        (lambda x, _: x / 4, "spread", 50),
        (lambda x, _: 0 * x, "stuck", 20),
        (lambda x, other: 0.3 * x + 0.95 * other, "relation", 120),
    ],
    ids=["rose", "fell", "noisier", "steadier", "stuck", "coupled"],
)
def test_one_change_gives_one_alarm_that_names_it(how, kind, delay):
    found = [RFFMMD().update_many(alter(how, seed)) for seed in range(20)]
    assert [len(changes) for changes in found] == [1] * 20
    assert 0 < np.median([change.index - AT for (change,) in found]) <= delay
    assert sum(change.fields[0].column in ((2, 3) if kind == "relation" else (2,)) for (change,) in found) >= 19
    assert sum(change.fields[0].kind == kind for (change,) in found) >= 17


@pytest.mark.parametrize("name", ["AR(0.8)", "AR(0.99)", "Student t(3)", "spikes", "30% missing"])
def test_a_step_is_found_in_awkward_noise(name):
    rng = np.random.default_rng(0)
    for _ in range(10):
        rows = SENSORS[name](rng, AT + 200, 3)
        rows[AT:, 1] += 6
        assert [(0 < change.index - AT < 30, change.fields[0].column) for change in RFFMMD().update_many(rows)] == [
            (True, 1)
        ]


def test_a_correlated_field_that_grows_noisier_is_called_so():
    kinds = []
    for seed in range(30):
        rows = noise(AT + 200, 4, seed, phi=0.5)
        rows[AT:, 2] *= 4
        kinds.append(RFFMMD().update_many(rows)[0].fields[0].kind)
    assert kinds.count("spread") >= 24


def test_every_alarm_names_a_field():
    changes = RFFMMD(arl=50).update_many(noise(30_000, 8))
    assert len(changes) > 50
    assert all(change.fields for change in changes)


def test_a_change_of_dynamics_alone_is_found():
    rng = np.random.default_rng(0)
    (change,) = RFFMMD().update_many(np.vstack([correlated(0.95)(rng, AT, 1), white(rng, 500, 1)]))
    assert AT < change.index < AT + 30


@pytest.mark.parametrize(("size", "error"), [(3, 4), (6, 1), (30, 0)])
def test_the_onset_of_a_clear_step_is_right(size, error):
    for seed in range(20):
        (change,) = RFFMMD().update_many(stepped(1200, 4, 1000 + seed, size, seed=seed))
        assert abs(change.onset - 1000 - seed) <= error


def test_the_onset_is_the_first_changed_value_of_a_field_that_seldom_reports():
    rows = stepped(3200, 2, 3000, size=20)
    rows[np.arange(3200) % 5 > 0, 0] = np.nan
    assert [change.onset for change in RFFMMD().update_many(rows)] == [3000]


@pytest.mark.parametrize("second", [4, -4])
def test_a_second_change_fifty_rows_on_is_found(second):
    rows = stepped(1400, 4, 1000)
    rows[1050:, 0] += second
    assert [change.onset for change in RFFMMD().update_many(rows)] == [1000, 1050]


@pytest.mark.parametrize("length", [10, 30, 60, 150])
def test_a_steep_ramp_gives_one_alarm(length):
    for seed in range(5):
        rows = noise(2500, 3, seed)
        rows[:, 1] -= 30 * np.clip((np.arange(2500) - 1000) / length, 0, 1)
        assert len(RFFMMD().update_many(rows)) == 1


def test_a_key_that_switches_by_habit_does_not_grow_deaf():
    rows = noise(60_000, 2)
    rows[:, 0] += 3 * (np.arange(60_000) // 500 % 2)
    rows[50_000:, 1] += 2
    *learning, fault = [change for change in RFFMMD().update_many(rows) if change.ends is None]
    assert 1 <= len(learning) <= 4
    assert learning[-1].index < 5000
    assert (fault.index // 50, fault.fields[0].column) == (1000, 1)


@pytest.mark.parametrize("rows_per_deviation", [20, 300, 1000, 5000])
def test_a_steady_trend_is_reported_at_most_once(rows_per_deviation):
    for seed in range(5):
        assert len(RFFMMD().update_many(noise(30_000, 1, seed) - np.arange(30_000)[:, None] / rows_per_deviation)) <= 1


def test_a_new_key_is_watched_by_its_fiftieth_row():
    assert [change.onset for change in RFFMMD().update_many(stepped(80, 4, 49, size=30))] == [49]


def test_a_young_key_soon_notices_a_stuck_sensor():
    delays = []
    for seed in range(11):
        rows = noise(1000, 4, seed)
        rows[300:, 1] = 0.5
        delays.append(RFFMMD().update_many(rows)[0].index - 300)
    assert 0 < np.median(delays) < 30


def test_a_constant_that_steps_is_found():
    assert [change.onset for change in RFFMMD().update_many([7.0] * 500 + [7.001] * 20)] == [500]


@pytest.mark.parametrize("start", range(20, 420, 37))
def test_a_field_that_starts_late_is_watched(start):
    rows = stepped(1500, 2, 1200, size=6, column=1, seed=start)
    rows[:start, 1] = np.nan
    assert [(change.onset, change.fields[0].column) for change in RFFMMD().update_many(rows)] == [(1200, 1)]


@pytest.mark.parametrize("unit", [2.0**-30, 2.0**40, -1])
def test_the_unit_and_direction_do_not_matter(unit):
    rows = stepped(1500, 3, 1000, size=1.5)
    (expected,), (found,) = (RFFMMD().update_many(rows * scale) for scale in (1, unit))
    assert (found.index, found.onset) == (expected.index, expected.onset)


def test_the_widest_rows_work():
    (change,) = RFFMMD().update_many(stepped(500, 2048, 400, size=6, column=1234))
    assert (change.onset, change.fields[0].column) == (400, 1234)


def test_an_old_key_is_small():
    detector, rows = RFFMMD(), noise(100_000, 8)
    rows[::7, 3] = np.nan
    detector.update_many(rows)
    assert len(detector.to_bytes()) <= 24_000
