"""Every key of one partition: which are in memory, which are unsaved, and which have gone quiet."""

import logging
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from operator import attrgetter

import msgspec
import numpy as np
from msgspec.structs import replace

from detectors import Bank, OtherSettingsError
from streams.alarms.incident import Closed, Reason, make_closed
from streams.config import ReadingConfig, StreamConfig
from streams.pipeline.device import (
    NO_FIELDS,
    Body,
    DamagedStateError,
    Device,
    Summary,
    decode_body,
    decode_summary,
    encode_device,
)
from streams.pipeline.fields import Fields
from streams.pipeline.fold import folding
from streams.pipeline.lane import Form, Lane, carry_over, form_of, new_bank
from streams.records.periods import PERIODS
from streams.records.readings import Entries
from streams.records.record import Shape

log = logging.getLogger(__name__)

# The settings that say what a row is. Named fields keep their meaning when others are picked or left out.
_MEANING = {"kind", "values", "grid", "frame_width", "period", "time_zone"}
_MEANING_BY_POSITION = _MEANING | {"fields", "ignore", "time"}
_MOST_TOLD = 100

Load = Callable[[bytes], bytes | None]


class Roster:
    """`load` gives the saved state of a key that was enrolled, or evicted."""

    def __init__(self, stream: StreamConfig, load: Load | None = None, era: int = 0) -> None:
        self.stream, self.era, self._load = stream, era, load
        self.detector, self.open_fold = stream.new_detector(), folding(stream)
        self.devices: dict[bytes, Device] = {}
        self.highest = -1  # no key has an offset beyond this
        self.cached = self.cache_bytes = 0
        # In the order of their first unsaved records. The urgent are saved out of turn.
        self.unsaved: dict[bytes, Device] = {}
        self.urgent: set[bytes] = set()
        self.closed: list[tuple[bytes, Closed]] = []  # notices that are yet to be taken for publishing
        self.may_have_muted = False  # among the keys in memory
        self._removed: set[bytes] = set()
        self._warming: set[Device] = set()
        self._lanes: dict[Form, list[Lane]] = {}
        self._meanings = [_digest(stream, names) for names in (_MEANING_BY_POSITION, _MEANING)]
        self._selection = _digest(stream, set(ReadingConfig.model_fields))
        self._told: set[object] = set()

    def enrol(self, summaries: Iterable[tuple[bytes, bytes]]) -> None:
        """Takes each saved key with the start of its state. Raises StateError for a newer format."""
        for key, data in summaries:
            era, offset, newest, rows, heard, noticed, warming = decode_summary(data, partial(self._saved, key))
            offset = offset if era == self.era else -1
            device = self.devices[key] = Device(key, offset, newest, heard, noticed, None, True, rows, fields=NO_FIELDS)
            self.highest = max(self.highest, offset)
            if warming:
                self._warming.add(device)

    @property
    def may_tell(self) -> bool:
        return len(self._told) < _MOST_TOLD

    def tell(self, matter: object, level: int, message: str, *arguments: object) -> None:
        """Logs it for the first key that it happens to."""
        if matter not in self._told and self.may_tell:
            self._told.add(matter)
            log.log(level, "%s: " + message, self.stream.name, *arguments)

    def seat(self, device: Device) -> None:
        """Gives a key a detector for its fields, which starts from its recent rows. None of them may be waiting."""
        shape, old, clock = device.fields.shape, device.lane, b""
        assert shape
        if self.stream.period and self.open_fold:
            shape, old, device.fold = PERIODS[self.stream.period].shape, None, self.open_fold(None)
        lane = self._lane_for(shape)
        if old:
            slot = carry_over(old.bank, device.slot, device.shape, lane.bank, shape)
            clock = old.reshaped_clock(device.slot, device.shape, shape)
        else:
            slot = lane.bank.open_at(self.rows(device))
        self._occupy(device, lane, slot, shape, clock)
        self._warming.add(device)

    def restore(self, device: Device) -> None:
        """Brings a stored key into memory. One whose state no longer applies learns again, and keeps its count."""
        body = self._stored_body(device)
        self._wake(device, body)
        self._resume(device, body)

    def _wake(self, device: Device, body: Body) -> None:
        """Takes from a stored key's body all but what it has learnt."""
        device.stored, device.origins, device.labels, device.unmuted = False, body.origins, body.labels, body.unmuted
        device.silence, device.incident = device.silence or body.silence, body.incident
        self.may_have_muted |= bool(body.unmuted)

    def _resume(self, device: Device, body: Body) -> None:
        device.fields, device.fold, device.incident, device.breaches = Fields(), None, body.incident, body.breaches
        if body.shape is None:
            return
        if body.meaning != self._meanings[bool(body.shape.names)] or body.shape.width > self.detector.widest:
            self.tell("rows", logging.WARNING, "its rows are now read differently, so its keys start afresh")
            return
        lane = self._lane_for(body.shape)
        try:
            slot = lane.bank.load(body.detector)
            if body.selection != self._selection:
                lane.bank.forget_presence(slot)
            self.tell("kept", logging.INFO, "its keys go on from their saved state")
        except OtherSettingsError:
            slot = lane.bank.open_at(device.rows)
            self._warming.add(device)
            self.tell("settings", logging.WARNING, "the detector's settings have changed, so its keys learn again")
        self._occupy(device, lane, slot, body.shape, body.clock)
        device.fold = self.open_fold(body.fold) if self.open_fold else None
        device.fields = body.fields or Fields()
        device.fields.shape = (device.fields.shape or device.fold.series) if device.fold else body.shape

    def mute(self, device: Device) -> None:
        device.unmuted = msgspec.msgpack.encode(self._learnt(device))
        self.may_have_muted = True

    def unmute(self, device: Device) -> None:
        """Undoes all that its muted rows did, but for their count."""
        assert device.unmuted
        before, device.unmuted = device.unmuted, None
        self._unseat(device)
        self._resume(device, msgspec.msgpack.decode(before, type=Body))

    def accept(self, devices: Iterable[Device], offset: int) -> Iterator[None]:
        """What these keys do now is normal, even if they began it under a mute. It yields after each key."""
        for device in devices:
            state = self._stored_body(device) if device.stored else device
            if state.incident or state.unmuted or state.silence or device.silence:
                if device.stored:
                    self.restore(device)
                if device.lane:
                    device.lane.bank.accept(device.slot)
                self._close(device, "accepted")
                self.touch(device, offset)
                self.urgent.add(device.key)
            yield

    def close_silence(self, device: Device, reason: Reason) -> None:
        if device.silence:
            self.closed.append((device.key, make_closed(self.stream.name, device.key, device.silence, reason)))
            device.silence = None

    def _close(self, device: Device, reason: Reason) -> None:
        """An incident that opened under a mute has paged nobody, and the one that counts is from before it."""
        before = device.unmuted and msgspec.msgpack.decode(device.unmuted, type=Body)
        if incident := before.incident if before else device.incident:
            notice = make_closed(self.stream.name, device.key, incident.id, reason, incident.has_paged)
            self.closed.append((device.key, notice))
        device.incident = device.unmuted = None
        self.close_silence(device, reason)

    def labels(self, device: Device) -> dict[str, str]:
        return (self._stored_body(device) if device.stored and self.stream.labels else device).labels or {}

    def peek(self, key: bytes) -> tuple[Shape, Bank, int] | None:
        """A key's detector, to look at. A stored key gets a bank of its own, and stays out of the cache."""
        if (device := self.devices.get(key)) is None:
            return None
        if device.lane:
            return device.shape, device.lane.bank, device.slot
        if not device.stored or (body := self._stored_body(device)).shape is None:
            return None
        try:
            bank = new_bank(self.stream, body.shape)
            return body.shape, bank, bank.load(body.detector)
        except ValueError:  # it was saved under other settings
            return None

    def rows(self, device: Device) -> int:
        return device.lane.bank.rows_seen(device.slot) + device.unlearnt if device.lane else device.rows

    def applied(self, devices: list[Device | None], entries: Entries, reached: int, now: float) -> None:
        """Notes these readings in their keys, which `devices` lists. All before offset `reached` are applied."""
        keys, offsets = entries["key"].astype(np.intp), entries["offset"].copy()
        lasts, timestamps, firsts = np.full((3, len(devices)), [[-1], [-1], [reached]])
        np.maximum.at(lasts, keys, offsets)
        np.maximum.at(timestamps, keys, entries["timestamp"].copy())
        np.minimum.at(firsts, keys, offsets)
        changed = []
        for device, first, last, timestamp in zip(
            devices, firsts.tolist(), lasts.tolist(), timestamps.tolist(), strict=True
        ):
            if device and last >= 0:
                device.offset, device.heard = last, now
                if timestamp > device.newest:
                    device.newest = timestamp
                if device.unsaved is None:
                    device.unsaved = first
                    changed.append(device)
        self.unsaved.update((device.key, device) for device in sorted(changed, key=attrgetter("unsaved")))

    def changed(self, device: Device) -> None:
        """After an alarm or a reset the key learns again, and is saved soon so that a crash seldom repeats either."""
        self._warming.add(device)
        self.urgent.add(device.key)

    def count_warming(self) -> int:
        self._warming = {one for one in self._warming if not one.lane or one.lane.bank.is_warming(one.slot)}
        return len(self._warming)

    def touch(self, device: Device, offset: int) -> None:
        """Notes a change that no record made. `offset` is that of the next record."""
        if device.unsaved is None:
            device.unsaved, self.unsaved[device.key] = offset, device

    def reset(self, key: bytes, offset: int) -> bool:
        """Forgets what the key has learnt, and its fields, but not which records it has counted."""
        if (device := self.devices.get(key)) is None:
            return False
        if device.stored:
            self._wake(device, self._stored_body(device))
        self._close(device, "reset")
        self._unseat(device)
        device.fields, device.fold, device.breaches = Fields(), None, None
        self.touch(device, offset)
        self.changed(device)
        return True

    def quiet_since(self, moment: float) -> list[Device]:
        return [device for device in self.devices.values() if device.heard < moment]

    def expire(self, moment: float, committed: int) -> int:
        """Removes the keys last heard before then, unless a restart would read one of their records again."""
        idle = [one for one in self.quiet_since(moment) if one.unsaved is None and one.offset < committed]
        for device in idle:
            if device.stored:
                self._wake(device, self._stored_body(device))
            self._close(device, "expired")
            self._unseat(device)
            self._warming.discard(device)
            self._removed.add(device.key)
            del self.devices[device.key]
        return len(idle)

    def least_recent(self, size: float) -> list[Device]:
        """The keys in memory that were heard longest ago, and that take this many bytes."""
        chosen = []
        for device in sorted(filter(attrgetter("lane"), self.devices.values()), key=attrgetter("heard")):
            if device.lane and size > 0:
                size -= device.lane.key_bytes
                chosen.append(device)
        return chosen

    def evict(self, devices: Iterable[Device]) -> None:
        """Drops from memory those that are saved. `load` must already give what `take_changed` returned."""
        for device in devices:
            if device.lane and device.unsaved is None:
                if not device.lane.bank.is_warming(device.slot):
                    self._warming.discard(device)
                self._unseat(device)
                device.stored, device.fields = True, NO_FIELDS
                device.fold = device.origins = device.incident = device.breaches = device.labels = device.unmuted = None
        for lane in [lane for lanes in self._lanes.values() for lane in lanes if 2 * lane.devices < lane.most_held]:
            self._vacate(lane)

    def _vacate(self, lane: Lane) -> None:
        """A bank keeps the memory of its closed keys, so one that is mostly empty is given up for a new one."""
        lane.most_devices = 0
        for device in [device for device in self.devices.values() if device.lane is lane]:
            other = self._lane_for(device.shape)
            slot = other.bank.load(lane.bank.dump(device.slot))
            self._occupy(device, other, slot, device.shape, lane.dump_clock(device.slot))

    @property
    def has_urgent(self) -> bool:
        return bool(self.urgent or self._removed)

    def first_unsaved(self) -> int | None:
        """Where a restart has to begin reading, if anything is unsaved."""
        return next((device.unsaved for device in self.unsaved.values()), None)

    def take_changed(self, keys: float = float("inf"), size: float = float("inf")) -> dict[bytes, bytes | None]:
        """States to save, and None for a key to delete: the urgent, and then so many keys that have waited longest.

        It stops early once it has `size` bytes.
        """
        taken: dict[bytes, bytes | None] = dict.fromkeys(key for key in self._removed if key not in self.devices)
        self._removed.clear()
        urgent = self.urgent & self.unsaved.keys()
        in_turn = (key for key in self.unsaved if key not in urgent)
        for count, key in enumerate(chain(urgent, in_turn)):
            if size <= 0 or count >= max(len(urgent), keys):
                break
            taken[key] = state = self._encode(self.unsaved[key])
            size -= len(state)
        for key in taken.keys() & self.unsaved.keys():
            self.unsaved.pop(key).unsaved = None
        self.urgent = urgent - taken.keys()
        return taken

    def _learnt(self, device: Device) -> Body:
        """What a key in memory has made of its rows."""
        body = Body(incident=device.incident, breaches=device.breaches)
        if lane := device.lane:
            body.shape, body.meaning = device.shape, self._meanings[bool(device.shape.names)]
            body.detector, body.clock = lane.bank.dump(device.slot), lane.dump_clock(device.slot)
            body.fold, body.selection = device.fold.dump() if device.fold else None, self._selection
            body.fields = device.fields if body.fold else replace(device.fields, shape=None)
        return body

    def _encode(self, device: Device) -> bytes:
        warming = device.lane.bank.is_warming(device.slot) if device.lane else device in self._warming
        if device.stored:
            body = self._stored_body(device)
        else:
            body = replace(self._learnt(device), origins=device.origins, labels=device.labels, unmuted=device.unmuted)
        body.silence = device.silence or body.silence
        facts = device.offset, device.newest, self.rows(device), device.heard, device.noticed, warming
        return encode_device(Summary(self.era, *facts), body)

    def _saved(self, key: bytes) -> bytes:
        return (self._load and self._load(key)) or b""

    def _stored_body(self, device: Device) -> Body:
        try:
            return decode_body(self._saved(device.key))
        except DamagedStateError:
            self.tell("damage", logging.ERROR, "the saved state of key %r is damaged, so it starts afresh", device.key)
            return Body()

    def _lane_for(self, shape: Shape) -> Lane:
        lanes = self._lanes.setdefault(form_of(self.stream, shape), [])
        for lane in lanes:
            if lane.devices < lane.most_devices:
                return lane
        lanes.append(Lane(self.stream, shape))
        return lanes[-1]

    def _occupy(self, device: Device, lane: Lane, slot: int, shape: Shape, clock: bytes) -> None:
        self.cache_bytes += lane.key_bytes * (1 if lane.devices else 2)  # a bank itself takes up to a key's room
        self.cached += 1
        lane.devices += 1
        self._unseat(device)
        lane.most_held = max(lane.most_held, lane.devices)
        lane.load_clock(slot, clock)
        device.lane, device.slot, device.shape = lane, slot, shape
        device.unlearnt = max(0, device.rows - lane.bank.rows_seen(slot))

    def _unseat(self, device: Device) -> None:
        if lane := device.lane:
            device.rows, device.lane, device.routes = self.rows(device), None, {}
            lane.bank.close(device.slot)
            lane.devices -= 1
            self.cached -= 1
            self.cache_bytes -= lane.key_bytes * (1 if lane.devices else 2)
            if not lane.devices:
                self._lanes[lane.form].remove(lane)
                if not self._lanes[lane.form]:
                    del self._lanes[lane.form]


def _digest(stream: StreamConfig, names: set[str]) -> int:
    return zlib.crc32(repr(sorted(stream.model_dump(include=names, exclude_defaults=True).items())).encode())
