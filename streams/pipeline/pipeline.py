"""Turns one partition's readings into alarms and dead letters."""

import logging
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from operator import attrgetter

import numpy as np

from detectors import Bank
from detectors.compiled import Ints
from streams.alarms.dead_letter import DeadLetter
from streams.alarms.notice import Point
from streams.alarms.silence import Silence, make_silence
from streams.config import StreamConfig
from streams.formats.reader import Reader
from streams.pipeline.batch import Batch
from streams.pipeline.device import Device, Place, Route
from streams.pipeline.fields import rules_of
from streams.pipeline.lane import Tap
from streams.pipeline.mutes import follow_mutes, is_muted
from streams.pipeline.outcome import Outcome, Tally
from streams.pipeline.raising import raised
from streams.pipeline.repartition import from_new_origins
from streams.pipeline.roster import Load, Roster
from streams.records.readings import Readings, distinct
from streams.records.record import BadRecordError, Original, Record, Shape
from streams.records.times import format_time

NO_ROOM = "a new key, and the worker already holds max_keys of them"
_MOST_ROUTES = 64  # that a key remembers
_READINGS_BETWEEN_PAUSES = 64


class Pipeline:
    """A key's readings count in the order in which they are given, apart from those that its clock shows to be late.

    A reading that a key's state already holds is skipped, so records may be given again after a restart. The result
    does not depend on how they are cut into batches.
    """

    def __init__(
        self, stream: StreamConfig, partition: int = 0, load: Load | None = None, tap: Tap | None = None, era: int = 0
    ) -> None:
        self.stream, self.partition, self._tap = stream, partition, tap
        self.roster, self.tally, self._rules = Roster(stream, load, era), Tally(), rules_of(stream)
        self.room = math.inf  # for new keys
        self.trusts_offsets = True  # to name one record each
        # Once a call has brought this many bytes of state into memory, other keys' readings are left in `put_off`.
        self.most_growth = math.inf
        self.put_off: Readings | None = None
        self.mutes: Sequence[str] = ()  # patterns of keys

    def __len__(self) -> int:
        return len(self.roster.devices)

    def __contains__(self, key: bytes) -> bool:
        return key in self.roster.devices

    def keys(self) -> list[bytes]:
        return list(self.roster.devices)

    def peek(self, key: bytes) -> tuple[Shape, Bank, int] | None:
        return self.roster.peek(key)

    def rows_seen(self) -> dict[bytes, int]:
        return {key: self.roster.rows(device) for key, device in self.roster.devices.items()}

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self.stream, self.stream.kind)

    def process(self, records: Sequence[Record], now: float = 0) -> Outcome:
        """Decodes and applies records that need no schema registry."""
        readings, problems = self._reader.read(records)
        outcome = self.apply(readings, now)
        outcome.dead_letters.extend(letters_for(readings, problems))
        outcome.dead_letters.sort(key=attrgetter("record.offset"))
        return outcome

    def apply(self, readings: Readings, now: float = 0) -> Outcome:
        outcome = Outcome([], [])
        deque(self.steps(readings, outcome, now), maxlen=0)
        return outcome

    def steps(self, readings: Readings, outcome: Outcome, now: float) -> Iterator[None]:
        """`apply`, with a pause after each key's slow work. Until it ends, no state is fit to be saved."""
        self.put_off = None
        if not len(readings):
            return
        roster, offsets = self.roster, readings.entries["offset"]
        first, last, is_repartitioned = int(offsets[0]), int(offsets[-1]), readings.entries["origin"][0] >= 0
        if first <= roster.highest and not is_repartitioned:
            readings = self._at_new_offsets(readings)
        roster.highest = max(roster.highest, last)
        given, waiting = readings, list[int]()
        devices = list(map(roster.devices.get, readings.keys))
        if roster.cached < len(roster.devices):
            yield from self._restore(readings, devices, waiting)
            readings = _without(readings, waiting)
        origins: Iterable[tuple[int, int, Place]] = ()
        if is_repartitioned:
            readings, origins = from_new_origins(readings, [device.origins if device else None for device in devices])
        if self.stream.silence_seconds:
            for heard in _heard(readings, devices):
                roster.close_silence(heard, "heard")
        if self.mutes or roster.may_have_muted:
            yield from follow_mutes(roster, _heard(readings, devices), self.mutes)
        batch = Batch(readings, roster, self.tally, self._tap)
        yield from self._run(batch, devices, waiting)
        if waiting:
            self.put_off = given.take(np.isin(given.entries["key"], waiting))
            last = int(self.put_off.entries["offset"][0])
        left = set(waiting)
        for key, partition, place in origins:
            if key not in left and (device := devices[key]):
                device.origins = device.origins or {}
                device.origins[partition] = place
        roster.applied(devices, _without(readings, waiting).entries, last, now)
        outcome.dead_letters.extend(_letter(readings, *refusal) for refusal in sorted(batch.refusals.items()))
        for finding in batch.findings:
            roster.changed(finding.device)
        applied = [None if key in left else device for key, device in enumerate(devices)] if left else devices
        outcome.alarms.extend(
            raised(self.stream, self.partition, roster.detector.name, readings, applied, batch.findings)
        )

    def silences(self, now: float, offset: int) -> list[tuple[bytes, Silence]]:
        """A notice for each key that has newly been quiet too long. Records up to `now` must have been given."""
        notices = []
        if seconds := self.stream.silence_seconds:
            for device in self.roster.quiet_since(now - seconds):
                if device.noticed != device.heard and not is_muted(device.key, self.mutes):
                    time = format_time(device.newest / 1000) if device.newest >= 0 else None
                    last = Point(self.roster.rows(device) - 1, time)
                    notice = make_silence(self.stream.name, device.key, last, seconds, self.roster.labels(device))
                    device.noticed, device.silence = device.heard, notice.id
                    self.roster.touch(device, offset)
                    self.roster.urgent.add(device.key)
                    notices.append((device.key, notice))
        return notices

    def place(self, record: Record) -> tuple[int, int]:
        """The partition and offset at which the record lay in the stream's topic."""
        return record.partition if isinstance(record, Original) else self.partition, record.offset

    def _at_new_offsets(self, readings: Readings) -> Readings:
        """Where an offset may have been used twice, a timestamp never seen shows that a record is no repeat."""
        entries, devices = readings.entries, map(self.roster.devices.get, readings.keys)
        reached = np.array([(one.offset, one.newest) if one else (-1, -1) for one in devices])[entries["key"]]
        is_new = entries["offset"] > reached[:, 0]
        return readings.take(is_new if self.trusts_offsets else is_new | (entries["timestamp"] > reached[:, 1]))

    def _restore(self, readings: Readings, devices: list[Device | None], waiting: list[int]) -> Iterator[None]:
        limit = self.roster.cache_bytes + self.most_growth
        for key in np.flatnonzero(np.bincount(readings.entries["key"])).tolist():
            if (device := devices[key]) and device.stored:
                if self.roster.cache_bytes > limit:
                    waiting.append(key)
                else:
                    self.roster.restore(device)
                    yield

    def _run(self, batch: Batch, devices: list[Device | None], waiting: list[int]) -> Iterator[None]:
        """Most readings have a layout that their key has a route for, and are then never looked at one by one."""
        entries, layouts = batch.readings.entries, batch.readings.layouts
        examples, route_of = distinct(entries["key"] * np.int64(len(layouts)) + entries["layout"])
        pairs = zip(entries["key"][examples].tolist(), entries["layout"][examples].tolist(), strict=True)
        routes = [device.routes.get(layouts[at]) if (device := devices[key]) else None for key, at in pairs]
        if not all(routes):
            is_unknown = np.array([route is None for route in routes])[route_of]
            slow = np.flatnonzero(np.isin(entries["key"], entries["key"][is_unknown]))
            slow = slow[np.argsort(entries["key"][slow], kind="stable")]
            groups = np.split(slow, np.flatnonzero(np.diff(entries["key"][slow])) + 1)
            limit = self.roster.cache_bytes + self.most_growth
            for positions in sorted(groups, key=lambda positions: positions[0]):
                route_of[positions] = -1
                if self.roster.cache_bytes > limit:
                    waiting.append(int(entries["key"][positions[0]]))
                else:
                    yield from self._match(batch, devices, positions, routes, route_of)
        yield from _run_routed(batch, np.flatnonzero(route_of >= 0), routes, route_of)

    def _match(
        self, batch: Batch, devices: list[Device | None], positions: Ints, routes: list[Route | None], route_of: Ints
    ) -> Iterator[None]:
        """Finds the route of each of one key's readings. Those before a change of shape are run at once."""
        roster, readings, entries = self.roster, batch.readings, batch.readings.entries
        key = int(entries["key"][positions[0]])
        device = devices[key] or Device(readings.keys[key])
        if not devices[key] and self.room < 1:
            batch.refusals |= dict.fromkeys(positions.tolist(), NO_ROOM)
            return
        if not devices[key] and is_muted(device.key, self.mutes):
            roster.mute(device)
        pending: list[int] = []
        numbers: dict[Route, int] = {}

        def flush() -> None:
            deque(_run_routed(batch, np.array(pending, np.int64), routes, route_of), maxlen=0)
            route_of[pending] = -1
            pending.clear()

        def gone() -> list[str]:
            flush()
            return device.lane.gone(device.slot, device.shape) if device.lane else []

        for count, (position, at) in enumerate(
            zip(positions.tolist(), entries["layout"][positions].tolist(), strict=True)
        ):
            if (route := device.routes.get(layout := readings.layouts[at])) is None:
                if not count % _READINGS_BETWEEN_PAUSES:
                    yield
                old, values = device.fields.shape, readings.values[entries["start"][position] :][: layout.shape.width]
                try:
                    match = device.fields.match(layout, values, batch.seconds[position], self._rules, gone)
                except BadRecordError as error:
                    batch.refusals[position] = str(error)
                    device.routes.clear()
                    continue
                if device.fields.shape is not old or not device.lane:
                    flush()
                    self._reshape(device, old)
                    yield
                assert device.lane
                route = Route(device, device.lane, device.slot, match.recipe, match.unreadable)
                if not match.is_lasting or len(device.routes) >= _MOST_ROUTES:
                    device.routes.clear()
                if match.is_lasting:
                    device.routes[layout] = route
            if (number := numbers.setdefault(route, len(routes))) == len(routes):
                routes.append(route)
            route_of[position] = number
            pending.append(position)
        if device.lane and not devices[key]:
            devices[key] = roster.devices[device.key] = device
            self.room -= 1

    def _reshape(self, device: Device, old: Shape | None) -> None:
        self.roster.seat(device)
        if old and (new := device.fields.shape):
            known = set(old.names or ())
            gained = ", ".join([name[:80] for name in new.names or () if name not in known][:5])
            told = "key %r has begun to send %r; from its recent rows on, it learns all its fields together"
            self.roster.tell(("gained", gained), logging.INFO, told, device.key, gained or f"{new.width} values")


def letters_for(readings: Readings, problems: dict[int, str]) -> list[DeadLetter]:
    """For the problems that a `Reader` found."""
    return [DeadLetter(readings.records[at], problem) for at, problem in problems.items()]


def _letter(readings: Readings, position: int, reason: str) -> DeadLetter:
    """A file's readings have no records. Their letters give the file as the partition, and the line as the offset."""
    key, at, file, line = readings.entries[["key", "record", "partition", "number"]][position].tolist()
    return DeadLetter(
        readings.records[at] if readings.records else Original(readings.keys[key], None, (), file, line), reason
    )


def _run_routed(batch: Batch, positions: Ints, routes: list[Route | None], route_of: Ints) -> Iterator[None]:
    examples, places = distinct(route_of[positions])
    used = list(map(routes.__getitem__, route_of[positions[examples]].tolist()))
    return batch.run(positions, used, places)  # type: ignore[arg-type]


def _heard(readings: Readings, devices: list[Device | None]) -> Iterator[Device]:
    return filter(None, map(devices.__getitem__, np.flatnonzero(np.bincount(readings.entries["key"])).tolist()))


def _without(readings: Readings, keys: list[int]) -> Readings:
    return readings.take(~np.isin(readings.entries["key"], keys)) if keys else readings
