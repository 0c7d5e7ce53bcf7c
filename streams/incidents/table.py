"""The open incidents of a fleet, and its storms. What it publishes depends only on the events and their order."""

import hashlib
import math
import sys
import zlib
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from operator import attrgetter
from typing import Any, TypeVar

import msgspec

from streams.alarms.incident import Closed, make_closed
from streams.alarms.notice import SEVERITIES, highest
from streams.alarms.storm import Storm
from streams.config.rules import Severity
from streams.incidents.event import Acceptance, Event, Opening
from streams.incidents.storms import OpenStorm
from streams.incidents.threshold import storm_size
from streams.records.patterns import matches_key

# How many are remembered: ids, to drop repeats; onsets, for the usual rate; and incidents that may yet be a storm.
_MOST_IDS, _MOST_ONSETS, _MOST_CANDIDATES = 50_000, 20_000, 2_000
# A key's worker closes its accepted incident. If that has not happened by then, the key's state may have been lost.
_CLOSING_SECONDS = 60
_FORMAT = b"\x01"
_ONSET = attrgetter("onset")

decode_event = msgspec.msgpack.Decoder(Event | Opening | Acceptance).decode


class OpenIncident(msgspec.Struct, omit_defaults=True):
    """As `incidents` lists it. `summary` is that of its worst alarm, and `alarm` is that one's id."""

    id: str
    incident: str
    type: str
    stream: str
    key: str
    severity: Severity
    since: str | None
    summary: str
    labels: dict[str, str]
    alarms: int
    alarm: str
    storm: str | None = None


_Ranked = TypeVar("_Ranked", OpenIncident, Storm, OpenIncident | Storm)


class _Stream(msgspec.Struct, array_like=True):
    """Both lists are sorted by onset. `candidates` belong to no storm."""

    onsets: list[float] = []
    candidates: list[Opening] = []


