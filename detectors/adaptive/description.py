"""Turns an event into a `Change`, with what the key's models know: its modes, cycle, schedule and relations."""

import math
from dataclasses import replace

import numpy as np

from detectors.adaptive import features
from detectors.adaptive.incidents import Event
from detectors.adaptive.models import KeyModels
from detectors.adaptive.relations import block_start
from detectors.adaptive.schedule import SLOT_SECONDS, usual_value
from detectors.adaptive.signals import DEVIATIONS_PER_DISTANCE, FINEST
from detectors.adaptive.state import ABSENCE, PER_SECOND, PLAIN, REPEATS, USUAL, Record
from detectors.change import Change, FieldShift, Moments
from detectors.compiled import Floats, unchecked
from detectors.explain import describe_change
from detectors.history import SEEN, History, blocks, recent, row_before

_KINDS = {features.STEP: "dynamics", features.COUPLING: "relation", features.PAIR: "relation"}
# A device that has stopped cycling varies this many times less than it did.
_STOPPED = 3.0
# Rows are off their mode if their median is this many of its deviations from it.
_OFF_MODE = 3.0


def describe_event(
    event: Event, models: KeyModels, history: History, grid: Floats | None, clock_times: Floats
) -> Change:
    """`clock_times` are those of the kept rows, on the device's own clock."""
    key, fields, leading = models.index, len(models.fields), event.findings[event.leader]
    column = event.leader if grid is None and event.leader < fields and leading.test != ABSENCE else None
    onset, stamp = row_before(history, key, event.rows, column)
    threshold = models.log_arl
    found = Change(
        index=int(history.marks[key, SEEN]) - 1,
        onset=onset,
        statistic=threshold + float(leading.margin),
        threshold=threshold,
        onset_stamp=stamp,
        incident=event.incident,
        ends=event.incident if event.ends else None,
        cause=event.cause,
    )
    weights = event.findings["evidence"][:fields].copy()
    kinds = [_kind(models, finding) for finding in event.findings[:fields]]
    # A step moves every feature of the value, and any of them may be the first to show it.
    stepped = (
        models.signal[leading.feature] == features.VALUE
        and leading.test != REPEATS
        and abs(event.step) > max(0.5, 4 / event.rows**0.5)
    )
    kind = "level" if stepped else _kind(models, leading)
    if event.leader < fields:
        kinds[event.leader] = kind
        weights[event.leader] = weights.max() * (1 + 1e-6)
    elif grid is not None:
        weights[0], kinds[0] = np.inf, kind
    else:
        weights[:] = 0
    change = describe_change(found, history, key, event.since, grid, weights, kinds)
    if not change.fields:
        return change
    details = _Details(models, history, event, change, clock_times)
    shifts, sizes = zip(*map(details.of, change.fields), strict=True)
    # A cycle stopped when its last run began.
    if shifts[0].kind == "stopped" and event.rows != (run := event.runs[event.leader][1]) > 0:
        return describe_event(event._replace(rows=run), models, history, grid, clock_times)
    return replace(change, fields=shifts, magnitude=change.magnitude if sizes[0] is None else sizes[0])


def _kind(models: KeyModels, finding: Record) -> str:
    if finding.test == ABSENCE:
        return "missing"
    if finding.test == REPEATS:
        return "stuck"
    signal, design = int(models.signal[finding.feature]), models.plan.design
    if signal >= features.LAGS or signal in _KINDS:
        return _KINDS.get(signal, "dynamics")
    if signal == features.VALUE and design["frequency"].ravel()[finding.feature] > 1:
        return "shape"
    if design["phase"].ravel()[finding.feature]:
        return "spread" if signal == features.VALUE else "shape"
    return "level"


