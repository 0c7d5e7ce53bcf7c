"""Online RFF-MMD as published: alarm when √(k(n−k)/n) ‖mean z of the last k − mean z of the rest‖ > λ.

Every split between windows is judged on every row, before equal windows merge. Since ‖z‖ = 1, a statistic far below
λ cannot reach it for some rows, and is not computed again until it could. That changes no result, and keeps the cost
of a row from growing with n.
"""

import math
from typing import NamedTuple

import numpy as np

from detectors.bank import Bank, Context, Verdict
from detectors.change import Change
from detectors.compiled import Floats, Ints, Single, Singles, entry, inline, kernel
from detectors.fourier import draw_frequencies, fourier_features
from detectors.history import REGIME, SEEN, History, describe, recent, record
from detectors.settings import Settings
from detectors.windows import Tails, Windows, blank_tails, blank_windows, push, scan

_LEVELS = 44  # 500 years at a thousand rows a second
_FARTHEST = 1e6  # bandwidths from the centre; keeps phases finite in single precision
_COUNT, _HORIZON_END = 0, 1
_LENGTH, _STAMP, _STATISTIC, _THRESHOLD = 0, 1, 2, 3


class RFFState(NamedTuple):
    clock: Ints  # [key, (n, the n at which the horizon ends)]
    bandwidth: Floats  # [key, 1]; 0 until it is known
    centre: Floats  # [key, column]
    latest: Singles  # [key, column]: the last value seen, which stands in for a missing one
    total: Floats  # [key, feature]
    due: Ints  # [key, level]: the n at which the split before that level's window could first cross λ
    windows: Windows


class RFFPlan(NamedTuple):
    frequencies: Singles
    arl: float  # 0 under alpha
    alpha: float
    horizon: int  # 0 for none
    training: int
    features: Singles
    tails: Tails
    verdict: Floats


@entry
def threshold(n: int, arl: float, alpha: float) -> float:
    """The paper's two theorems: for a mean run length of at least `arl`, or with `arl` 0, for a level `alpha`."""
    if arl:
        return math.sqrt(2) + math.sqrt(2 * math.log(4 * arl * math.log2(2 * arl)))
    exponent = math.log(n / alpha) + 2 * math.log(math.log2(n)) + math.log(math.log2(2 * n))
    return math.sqrt(2) + math.sqrt(2 * exponent)


@kernel
def _judge(plan: RFFPlan, tail: int, total: Floats, n: int) -> int:
    """Tests one split, noting it in the verdict if it is the strongest to cross. Returns the n when it is next due.

    With m = n − k and D = the tail's sum − k × the mean before it, the statistic is ‖D‖ √(m / kn). A row adds at
    most 2 to ‖D‖, the factor only shrinks and λ never does.
    """
    k, sums = plan.tails.lengths[tail], plan.tails.sums[tail]
    ratio, squares = k / (n - k), 0.0
    for f in range(len(total)):
        squares += (sums[f] - (total[f] - sums[f]) * ratio) ** 2
    distance, factor = math.sqrt(squares / plan.frequencies.shape[1]), math.sqrt(1 / (ratio * n))
    limit = threshold(n, plan.arl, plan.alpha)
    if distance * factor > max(limit, plan.verdict[_STATISTIC]):
        plan.verdict[_LENGTH], plan.verdict[_STAMP] = k, plan.tails.stamps[tail]
        plan.verdict[_STATISTIC], plan.verdict[_THRESHOLD] = distance * factor, limit
    return n + max(1, int((limit / factor - distance) / 2))


@inline
def _step(state: RFFState, plan: RFFPlan, key: int, row: Floats, stamp: float, watch: bool) -> None:
    latest, total, due, z = state.latest[key], state.total[key], state.due[key], plan.features
    for c in range(len(row)):
        if not np.isnan(row[c]):
            if np.isnan(state.centre[key, c]):
                state.centre[key, c] = row[c]
            scaled = (row[c] - state.centre[key, c]) / state.bandwidth[key, 0]
            latest[c] = Single(min(max(scaled, -_FARTHEST), _FARTHEST))
    fourier_features(latest, plan.frequencies, z)
    for f in range(len(z)):
        total[f] += z[f]
    stored = state.clock[key, _COUNT]
    n = state.clock[key, _COUNT] = stored + 1

    # The windows are the binary digits of `stored`. The oldest has nothing before it, so no split.
    longest, level = 0, 0
    while watch and stored >> level > 1:
        if stored >> level & 1 and due[level] <= n:
            longest = 1 + (stored & ((2 << level) - 1))
        level += 1
    if longest:
        level = -1
        for tail in range(1, scan(state.windows, key, z, stamp, longest, plan.tails)):
            level += 1
            while not stored >> level & 1:
                level += 1
            if due[level] <= n:
                due[level] = _judge(plan, tail, total, n)
    level = push(state.windows, key, z, stamp)
    # A merged window starts where its older half did. The statistic is at most 2√k and λ > 3, so a split before
    # the newest row alone never crosses.
    due[level] = due[level - 1] if level else n + 1


