"""Functional CUSUM as published: the whole curve in the L² norm, and every starting point in the horizon."""

import math
from typing import Any, NamedTuple, cast

import numpy as np

from detectors.bank import Bank, Context, Verdict
from detectors.change import Change
from detectors.compiled import Floats, Ints, Single, Singles, entry
from detectors.grid import quadrature
from detectors.history import REGIME, SEEN, History, describe, recent, record
from detectors.paper.calibration import PATHS, critical_value, null_peaks, training_mean
from detectors.paper.page import boundary, extend
from detectors.settings import Settings
from detectors.windows import Tails, Windows, blank_tails, blank_windows

LONGEST_HORIZON = 5000
_USUAL_HORIZON = 500
_FARTHEST = 1e12  # keeps squared norms finite in single precision
# The horizon's number is 0 while training. The unit is the training curves' typical norm.
_HORIZON, _UNIT, _THRESHOLD, _BOUND = 0, 1, 2, 3


class CUSUMState(NamedTuple):
    gauges: Floats  # [key, gauge]
    mean: Floats  # [key, point]
    peaks: Floats  # [key, path]
    windows: Windows


class CUSUMPlan(NamedTuple):
    roots: Floats  # of the quadrature weights
    training: int
    features: Singles
    tails: Tails
    statistic: Floats  # [1]: set when it crosses the threshold, and 0 at the end of a horizon


@entry
def _advance(
    history: History, state: CUSUMState, plan: CUSUMPlan, keys: Ints, rows: Floats, stamps: Floats, start: int
) -> int:
    z, horizon = plan.features, state.windows.sums.shape[2]
    for at in range(start, len(rows)):
        key, row = keys[at], rows[at]
        record(history, key, row, stamps[at])
        gauges = state.gauges[key]
        if gauges[_HORIZON] == 0:
            if history.marks[key, SEEN] - history.marks[key, REGIME] >= plan.training:
                return at
            continue
        for p in range(len(row)):
            value = (row[p] - state.mean[key, p]) * plan.roots[p] / gauges[_UNIT]
            z[p] = 0 if np.isnan(value) else Single(min(max(value, -_FARTHEST), _FARTHEST))
        t = state.windows.filled[key, 0] + 1
        scale = boundary(t, plan.training)
        limit = gauges[_THRESHOLD] * scale
        gauges[_BOUND] = extend(state.windows, key, z, stamps[at], gauges[_BOUND], limit, plan.tails)
        if gauges[_BOUND] > limit or t == horizon:
            plan.statistic[0] = gauges[_BOUND] / scale if gauges[_BOUND] > limit else 0
            return at
    return len(rows)


class PaperCUSUMBank(Bank):
    def __init__(self, name: str, settings: Settings, width: int, grid: Floats, context: Context) -> None:
        super().__init__(name, settings, width, grid, context)
        self._points, self._horizon = grid, settings.horizon or _USUAL_HORIZON
        self._plan = CUSUMPlan(
            roots=np.sqrt(quadrature(grid)),
            training=settings.training,
            features=np.zeros(width, np.float32),
            tails=blank_tails(1, self._horizon, width),
            statistic=np.zeros(1),
        )

    def _blank(self, keys: int) -> CUSUMState:
        windows = blank_windows(keys, 1, self._horizon, self.width)
        return CUSUMState(np.zeros((keys, 4)), np.zeros((keys, self.width)), np.zeros((keys, PATHS)), windows)

    def _advance(self, keys: Ints, rows: Floats, stamps: Floats, start: int) -> int:
        return _advance(self.history, self.state, self._plan, keys, rows, stamps, start)

    def is_warming(self, key: int) -> bool:
        return not self.state.gauges[key, _HORIZON]

    def _gauge(self, key: int) -> tuple[float, float]:
        count, (_, unit, limit, _) = self.state.windows.filled[key, 0], self.state.gauges[key].tolist()
        sums = self.state.windows.sums[key, 0, :count][::-1].cumsum(0, float)
        peak = np.linalg.norm(sums, axis=1).max(initial=0)
        return float(peak * unit / cast(Any, boundary).py_func(count, self.settings.training)), limit * unit

    def _attend(self, key: int) -> Change | None:
        gauges = self.state.gauges[key]
        if gauges[_HORIZON] == 0:
            self._train(key)
        elif self._plan.statistic[0]:
            gauges[_HORIZON] = 0
            return self._report(key, self._verdict(key))
        gauges[_HORIZON] += 1
        gauges[_THRESHOLD] = critical_value(self.state.peaks[key], self._level(gauges[_HORIZON]))
        gauges[_BOUND] = self.state.windows.filled[key] = self.state.windows.sums[key] = 0
        return None

    def _verdict(self, key: int) -> Verdict:
        """The onset is where the standardised sum peaks; the plain one favours long tails, and so is early."""
        tails, count = self._plan.tails, self.state.windows.filled[key, 0]
        best = np.argmax((tails.sums[:count].astype(float) ** 2).sum(1) / tails.lengths[:count])
        _, unit, limit, _ = self.state.gauges[key]
        return Verdict(int(tails.lengths[best]), tails.stamps[best], self._plan.statistic[0] * unit, limit * unit)

    def _train(self, key: int) -> None:
        curves, _ = recent(self.history, key)
        centre = describe(curves).mean
        residuals = np.nan_to_num(curves - centre) * self._plan.roots
        unit = self.state.gauges[key, _UNIT] = math.sqrt((residuals**2).sum() / len(curves)) or 1.0
        # Curves with no noise have a threshold of 0, which the smoother's bias would cross.
        self.state.mean[key] = (
            training_mean(self._points, curves, self.settings.bandwidth) if residuals.any() else centre
        )
        self.state.peaks[key] = null_peaks(
            residuals / unit, self._horizon, self.settings.calibration, self.settings.seed
        )

    def _level(self, number: float) -> float:
        """The chance of a false alarm allowed in the horizon with this number, counted from 1."""
        if self.settings.alpha is None:
            return -math.expm1(-self._horizon / (self.settings.arl or math.inf))
        # With no horizon given, alpha covers all time, and Σ 1 / (j (j + 1)) = 1 spreads it.
        return self.settings.alpha / (1 if self.settings.horizon else number * (number + 1))