class _Details:
    """Each method returns the field's shift in its own terms with its size in deviations, or None."""

    def __init__(self, models: KeyModels, history: History, event: Event, change: Change, clock_times: Floats) -> None:
        self.models, self.history, self.event, self.change = models, history, event, change
        self.all_rows, self.stamps = recent(history, models.index)
        changed = min(change.index + 1 - change.onset, len(self.stamps))
        self.rows, self.clock_times = self.all_rows[-changed:], clock_times[-changed:]
        steps = np.diff(self.stamps)
        self.interval = float(np.median(steps)) if len(steps) and np.median(steps) > 0 else None

    def of(self, shift: FieldShift) -> tuple[FieldShift, float | None]:
        field, finding = self.models.fields[shift.column], self.event.findings[shift.column]
        signal = self.models.signal[finding.feature]
        found: tuple[FieldShift, float | None] | None
        if field.reading != PLAIN and finding.test != ABSENCE:
            found = self._rate(shift, field)
        elif self.event.cause != "change" or not finding.evidence:
            found = None
        elif finding.test == ABSENCE:
            found = self._duration(shift, "missing", field.gap, field.longest_gap), 0.0
        elif signal == features.RELATION:
            found = self._relation(shift, field)
        elif features.SCHEDULE <= signal <= features.SWING:
            found = self._schedule(shift, field)
        else:
            found = self._stopped(shift) or self._mode(shift, field) or self._rhythm(shift, field)
        return found or (shift, None)

    def _duration(self, shift: FieldShift, kind: str, rows: float, longest: float) -> FieldShift:
        unit = self.interval or 1.0
        return replace(
            shift, kind=kind, observed=float(rows * unit), expected=float(longest * unit), per_row=not self.interval
        )

    def _stopped(self, shift: FieldShift) -> tuple[FieldShift, float] | None:
        side, run = self.event.runs[shift.column]
        longest = self.models.models[USUAL, shift.column].longest_run[side]
        within = abs(shift.after.mean - shift.before.mean) < 2 * _STOPPED * shift.before.std
        if not (self.models.cycle(shift.column) and run > longest and within):
            return None
        values = self.all_rows[-run:, shift.column]
        values = values[~np.isnan(values)]
        if not len(values) or _STOPPED * np.subtract(*np.quantile(values, [0.85, 0.15])) / 2 > shift.before.std:
            return None
        return self._duration(shift, "stopped", run, longest), float(run / max(longest, 1))

    def _mode(self, shift: FieldShift, field: Record) -> tuple[FieldShift, float] | None:
        known, values = field.mode_count > 0, self.rows[:, shift.column]
        if known.sum() < 2 or not self.models.cycle(shift.column):
            return None
        centres, values = field.centre + field.scale * field.mode_centre[known].astype(float), values[~np.isnan(values)]
        noises = field.scale * (DEVIATIONS_PER_DISTANCE * field.mode_scale[known].astype(float) + FINEST)
        nearest, best = np.abs(values[:, None] - centres).argmin(1), None
        for mode in np.flatnonzero(np.bincount(nearest, minlength=1) >= 3).tolist():
            level = float(np.median(values[nearest == mode]))
            size, apart = abs(level - centres[mode]) / noises[mode], np.sort(np.abs(centres - centres[mode]))[1]
            if size > (best[1] if best else _OFF_MODE) and apart > 2 * _OFF_MODE * noises[mode]:
                best = replace(shift, kind="mode", observed=level, expected=float(centres[mode])), float(size)
        return best

    def _rhythm(self, shift: FieldShift, field: Record) -> tuple[FieldShift, None] | None:
        cycle, lasted = self.models.cycle(shift.column), self.change.index - self.change.onset
        still_cycles = shift.after.std * _STOPPED > shift.before.std > shift.after.std / _STOPPED
        modal = (field.mode_count > 0).sum() > 1 and _STOPPED * field.scale * field.mode_scale.max() < shift.before.std
        return (replace(shift, kind="rhythm"), None) if 0 < cycle < lasted and still_cycles and modal else None

    def _relation(self, shift: FieldShift, field: Record) -> tuple[FieldShift, float] | None:
        fields, slopes = self.models.fields, self.models.state.slopes[self.models.index, shift.column].astype(float)
        first = block_start(shift.column, len(slopes), len(fields))
        part = slice(first, first + len(slopes))
        scales = np.where(fields["scale"][part] > 0, fields["scale"][part], 1)
        z = np.clip((self.rows[:, part] - fields["centre"][part]) / scales, -1e15, 1e15)
        residuals = np.where(np.isnan(z), fields["latest"][part, 0], z) @ slopes - field.intercept
        if np.isnan(self.rows[:, shift.column]).all():
            return None
        products = self.models.state.products[self.models.index, part]
        squares = products[np.arange(len(slopes)), np.arange(len(slopes))]
        influence = np.abs(slopes) * np.sqrt(
            np.maximum(squares - products[:, -1] ** 2 / self.models.key.fitted_rows, 0)
        )
        influence[shift.column - first] = -1
        shift = replace(shift, kind="relation", other=first + int(influence.argmax()))
        offset, size = float(np.median(residuals)), float(np.sqrt(np.median(residuals**2)) / field.residual_scale)
        if abs(offset) < float(np.median(np.abs(residuals - offset))):
            return shift, size
        level = float(np.nanmedian(self.rows[:, shift.column]))
        return replace(shift, observed=level, expected=level - offset * float(field.scale)), size

    def _schedule(self, shift: FieldShift, field: Record) -> tuple[FieldShift, float] | None:
        """Compares the part of the changed rows that is farthest from the profile, in the direction that most are."""
        known = np.isfinite(self.clock_times) & ~np.isnan(self.rows[:, shift.column])
        if not known.any():
            return None
        values, slots = self.rows[known, shift.column], (self.clock_times[known] // SLOT_SECONDS).astype(int).tolist()
        compressed = 2 * np.arcsinh((values - field.centre) / (field.scale or 1) / 2)
        profiles = self.models.state.profiles[self.models.index, shift.column]
        profile = np.array(
            [unchecked(usual_value, profiles, *row) for row in zip(slots, compressed.tolist(), strict=True)]
        )
        usual, residuals = field.centre + field.scale * 2 * np.sinh(profile / 2), compressed - profile
        far = np.abs(residuals) >= np.median(np.abs(residuals))
        far &= np.sign(residuals) == np.sign(np.sign(residuals[far]).sum() + 0.5)
        noise = DEVIATIONS_PER_DISTANCE * self.models.state.schedules[self.models.index, shift.column].noise + FINEST
        if not far.any():
            return None
        observed, expected = float(np.median(values[far])), float(np.median(usual[far]))
        return replace(shift, kind="schedule", observed=observed, expected=expected), float(
            np.median(np.abs(residuals[far])) / noise
        )

    def _rate(self, shift: FieldShift, field: Record) -> tuple[FieldShift, float] | None:
        """From the rises between rows, or between the means of blocks where the rows are no longer kept."""
        per_second, onset, stop = field.reading == PER_SECOND, self.change.onset, self.change.index + 1

        def moments(first: int, last: int) -> Moments:
            kept = slice(max(first - 1 - stop + len(self.stamps), 0), max(last - stop + len(self.stamps), 0))
            values, places, rows = (
                self.all_rows[kept, shift.column],
                np.arange(len(self.stamps), dtype=float)[kept],
                1.0,
            )
            places, older = (
                self.stamps[kept] if per_second else places,
                blocks(self.history, self.models.index, first, last, longest_first=False),
            )
            if len(values) < min(last - first, 24) and len(older.start) > 1:
                values, rows = older.moments.mean[:, shift.column], float(older.length.min())
                places = (older.start + older.length / 2) * ((self.interval or 1) if per_second else 1)
            present = ~np.isnan(values)
            rises, elapsed = np.diff(values[present]), np.diff(places[present])
            rates = (rises / np.where(elapsed > 0, elapsed, np.nan))[(rises >= 0) & (elapsed > 0)]
            return (
                Moments(float(rates.mean()), float(rates.std() * rows**0.5))
                if len(rates)
                else Moments(math.nan, math.nan)
            )

        before, after = moments(self.event.since, onset), moments(onset, stop)
        size = abs(after.mean - before.mean) / (before.std or abs(before.mean) / 1000 or 1.0)
        return replace(shift, kind="rate", before=before, after=after, per_row=not per_second), float(
            np.nan_to_num(size)
        )