class IncidentTable(msgspec.Struct):
    """`offset` is that of the next event. `closing` says when each accepted incident is to be closed here."""

    offset: int = 0
    open: dict[str, OpenIncident] = {}
    storms: dict[str, OpenStorm] = {}
    streams: dict[str, _Stream] = {}
    seen: dict[int, bool] = {}
    closing: dict[str, float] = {}

    @classmethod
    def load(cls, saved: bytes | None) -> "IncidentTable":
        """Raises ValueError if the bytes are damaged, or of a newer format."""
        if saved is None:
            return cls()
        try:
            if not saved.startswith(_FORMAT):
                raise ValueError("it has another format")
            return msgspec.msgpack.decode(zlib.decompress(saved[1:]), type=cls)
        except zlib.error as error:
            raise ValueError(error) from error

    def dump(self) -> bytes:
        return _FORMAT + zlib.compress(msgspec.msgpack.encode(self), 1)

    @property
    def due(self) -> float:
        """When it next wants to be told the time."""
        return min([next(iter(self.closing.values()), math.inf), *(storm.due for storm in self.storms.values())])

    def apply(self, event: Event) -> list[Storm | Closed]:
        """An event that it has had before does nothing."""
        if not self._is_new(event.id):
            return []
        notices: list[Storm | Closed] = [*self._close_overdue(event.at), *self._publish(event.at)]
        if event.incident and event.ends:
            self._end(event.incident, event.at)
        elif isinstance(event, Acceptance):
            for incident in self.open.values():
                if incident.stream == event.stream and matches_key(event.pattern, incident.key):
                    self.closing.setdefault(incident.id, event.at + _CLOSING_SECONDS)
        elif event.incident and isinstance(event, Opening):
            self._take(event, event.incident)
        return [*notices, *self._publish(event.at)]

    def _end(self, identity: str, at: float) -> None:
        self._is_new(f"end of {identity}")
        self.closing.pop(identity, None)
        if (ended := self.open.pop(identity, None)) and (storm := self.storms.get(ended.storm or "")):
            storm.count_open(ended.key, -1, at)

    def _close_overdue(self, now: float) -> Iterator[Closed]:
        """The notice is the same as the key's worker would publish."""
        for identity, _ in list(takewhile(lambda item: item[1] <= now, self.closing.items())):
            incident = self.open[identity]
            self._end(identity, now)
            yield make_closed(incident.stream, incident.key.encode(), identity, "accepted")

    def _is_new(self, name: str) -> bool:
        if (digest := _digest(name)) in self.seen:
            return False
        self.seen[digest] = True
        if len(self.seen) > _MOST_IDS:
            self.seen = dict(islice(self.seen.items(), _MOST_IDS // 10, None))
        return True

    def _take(self, event: Opening, identity: str) -> None:
        if known := self.open.get(identity):
            known.alarms += 1
            if highest([event.severity, known.severity]) == event.severity:
                known.severity, known.summary, known.alarm = event.severity, event.summary, event.id
            if storm := self.storms.get(known.storm or ""):
                storm.worsen(event.severity)
            return
        # A write that is tried again can come after the end of its incident.
        if _digest(f"end of {identity}") not in self.seen:
            told = event.type, event.stream, event.key, event.severity, event.since, event.summary, event.labels
            self.open[identity] = OpenIncident(identity, identity, *told, 1, event.id)
        own = self.streams.setdefault(event.stream, _Stream())
        insort(own.onsets, event.onset)
        if storm := next((storm for storm in self.storms.values() if storm.covers(event)), None):
            self._join(storm, event, event.at)
        else:
            insort(own.candidates, event, key=_ONSET)
            self._look_for_storm(own, event)
        _trim(own.onsets, _MOST_ONSETS, bisect_left(own.onsets, event.onset))
        _trim(own.candidates, _MOST_CANDIDATES, bisect_left(own.candidates, event.onset, key=_ONSET))

    def _look_for_storm(self, own: _Stream, event: Opening) -> None:
        windows = (
            _between(own.candidates, start, start + event.reach) for start in (event.onset - event.reach, event.onset)
        )
        near = max((own.candidates[window] for window in windows), key=len)
        keys = len({member.key for member in near})
        if keys >= event.least and keys >= storm_size(own.onsets, event.onset, event.reach, event.chance, event.least):
            storm = OpenStorm.around(near)
            self.storms[storm.id], within = storm, _between(own.candidates, *storm.span)
            for member in own.candidates[within]:
                self._join(storm, member, event.at)
            del own.candidates[within]

    def _join(self, storm: OpenStorm, member: Opening, at: float) -> None:
        storm.add(member, member.incident in self.open, at)
        if incident := self.open.get(member.incident or ""):
            incident.storm = storm.id
            storm.worsen(incident.severity)

    def _publish(self, now: float) -> Iterator[Storm]:
        for storm in [storm for storm in self.storms.values() if storm.due <= now]:
            yield (notice := storm.publish())
            if notice.ends:
                del self.storms[storm.id]
                for incident in self.open.values() if storm.open else ():
                    incident.storm = None if incident.storm == storm.id else incident.storm


def worst_first(incidents: Iterable[_Ranked]) -> list[_Ranked]:
    """And of those that are as severe, the newest first."""
    return sorted(incidents, key=lambda it: (SEVERITIES.index(it.severity), it.since or ""), reverse=True)


def storms_among(events: Iterable[Event]) -> Iterator[Storm]:
    """The notices that a worker would publish, had it been given each event at its time."""
    table = IncidentTable()
    for event in [*sorted(events, key=attrgetter("at")), Event("the end", sys.float_info.max)]:
        yield from (notice for notice in table.apply(event) if isinstance(notice, Storm))


def _digest(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=7).digest())


def _between(candidates: list[Opening], start: float, end: float) -> slice:
    return slice(bisect_left(candidates, start, key=_ONSET), bisect_right(candidates, end, key=_ONSET))


def _trim(items: list[Any], most: int, newest: int) -> None:
    """Drops the end that is further from the newest, so that devices with wrong clocks cannot crowd out the rest."""
    if len(items) > most:
        del items[0 if 2 * newest >= len(items) else -1]
