"""Simulated machines that have habits, each with a fault. None of them was used to choose the detector's constants."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks.laws import correlated

HOUR, DAY = 3600, 86_400
MONDAY = 1_704_067_200


class Machine(NamedTuple):
    """`rows` takes a generator, the times, and whether the fault has begun at each. The rest is in seconds."""

    rows: Callable
    interval: float
    learning: float
    fault: float
    allowed: float

    def run(self, rng):
        times = MONDAY + np.arange(0, self.fault + self.allowed, self.interval, dtype=float)
        return times, self.rows(rng, times, times >= MONDAY + self.fault), MONDAY + self.fault


def turns(rng, rows, lengths):
    """Modes 0, 1, … in turn, each for about its length."""
    count = 2 * rows // min(lengths) + len(lengths)
    modes = np.arange(count) % len(lengths)
    return np.repeat(modes, (np.take(lengths, modes) * rng.uniform(0.7, 1.3, count)).astype(int))[:rows]


def freezer(rng, times, broken):
    """It stops running."""
    running = turns(rng, len(times), (900, 500)) * ~broken
    return np.round(3 + running * (110 + rng.normal(0, 3, len(times))) + rng.normal(0, 0.4, len(times)))[:, None]


def kiln(rng, times, broken):
    """Its middle stage runs 8% hot."""
    stage = turns(rng, len(times), (50, 80, 40))
    return (np.take([25, 420, 900], stage) * (1 + 0.08 * broken * (stage == 1)) + rng.normal(0, 3, len(times)))[:, None]


def thermostat(rng, times, broken):
    """A sawtooth that comes to cycle twice as fast."""
    phase = np.cumsum(rng.normal(1, 0.1, len(times)) * (1 + broken) / 90) % 1
    return (19 + 2 * np.minimum(phase / 0.2, (1 - phase) / 0.8) + rng.normal(0, 0.05, len(times)))[:, None]


def office(rng, times, broken):
    """Its lights are on from 07:30 to 19:00 on weekdays, and then stay on."""
    hour, day = times % DAY / HOUR, (times - MONDAY) // DAY % 7
    lit = broken | ((hour >= 7.5) & (hour < 19) & (day < 5))
    return (2 + 9 * lit + rng.normal(0, 0.3, len(times)))[:, None]


def fan(rng, times, broken):
    """Its power follows a speed that wanders, until a blocked filter adds 6%."""
    speed = 1200 + 200 * correlated(0.995)(rng, len(times), 1)[:, 0]
    return np.c_[speed, 0.4 * speed * (1 + 0.06 * broken), 0 * speed + 230] + rng.normal(0, 2, (len(times), 3))


def water_meter(rng, times, broken):
    """A total that wraps, and a leak that doubles its rate."""
    return (rng.poisson(12 * (1 + broken)).cumsum() % 10_000).astype(float)[:, None]


def greenhouse(rng, times, broken):
    """A daily swing under weather, which flattens."""
    swing = 6 * np.sin(2 * np.pi * times / DAY) * np.where(broken, 0.3, 1)
    return (18 + swing + correlated(0.97)(rng, len(times), 1)[:, 0] + rng.normal(0, 0.3, len(times)))[:, None]


MACHINES = {
    "freezer, each second": Machine(freezer, 1, 6 * HOUR, DAY, 2 * HOUR),
    "kiln with three stages": Machine(kiln, 60, DAY, 7 * DAY, 6 * HOUR),
    "thermostat": Machine(thermostat, 20, 6 * HOUR, 3 * DAY, 3 * HOUR),
    "office lights": Machine(office, 600, 15 * DAY, 30 * DAY + 12 * HOUR, 14 * HOUR),
    "fan and its speed": Machine(fan, 10, 6 * HOUR, 2 * DAY, HOUR),
    "water meter": Machine(water_meter, 300, DAY, 14 * DAY, 3 * HOUR),
    "greenhouse, each hour": Machine(greenhouse, HOUR, 7 * DAY, 60 * DAY, 3 * DAY),
}
