"""Takes matched readings through their keys' clocks, folds and banks, a lane at a time."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors import Change
from detectors.compiled import Floats, Ints
from detectors.history import recent
from streams.pipeline import clock
from streams.pipeline.device import Device, Route
from streams.pipeline.lane import Lane, Tap
from streams.pipeline.limits import Crossing, crossings, limits_for
from streams.pipeline.outcome import Tally
from streams.pipeline.roster import Roster
from streams.records.readings import Readings, make_rows, numbered
from streams.records.record import BadRecordError, Shape
from streams.records.times import kafka_seconds


class Finding(NamedTuple):
    position: int
    seconds: float
    device: Device
    shape: Shape
    change: Change


class LimitFinding(NamedTuple):
    """`recent` is as in a `Change`, and `row` is the index of its last row."""

    position: int
    seconds: float
    device: Device
    shape: Shape
    crossings: list[Crossing]
    row: int
    recent: Floats


class _Rows(NamedTuple):
    """Each row's reading, its route, its slot, its time and its values."""

    positions: Ints
    routes: Ints
    slots: Ints
    seconds: Floats
    values: Floats

    def take(self, which: NDArray[Any] | slice) -> "_Rows":
        return _Rows._make(column[which] for column in self)


class Batch:
    """`findings` and `refusals` name each reading by its position in `readings`."""

    def __init__(self, readings: Readings, roster: Roster, tally: Tally, tap: Tap | None) -> None:
        self.readings, self._roster, self._tally, self._tap = readings, roster, tally, tap
        self.arrivals = kafka_seconds(readings.entries["timestamp"])
        self.seconds = np.where(np.isnan(own := readings.entries["seconds"]), self.arrivals, own)
        self.findings: list[Finding | LimitFinding] = []
        self.refusals: dict[int, str] = {}
        self._limit_rules = tuple(rule for rule in roster.stream.rules if rule.has_limit)
        self._crossings: dict[tuple[int, int, Device], list[Crossing]] = {}  # by slot and position, for one lane

    def run(self, positions: Ints, routes: Sequence[Route], route_of: Ints) -> Iterator[None]:
        """The reading at `positions[i]` takes `routes[route_of[i]]`. Yields after each key's slow work."""
        if not len(positions):
            return
        devices, lanes, slots, recipes, unreadable = zip(*routes, strict=True)
        (distinct_lanes, lane_of), (distinct_recipes, recipe_of) = numbered(lanes), numbered(recipes)
        slot_of = np.array(slots)[route_of]
        # A key's state is far larger than its rows, and stays in the processor's cache if they come together.
        order, ends = np.argsort(slot_of.astype(np.uint16), kind="stable"), [len(positions)]
        if len(distinct_lanes) > 1:
            order = order[np.argsort(lane_of[route_of[order]], kind="stable")]
            ends = np.cumsum(np.bincount(lane_of[route_of], minlength=len(distinct_lanes))).tolist()
        for lane, start, end in zip(distinct_lanes, [0, *ends], ends, strict=False):
            if start == end:
                continue
            its = order[start:end]
            rows = self._rows(lane, positions[its], route_of[its], slot_of[its], distinct_recipes, recipe_of, devices)
            self._look_at(rows, devices)
            yield from self._detect(lane, rows, devices)
        if any(unreadable):
            for names, count in zip(unreadable, np.bincount(route_of).tolist(), strict=False):
                for name in names if count else ():
                    self._tally.count_unreadable(name, count)

    def _detect(self, lane: Lane, rows: _Rows, devices: Sequence[Device]) -> Iterator[None]:
        """It stops at each reading that crosses a limit, so that the alarm has the key's rows up to that one."""
        start, size = 0, len(self.readings)
        order = rows.slots * size + rows.positions if self._crossings else rows.slots
        for (slot, position, device), crossed in sorted(self._crossings.items(), key=lambda item: item[0][:2]):
            end = int(np.searchsorted(order, slot * size + position, "right"))
            yield from self._advance(lane, rows.take(slice(start, end)), devices)
            start, seen, shape = end, self._roster.rows(device), device.fields.shape or device.shape
            # A folded key's rows are curves, and the reading belongs to one that is still open.
            row = seen if device.fold else seen - 1
            last = np.empty((0, 2)) if device.fold else np.column_stack(recent(lane.bank.history, slot))
            self.findings.append(
                LimitFinding(position, float(self.seconds[position]), device, shape, crossed, row, last)
            )
            yield
        self._crossings = {}
        yield from self._advance(lane, rows.take(slice(start, None)), devices)

    def _advance(self, lane: Lane, rows: _Rows, devices: Sequence[Device]) -> Iterator[None]:
        for at, change in lane.bank.steps(rows.slots, rows.values, rows.seconds):
            if change:
                device, seconds = devices[rows.routes[at]], float(rows.seconds[at])
                change = replace(change, index=change.index + device.unlearnt, onset=change.onset + device.unlearnt)
                self.findings.append(Finding(int(rows.positions[at]), seconds, device, device.shape, change))
            yield

    def _check_limits(self, rows: _Rows, devices: Sequence[Device]) -> None:
        """Only keys that are past a limit, or lately were, are looked at one by one."""
        shapes, shape_of = numbered(device.fields.shape or device.shape for device in devices)
        is_suspect = np.array([bool(device.breaches) for device in devices])[rows.routes]
        for number in np.unique(shape_of[rows.routes]).tolist():
            its, limits = shape_of[rows.routes] == number, limits_for(self._limit_rules, shapes[number])
            is_suspect[its] |= ((rows.values[its] < limits.low) | (rows.values[its] > limits.high)).any(1)
        for slot in np.unique(rows.slots[is_suspect]).tolist():
            own = rows.take(slice(*np.searchsorted(rows.slots, [slot, slot + 1])))
            device, shape = devices[own.routes[0]], shapes[shape_of[own.routes[0]]]
            device.breaches = device.breaches or {}
            for at, crossing in crossings(device.breaches, limits_for(self._limit_rules, shape).each, own.values):
                self._crossings.setdefault((slot, int(own.positions[at]), device), []).append(crossing)

    def _rows(
        self,
        lane: Lane,
        positions: Ints,
        routes: Ints,
        slots: Ints,
        recipes: list[bytes],
        recipe_of: Ints,
        devices: Sequence[Device],
    ) -> _Rows:
        entries, width = self.readings.entries, lane.columns.shape[1]

        def made(starts: Ints, routes: Ints) -> Floats:
            return make_rows(self.readings.values, starts, recipes, recipe_of[routes])[0].reshape(-1, width)

        rows = _Rows(positions, routes, slots, self.seconds[positions], made(entries["start"][positions], routes))
        times = rows.seconds if self._roster.open_fold else entries["seconds"][positions]
        verdicts = clock.follow(lane.clocks, lane.columns, slots, rows.values, times, self.arrivals[positions])
        if self._limit_rules:
            self._check_limits(rows.take(verdicts != clock.LATE), devices)
        if self._roster.open_fold:
            return self._folded(lane, rows, verdicts, devices)
        if verdicts.any():
            rows = rows.take(verdicts != clock.LATE)
            self._tally.late += len(verdicts) - len(rows.slots)
        if (counts := entries["rows"][rows.positions]).max(initial=1) == 1:
            return rows
        rows = rows.take(np.repeat(np.arange(len(counts)), counts))
        frame = np.arange(len(rows.slots)) - np.repeat(np.cumsum(counts) - counts, counts)
        values = made(entries["start"][rows.positions] + frame * width, rows.routes)
        return rows._replace(seconds=rows.seconds + frame * entries["hop"][rows.positions], values=values)

    def _folded(self, lane: Lane, rows: _Rows, verdicts: NDArray[Any], devices: Sequence[Device]) -> _Rows:
        """A late reading still counts while its period is open, since it goes to its own slot."""
        closing, starts, curves = [], [], []
        columns = rows.routes, rows.seconds, rows.values[:, 0], verdicts == clock.SET_BACK
        for at, (route, *reading) in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
            try:
                if (fold := devices[route].fold) and (curve := fold.add(*reading)):
                    closing.append(at)
                    starts.append(curve[0])
                    curves.append(curve[1])
            except BadRecordError as error:
                self.refusals[int(rows.positions[at])] = str(error)
        values = np.array(curves).reshape(-1, lane.form.width)
        return rows.take(np.array(closing, int))._replace(seconds=np.array(starts), values=values)

    def _look_at(self, rows: _Rows, devices: Sequence[Device]) -> None:
        if self._tap:
            shapes, shape_of = numbered(device.shape for device in devices)
            keys, shape_of = [device.key for device in devices], shape_of[rows.routes]
            for number in np.unique(shape_of).tolist():
                its = rows.take(shape_of == number)
                offsets = self.readings.entries["offset"][its.positions].tolist()
                self._tap(shapes[number], [keys[at] for at in its.routes.tolist()], its.values, its.seconds, offsets)
        if self._roster.may_tell and (missing := np.isnan(rows.values)).any():
            told = "key %r sent no value for %r; the field counts as missing, and the others are still watched"
            for column in np.flatnonzero(missing.any(0)).tolist():
                device = devices[rows.routes[missing[:, column].argmax()]]
                if not device.shape.names:
                    break
                name = device.shape.names[column][:80]
                self._roster.tell(("missing", name), logging.INFO, told, device.key, name)
