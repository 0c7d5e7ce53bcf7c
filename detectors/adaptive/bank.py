"""The adaptive method's work between compiled calls."""

import math
from functools import lru_cache

import numpy as np

from detectors import format_1
from detectors.adaptive import monitor, relations
from detectors.adaptive.baseline import as_fields, learn_baseline
from detectors.adaptive.counters import choose_reading, is_misread
from detectors.adaptive.curves import COSINES, Projection, emphasis, no_projection, projection_for
from detectors.adaptive.description import describe_event
from detectors.adaptive.features import LAGS, LEVEL_FEATURE, RELATION, draw_projections, group_count, make_design
from detectors.adaptive.incidents import Incidents
from detectors.adaptive.models import KeyModels
from detectors.adaptive.state import CURRENT, FINDING, GROUP, PLAIN, AdaptiveState, Size, blank_state
from detectors.adaptive.tails import SCRATCH
from detectors.adaptive.variance import CURVE_LEVELS
from detectors.bank import Bank, Context
from detectors.change import Change
from detectors.compiled import Floats, Ints, unchecked
from detectors.history import SEEN, begin_regime, between, has_steady_trend, recent
from detectors.settings import Settings

# Rows of this many fields have a pool, which gets this share of the false alarms.
_LEAST_POOLED, _POOL_SHARE = 4, 1 / 3
# Regressions and mean curves are fitted again each time that their rows have grown by this factor.
_REFIT_GROWTH = 2
# A curve is often a day or a year, so there are few, and noise that is slow over hundreds of them is a change.
_CURVE_EXPERIENCE = 500


@lru_cache(maxsize=64)
def _projection(grid: bytes | None) -> Projection:
    """Banks can share it, because its working space is used only within one compiled call."""
    return no_projection() if grid is None else projection_for(np.frombuffer(grid))


def _size(settings: Settings, fields: int, points: int) -> Size:
    groups = 1 if points else group_count(fields, settings.frequencies)
    return Size(
        fields=fields,
        channels=fields + (fields >= _LEAST_POOLED),
        groups=groups,
        # The longest tail is 6 × 4^(levels − 1) rows: 1,536 for wide rows, and more than a day at 1 Hz for narrow ones.
        levels=8 if fields <= 4 else 5,
        training=settings.training,
        lags=64 if groups > 2 else 32,
        block=1 if points else min(fields, relations.BLOCK),
        points=points,
    )