@kernel
def _forget(state: RFFState, key: int, horizon: int) -> None:
    state.clock[key, _COUNT], state.clock[key, _HORIZON_END] = 0, horizon
    for f in range(state.total.shape[1]):
        state.total[key, f] = 0
    for level in range(_LEVELS):
        state.windows.filled[key, level] = 0


@entry
def _advance(
    history: History,
    state: RFFState,
    plan: RFFPlan,
    keys: Ints,
    rows: Floats,
    stamps: Floats,
    start: int,
    live: bool,
) -> int:
    """When not `live`, the rows are training rows, which are already in the history and are not judged."""
    plan.verdict[_STATISTIC] = 0
    for at in range(start, len(rows)):
        key, row = keys[at], rows[at]
        if live:
            record(history, key, row, stamps[at])
        if state.bandwidth[key, 0] == 0:
            if history.marks[key, SEEN] - history.marks[key, REGIME] >= plan.training:
                return at
            continue
        _step(state, plan, key, row, stamps[at], live)
        if plan.verdict[_STATISTIC]:
            _forget(state, key, plan.horizon)
            return at
        if plan.horizon and state.clock[key, _COUNT] == state.clock[key, _HORIZON_END]:
            _forget(state, key, plan.horizon)
    return len(rows)


def median_bandwidth(rows: Floats) -> float:
    """σ with 2σ² the median squared distance between rows that differ; 1 if none do."""
    from scipy.spatial.distance import pdist  # slow to import, and the default method never needs it

    distances = pdist(rows[:1000])
    return float(np.median(distances[distances > 0]) / math.sqrt(2)) if distances.any() else 1.0


class PaperRFFBank(Bank):
    def __init__(self, name: str, settings: Settings, width: int, grid: Floats | None, context: Context) -> None:
        super().__init__(name, settings, width, grid, context)
        frequencies = settings.frequencies or 1
        features = 2 * frequencies
        self._plan = RFFPlan(
            frequencies=draw_frequencies(settings.kernel, width, frequencies, settings.seed),
            arl=settings.arl or 0.0,
            alpha=settings.alpha or 0.0,
            horizon=(settings.horizon or 0) if settings.alpha else 0,
            training=1 if settings.bandwidth else settings.training,
            features=np.zeros(features, np.float32),
            tails=blank_tails(_LEVELS, 1, features),
            verdict=np.zeros(4),
        )

    def _blank(self, keys: int) -> RFFState:
        features = len(self._plan.features)
        return RFFState(
            clock=np.zeros((keys, 2), np.int64),
            bandwidth=np.zeros((keys, 1)),
            centre=np.zeros((keys, self.width)),
            latest=np.zeros((keys, self.width), np.float32),
            total=np.zeros((keys, features)),
            due=np.zeros((keys, _LEVELS), np.int64),
            windows=blank_windows(keys, _LEVELS, 1, features),
        )

    def _advance(self, keys: Ints, rows: Floats, stamps: Floats, start: int) -> int:
        return _advance(self.history, self.state, self._plan, keys, rows, stamps, start, True)

    def is_warming(self, key: int) -> bool:
        return not self.state.bandwidth[key, 0] or bool(self.state.clock[key, _COUNT] < 2)

    def _gauge(self, key: int) -> tuple[float, float]:
        n, levels = int(self.state.clock[key, _COUNT]), np.flatnonzero(self.state.windows.filled[key])[:-1]
        k, sums = np.cumsum(2**levels)[:, None], self.state.windows.sums[key, levels, 0].cumsum(0, float)
        squares = k * (n - k) / n * (sums / k - (self.state.total[key] - sums) / (n - k)) ** 2
        statistic = math.sqrt(squares.sum(1).max(initial=0) / self._plan.frequencies.shape[1])
        return statistic, threshold(n, self._plan.arl, self._plan.alpha)

    def _attend(self, key: int) -> Change | None:
        if self.state.bandwidth[key, 0]:
            length, stamp, statistic, limit = self._plan.verdict.tolist()
            return self._report(key, Verdict(int(length), stamp, statistic, limit, int(length) // 2))
        rows, stamps = recent(self.history, key)
        centre = self.state.centre[key] = describe(rows).mean
        self.state.bandwidth[key] = self.settings.bandwidth or median_bandwidth(np.nan_to_num(rows - centre))
        self.state.clock[key, _HORIZON_END] = self._plan.horizon + (0 if self.settings.bandwidth else len(rows))
        _advance(self.history, self.state, self._plan, np.full(len(rows), key), rows, stamps, 0, False)
        return None
