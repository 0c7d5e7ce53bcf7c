"""How far the default detectors' alarms can be trusted: how often they are false, how soon they come, what they say."""

import numpy as np

from benchmarks.laws import CURVES, HARD_SENSORS, SENSORS, white
from benchmarks.machines import MACHINES
from detectors import RFFMMD, FunctionalCUSUM
from detectors.adaptive.features import LAGS

CHANGES = {
    "+1": lambda values: values + 1,
    "+3": lambda values: values + 3,
    "×2": lambda values: 2 * values,
    "÷3": lambda values: values / 3,
    "stuck": lambda values: 0 * values,
}
AFTER = 1500


def false_alarms(rng):
    print("law | alarms where 40 are promised: young keys | old keys")
    for name, law in (SENSORS | HARD_SENSORS).items():
        counts = (
            sum(len(RFFMMD(arl).update_many(law(rng, rows, 3))) for _ in range(keys))
            for arl, keys, rows in ((5000, 100, 2000), (100_000, 40, 100_000))
        )
        print(name, *counts, sep=" | ", flush=True)
    print("curves | keys that alarm where 5% are promised")
    for name, law in CURVES.items():
        keys = (FunctionalCUSUM(training=50, alpha=0.05, horizon=500) for _ in range(400))
        print(f"{name} | {np.mean([bool(key.update_many(law(rng, 550, 80))) for key in keys]):.1%}", flush=True)


def first_changes(rng, change, age, runs):
    """One of eight fields changes. Gives each run's delay, its onset's error, and whether that field came first."""
    for run in range(runs):
        rows = white(rng, age + AFTER, 8)
        rows[age:, run % 8] = change(rows[age:, run % 8])
        found = next((one for one in RFFMMD().update_many(rows) if one.index >= age), None)
        yield (
            (found.index - age + 1, abs(found.onset - age), found.fields[0].column == run % 8)
            if found
            else (np.inf,) * 3
        )


def changes(rng, ages=(100, 300, 1000, 10_000)):
    print("change", *(f"median delay at row {age:,}" for age in ages), "right field", "onset: 90% within", sep=" | ")
    for name, change in CHANGES.items():
        runs = [np.array(list(first_changes(rng, change, age, 200))) for age in ages]
        found = np.vstack(runs)[np.isfinite(np.vstack(runs)[:, 0])]
        medians = (f"{np.median(one[:, 0]):.0f}" for one in runs)
        onset = np.quantile(runs[-1][:, 1], 0.9, method="higher")
        print(name, *medians, f"{found[:, 2].mean():.1%}", f"{onset:.0f}", sep=" | ", flush=True)


def alarm_rows(rows, times, fourier):
    """Without `fourier`, only the features that are nearly linear in their signal are tested."""
    bank = RFFMMD().bank(rows.shape[1])
    if not fourier:
        design = bank.plan.design
        curved = (design["phase"] > 0) | (design["frequency"] > 0.5) | (design["signal"] >= LAGS)
        design["penalty"][np.stack([curved] * 2, 1)] = np.inf
    return [at for at, change in bank.update(np.full(len(rows), bank.open()), rows, times) if change.ends is None]


def machines(rng, devices=20):
    print("machine | alarms a device while learning | false after that | faults found | found without Fourier features")
    for name, machine in MACHINES.items():
        counts = np.zeros((devices, 2, 3))
        for device in counts:
            times, rows, fault = machine.run(rng)
            edges = [times[0], times[0] + machine.learning, fault, np.inf]
            device[:] = [np.histogram(times[alarm_rows(rows, times, on)], edges)[0] for on in (True, False)]
        found = (counts[:, :, 2] > 0).sum(0)
        print(name, f"{counts[:, 0, 0].mean():.1f}", int(counts[:, 0, 1].sum()), *found, sep=" | ", flush=True)


def without_fourier_features(rng, runs=40, age=2000):
    print("one field's change | median delay | without Fourier features")
    humps = {"two humps": lambda values: 0.9 * np.sign(values) + 0.44 * rng.standard_normal(values.shape)}
    for name, change in (CHANGES | humps).items():
        delays = []
        for _ in range(runs):
            rows, times = white(rng, age + AFTER, 1), np.full(age + AFTER, np.nan)
            rows[age:] = change(rows[age:])
            firsts = ([at - age + 1 for at in alarm_rows(rows, times, on) if at >= age] for on in (True, False))
            delays.append([min(found, default=np.inf) for found in firsts])
        print(name, *np.quantile(delays, 0.5, axis=0, method="higher"), sep=" | ", flush=True)


if __name__ == "__main__":
    machines(np.random.default_rng(3))
    without_fourier_features(np.random.default_rng(4))
    changes(np.random.default_rng(5))
    false_alarms(np.random.default_rng(6))