class AdaptiveBank(Bank):
    state: AdaptiveState
    retunable = ("arl", "alpha", "horizon", "min_change")

    def __init__(self, name: str, settings: Settings, width: int, grid: Floats | None, context: Context) -> None:
        super().__init__(name, settings, width, grid, context)
        self._projection = _projection(None if grid is None else grid.tobytes())
        fields = width if grid is None else self._projection.basis.shape[1]
        self._size = size = _size(settings, fields, len(self._projection.weights))
        projections = draw_projections(size.groups, settings.kernel, settings.seed)
        log_arl = math.log(settings.arl or (settings.horizon or 1) / (settings.alpha or 1))
        rule = (log_arl, not (settings.arl or settings.horizon), settings.min_change, grid is not None)
        self.plan = monitor.Plan(
            rule=np.array([rule], monitor.RULE),
            design=make_design(fields, size.groups),
            projections=projections,
            penalties=self._penalties(),
            findings=np.zeros(size.channels, FINDING),
            scratch=np.zeros(1, SCRATCH),
            signals=np.zeros((fields, LAGS + len(projections)), np.float32),
            row=np.zeros(fields, np.float32),
            steps=np.zeros(fields, np.float32),
            features=np.zeros((2, size.groups, GROUP), np.float32),
            numbers=np.zeros(max(CURVE_LEVELS, settings.training)),
        )
        self._clock: tuple[Floats, Floats] = (np.zeros(0), np.zeros(0))

    def _penalties(self) -> Floats:
        fields, cosines = self._size.fields, min(COSINES, len(self._projection.basis))
        shares = np.ones(fields) if self.grid is None else emphasis(cosines, fields)
        shares[list(self.context.inputs if self.grid is None else ())] = 0
        shares = np.r_[shares / max(shares.sum(), 1), [_POOL_SHARE] * (self._size.channels - fields)]
        with np.errstate(divide="ignore"):
            penalties: Floats = -np.log(shares)
        return penalties

    def _blank(self, keys: int) -> AdaptiveState:
        return blank_state(keys, self._size)

    def _advance(self, keys: Ints, rows: Floats, stamps: Floats, start: int, live: bool = True) -> int:
        times = stamps
        if self.context.local_time:
            # A batch that goes on after a decision keeps the times that were worked out at its start.
            if not start or self._clock[0] is not stamps:
                self._clock = stamps, self._clock_times(stamps)
            times = self._clock[1]
        arguments = (self.history, self.state, self.plan, self._projection, keys, rows, stamps, times, start, live)
        return int(unchecked(monitor.advance, *arguments))

    def _clock_times(self, stamps: Floats) -> Floats:
        return np.ascontiguousarray(self.context.local_time(stamps), float) if self.context.local_time else stamps

    def _attend(self, key: int) -> Change | None:
        own = self.state.keys[key]
        if self.grid is not None and not own.has_baseline:
            self._train_curves(key, self.grid)
            return None
        if self.grid is None:
            self._reread_counters(key)
        change, is_open = None, own.incident or self.plan.findings["margin"].max() > 0
        if is_open and (event := (incidents := self._incidents(key)).decide(self.plan.findings)):
            times = self._clock_times(recent(self.history, key)[1])
            change = describe_event(event, incidents.models, self.history, self.grid, times)
        if self.grid is not None and own.rows >= own.refit_at:
            self._refit_baseline(key)
        elif self._size.block > 1 and own.fitted_rows >= max(own.refit_at, relations.FIRST_REFIT):
            self._refit_relations(key)
        return change

    def _incidents(self, key: int) -> Incidents:
        models, set_points = KeyModels(self.state, self.plan, key), self.context.set_points and self.grid is None

        def trends(at: int) -> bool:
            is_plain = self.grid is None and at < self.width and models.fields[at].reading == PLAIN
            return is_plain and has_steady_trend(self.history, key, at)

        return Incidents(models, self.rows_seen(key) - 1, self.settings.training, set_points, trends)

    def is_warming(self, key: int) -> bool:
        return bool(self.state.fields[key]["values"].max() < self.settings.training)

    def _gauge(self, key: int) -> tuple[float, float]:
        models, channels = KeyModels(self.state, self.plan, key), self.state.channels[key]
        findings = models.assess(np.flatnonzero(channels["clock"] > channels["tested_from"]), 2**40)
        # A tail that is past the threshold between two tests has raised nothing yet.
        return max(models.log_arl + min(float(findings["margin"].max(initial=-np.inf)), 0.0), 0.0), models.log_arl

    def accept(self, key: int) -> None:
        self._incidents(key).accept()

    def forget_presence(self, key: int) -> None:
        self._incidents(key).forget_presence()

    def _reread_counters(self, key: int) -> None:
        fields = self.state.fields[key]
        for at in np.flatnonzero((fields["rises"] > 4 * fields["falls"]) | (fields["reading"] != PLAIN)).tolist():
            if fields[at].present >= self.settings.training and unchecked(is_misread, fields[at]):
                rows, stamps = recent(self.history, key)
                kept = {name: fields[at][name] for name in ("raw", "raw_time", "rises", "falls", "present", "missed")}
                kept["reading"] = choose_reading(rows[:, at], stamps) if fields[at].reading == PLAIN else PLAIN
                fields[at] = self.state.schedules[key, at] = self.state.profiles[key, at] = 0
                for name, value in kept.items():
                    fields[at][name] = value
                self._incidents(key).forget(at)
                self._forget_relations(key)

    def _forget_relations(self, key: int) -> None:
        state = self.state
        state.products[key] = state.slopes[key] = state.fields[key]["residual_scale"] = 0
        state.keys[key].fitted_rows = state.keys[key].refit_at = 0

    def _refit_relations(self, key: int) -> None:
        state, own = self.state, self.state.keys[key]
        own.refit_at = own.fitted_rows * _REFIT_GROWTH
        for at in relations.refit(state.fields[key], state.products[key], state.slopes[key], int(own.fitted_rows)):
            state.moments[key, :, at]["age"][:, self.plan.design["signal"] == RELATION] = 0

    def _train_curves(self, key: int, grid: Floats) -> None:
        (curves, stamps), own = recent(self.history, key), self.state.keys[key]
        self.state.baseline[key], self.state.usual_noise[key], own.ragged = learn_baseline(
            curves, grid, self._projection
        )
        self.state.models[key, CURRENT]["experience"] = _CURVE_EXPERIENCE
        own.has_baseline, own.refit_at = True, 2 * len(curves)
        self._advance(np.full(len(curves), key), curves, stamps, 0, live=False)
        self._share_correlation(key)

    def _refit_baseline(self, key: int) -> None:
        """Gaps are filled from the mean curve, so it must be good. The fields' centres move with it."""
        state, own, baseline = self.state, self.state.keys[key], self.state.baseline[key]
        own.refit_at, seen = own.rows + min(own.rows * (_REFIT_GROWTH - 1), 256), self.rows_seen(key)
        sample = between(self.history, key, 0, seen)
        if (np.isnan(baseline) & (sample.size >= self.settings.training)).any() and not own.incident:
            # Points that were missing in training have come.
            for array in state:
                array[key] = 0
            begin_regime(self.history, key, seen)
        elif not (own.ragged or own.incident or state.channels[key]["regime"].any()):
            mean = np.where((sample.size >= self.settings.training) & ~np.isnan(baseline), sample.mean, baseline)
            moved = as_fields(mean[None], baseline, state.usual_noise[key], self._projection)[0]
            state.fields[key]["centre"] -= np.nan_to_num(moved)
            baseline[:] = mean
        self._share_correlation(key)

    def _share_correlation(self, key: int) -> None:
        """Curves are few, but all their fields tell of how one depends on the last."""
        moments, fields = self.state.moments[key, CURRENT, :, 0], self._size.fields
        age, variance = (
            moments["age"][:, LEVEL_FEATURE],
            self.state.spreads[key, CURRENT, :, 0, 0]["variance"][:, LEVEL_FEATURE],
        )
        known = (age >= self.settings.training) & (variance > 1)
        if known[:fields].any():
            own = np.clip(1 - moments["roughness"][known, LEVEL_FEATURE] / (2 * variance[known]), 0, 1)
            own = np.maximum(own, own.mean())
            unbiased = np.minimum(own + (1 + 5 * own) / age[known], 0.999)
            correlation = np.tanh(np.arctanh(unbiased) + 0.5 / np.sqrt(age[known]))
            self.state.models[key, CURRENT]["correlation"] = correlation.max()
            self.state.models[key, CURRENT]["correlation"][known] = correlation

    def _migrate(self, key: int, arrays: list[bytes]) -> None:
        """Learns the kept rows again, and trusts them as far as the noise that was learnt before allows."""
        marks, rows, stamps = format_1.last_rows(self.history, arrays)
        self.history.marks[key], keys, start = marks[SEEN] - len(rows), np.full(len(rows), key), 0
        while start < len(rows) and (start := self._advance(keys, rows, stamps, start) + 1) <= len(rows):
            self.plan.findings["margin"] = -np.inf
            self._attend(key)
        noise = format_1.learnt_noise(arrays, self._size.fields, self.settings.frequencies, self.grid is not None)
        if noise.rows > len(rows):
            models = self.state.models[key, CURRENT, : self._size.fields]
            models["experience"] += noise.rows * (noise.slowness < 2)
            margin = 2 / math.sqrt(noise.rows)
            models["correlation"] = np.where(noise.slowness < 2, np.tanh(np.arctanh(noise.autocorrelation) + margin), 0)
