"""Turns one partition's records into alarms and dead letters."""

import logging
import math
from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple, cast

import numpy as np

from detectors import Bank
from streams.alarms.alarm import Alarm, Point, make_alarm
from streams.alarms.dead_letter import DeadLetter
from streams.alarms.silence import Silence, make_silence
from streams.config import StreamConfig
from streams.pipeline.device import Device, Origins
from streams.pipeline.intake import Part
from streams.pipeline.lane import Finding, Gathered, Lane, Tap
from streams.pipeline.roster import Load, Roster
from streams.records.decoders import decoder_of
from streams.records.record import BadRecordError, Reading, Record, Shape
from streams.records.sensor import SensorDecoder
from streams.records.times import format_time

LONGEST_KEY = 4096
_FEWEST = 16  # records that are worth decoding at once
NO_ROOM = "a new key, and the worker already holds max_keys of them"


class Raised(NamedTuple):
    key: bytes
    alarm: Alarm
    seconds: float
    onset_seconds: float


class Outcome(NamedTuple):
    alarms: list[Raised]
    dead_letters: list[DeadLetter]


class Pipeline:
    """Rows count in the order of their records, whatever their times say.

    A record that a key's state already holds is skipped, so records may be given again after a restart.
    """

    def __init__(
        self, stream: StreamConfig, partition: int = 0, load: Load | None = None, tap: Tap | None = None, era: int = 0
    ) -> None:
        self.stream, self.partition, self._tap = stream, partition, tap
        self.roster = Roster(stream, load, era)
        self.room = math.inf  # for new keys
        self.trusts_offsets = True  # to name one record each
        self._decode = decoder_of(stream.kind)
        self._waiting: list[Lane] = []
        self._findings: list[Finding] = []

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

    def process(self, records: Sequence[Record], now: float = 0) -> Outcome:
        outcome = Outcome([], [])
        deque(self.steps(records, outcome, now), maxlen=0)
        return outcome

    def steps(self, records: Sequence[Record], outcome: Outcome, now: float) -> Iterator[None]:
        """`process`, with a pause after each key's slow work. Until it ends, no state is fit to be saved."""
        if not records:
            return
        origins: dict[bytes, Origins] = {}
        last = records[-1].offset
        if isinstance(records[0], Part) and records[0].origin:
            records = self._from_new_origins(records, origins)
        elif records[0].offset <= self.roster.highest:
            records = list(filter(self._is_new, records))
        self.roster.highest = max(self.roster.highest, last)
        records = yield from self._run_ordinary(records, now)
        yield from self._admit(records, outcome.dead_letters, now)
        yield from self._run_lanes()
        for key in origins.keys() & self.roster.devices.keys():
            self.roster.devices[key].origins = origins[key]
        findings, self._findings = sorted(self._findings, key=lambda finding: finding.record.offset), []
        outcome.alarms.extend(map(self._raise, findings))

    def silences(self, now: float, offset: int) -> list[tuple[bytes, Silence]]:
        """A notice for each key that has newly been quiet too long. Records up to `now` must have been given."""
        notices = []
        if seconds := self.stream.silence_seconds:
            for device in self.roster.quiet_since(now - seconds):
                if device.noticed != device.heard:
                    device.noticed = device.heard
                    self.roster.touch(device, offset)
                    last = Point(self.roster.rows(device) - 1, format_time(_seconds(device.newest)))
                    notices.append((device.key, make_silence(self.stream.name, device.key, last, seconds)))
        return notices

    def place(self, record: Record) -> tuple[int, int]:
        """The partition and offset at which the record lay in the stream's topic."""
        if isinstance(record, Part) and record.origin:
            return record.origin.partition, record.origin.offset
        return self.partition, record.offset

    def _is_new(self, record: Record) -> bool:
        """Where an offset may have been used twice, a timestamp never seen shows that a record is no repeat."""
        device = self.roster.devices.get(record.key or b"")
        if device is None or record.offset > device.offset:
            return True
        return not self.trusts_offsets and record.timestamp > device.newest

    def _from_new_origins(self, parts: Sequence[Record], reached: dict[bytes, Origins]) -> list[Record]:
        """A repartition topic repeats readings after a crash, but each first comes in its source's order."""
        new: list[Record] = []
        for part in parts:
            assert isinstance(part, Part)
            assert part.origin
            if (origins := reached.get(key := part.key or b"")) is None:
                if (device := self.roster.devices.get(key)) and device.stored:
                    self.roster.restore(device)
                origins = reached[key] = (device and device.origins) or {}
            position = part.origin.era, part.origin.offset, part.origin.number
            if position > origins.get(part.origin.partition, ()):
                origins[part.origin.partition] = position
                new.append(part)
        return new

    def _run_ordinary(self, records: Sequence[Record], now: float) -> Generator[None, None, Sequence[Record]]:
        """A short cut: a lane whose keys are in memory and send nothing new is decoded at once. Returns the rest."""
        if not isinstance(decoder := self._decode, SensorDecoder) or self.roster.open_fold or len(records) < _FEWEST:
            return records
        devices = [self.roster.devices.get(record.key or b"") for record in records]
        lanes = [device.lane if device else None for device in devices]
        rest: list[Record] = []
        for lane, places in _places(lanes).items():
            group = [records[at] for at in places]
            if lane and len(group) >= _FEWEST and (read := decoder.many([one.value for one in group], lane.shape)):
                rows, seconds = read
                for at in np.flatnonzero(np.isnan(seconds)).tolist():
                    seconds[at] = _seconds(group[at].timestamp)
                theirs = cast(list[Device], [devices[at] for at in places])
                self.roster.applied(theirs, group, records[0].offset, now)
                yield from self._run(lane, Gathered(group, [device.slot for device in theirs], seconds, rows))
            else:
                rest += group
        return sorted(rest, key=attrgetter("offset"))

    def _admit(self, records: Sequence[Record], letters: list[DeadLetter], now: float) -> Iterator[None]:
        devices, decode = self.roster.devices, self._decode
        admitted: tuple[list[Device], list[Record]] = [], []
        for record in records:
            if (value := record.value) is None:
                continue
            key, timestamp = record.key or b"", record.timestamp
            device = devices.get(key)
            try:
                if device is None or (lane := device.lane) is None:
                    device, lane, (shape, seconds, values, hop) = self._meet(key, device, value, timestamp)
                    yield
                elif device.fold:
                    shape, seconds, values, hop = device.fold.decode(value, _seconds(timestamp))
                else:
                    shape, seconds, values, hop = decode(value, lane.shape)
                if shape is not lane.shape and shape != lane.shape:
                    yield from self._run_lanes()
                    lane = self._widen(device, lane.shape, shape)
                    yield
            except BadRecordError as error:
                letters.append(DeadLetter(record, str(error)))
                continue
            if seconds is None:
                seconds = _seconds(timestamp)
            if values and not lane.slots:
                self._waiting.append(lane)
            lane.values += values
            if len(values) == shape.width:
                lane.records.append(record)
                lane.slots.append(device.slot)
                lane.seconds.append(seconds)
            else:
                rows = len(values) // shape.width
                lane.records += [record] * rows
                lane.slots += [device.slot] * rows
                lane.seconds += [seconds + row * hop for row in range(rows)]
            admitted[0].append(device)
            admitted[1].append(record)
        self.roster.applied(*admitted, None, now)

    def _meet(self, key: bytes, device: Device | None, value: bytes, timestamp: int) -> tuple[Device, Lane, Reading]:
        """Decodes a record whose key has no detector in memory, and gives it one."""
        roster = self.roster
        if device is None:
            if len(key) > LONGEST_KEY:
                raise BadRecordError(f"the key is longer than {LONGEST_KEY} bytes")
            if self.room < 1:
                raise BadRecordError(NO_ROOM)
            device = Device(key)
        elif device.stored:
            roster.restore(device)
        known = device.lane.shape if device.lane else None
        fold = device.fold or (roster.open_fold(None) if roster.open_fold else None)
        reading = fold.decode(value, _seconds(timestamp)) if fold else self._decode(value, known)
        if known is None:
            roster.seat(device, reading[0])
        if key not in roster.devices:
            roster.devices[key] = device
            self.room -= 1
        device.fold = fold
        assert device.lane
        return device, device.lane, reading

    def _widen(self, device: Device, old: Shape, shape: Shape) -> Lane:
        self.roster.seat(device, shape)
        gained = ", ".join(name[:80] for name in (shape.names or ())[old.width :][:5])
        told = "key %r has begun to send %r; from its recent rows on, it learns all its fields together"
        self.roster.tell(("gained", gained), logging.INFO, told, device.key, gained or "new points")
        assert device.lane
        return device.lane

    def _run_lanes(self) -> Iterator[None]:
        while self._waiting:
            lane = self._waiting.pop()
            yield from self._run(lane, lane.gather())

    def _run(self, lane: Lane, gathered: Gathered) -> Iterator[None]:
        self._look_at(lane.shape, gathered)
        for finding in lane.run(gathered):
            if finding:
                self._findings.append(finding)
            yield

    def _look_at(self, shape: Shape, gathered: Gathered) -> None:
        records, _, seconds, rows = gathered
        if self._tap:
            keys, offsets = [one.key or b"" for one in records], [one.offset for one in records]
            self._tap(shape, keys, rows, seconds, offsets)
        if shape.names and (missing := np.isnan(rows)).any():
            told = "key %r sent no value for %r; the field counts as missing, and the others are still watched"
            for column in np.flatnonzero(missing.any(0)).tolist():
                key, name = records[missing[:, column].argmax()].key, shape.names[column][:80]
                self.roster.tell(("missing", name), logging.INFO, told, key, name)

    def _raise(self, finding: Finding) -> Raised:
        record, seconds, shape, change = finding
        key = record.key or b""
        self.roster.changed(device := self.roster.devices[key])
        detected = Point(change.index, format_time(seconds), self.stream.topic, *self.place(record))
        alarm = make_alarm(self.stream, key, self.roster.detector.name, shape, change, detected, device.incident)
        device.incident = None if alarm.ends else alarm.incident
        return Raised(key, alarm, seconds, change.onset_stamp)


def _places(lanes: list[Lane | None]) -> Mapping[Lane | None, Sequence[int]]:
    if lanes.count(lanes[0]) == len(lanes):
        return {lanes[0]: range(len(lanes))}
    places = defaultdict(list)
    for at, lane in enumerate(lanes):
        places[lane].append(at)
    return places


def _seconds(timestamp: int) -> float:
    return timestamp / 1000 if timestamp >= 0 else math.nan
