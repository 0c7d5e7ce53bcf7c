"""The whole fleet's latest alarms, read back from the alarm topic."""

import heapq
import threading
from operator import attrgetter
from typing import TypeVar

import msgspec
from confluent_kafka import Message

from streams.config import Config
from streams.kafka.tail import Tail

_T = TypeVar("_T")
MOST_ALARMS = 10_000
_MOST_BYTES = 64 * 1024 * 1024


class Entry(msgspec.Struct):
    """`at` is when it was published."""

    type: str
    id: str
    stream: str
    key: str
    summary: str = ""
    incident: str | None = None
    ends: str | None = None
    severity: str | None = None
    suppressed: str | None = None
    reason: str | None = None
    at: float = 0


class AlarmLog:
    """Reads nothing until `tail` is opened, so a dashboard that no one looks at costs nothing."""

    def __init__(self, config: Config) -> None:
        self._streams = {stream.name for stream in config.streams}
        self.tail = Tail(config.kafka, config.kafka.alarm_topic, MOST_ALARMS, self.take, "the dashboard")
        self._lock = threading.Lock()
        self._entries: dict[str, Entry] = {}
        self._values: dict[str, bytes] = {}
        self._oldest_first: list[tuple[float, str]] = []
        self._bytes = 0

    def latest(self, most: int, stream: str, key: str, exact: bool) -> tuple[list[Entry], int]:
        """The newest that match, and how many do. Unless `exact`, `key` may be any part of theirs."""
        part = key.lower()
        found = [
            entry
            for entry in self._all()
            if stream in ("", entry.stream) and (entry.key == key if exact else part in entry.key.lower())
        ]
        return sorted(found, key=attrgetter("at"))[::-1][:most], len(found)

    def timeline(self, identity: str) -> list[Entry]:
        """The notices of the incident that this notice belongs to, or that has this id, the oldest first."""
        incident = entry.incident if (entry := self._entries.get(identity)) else identity
        return sorted((it for it in self._all() if incident and it.incident == incident), key=attrgetter("at"))

    def find(self, identity: str, kind: type[_T]) -> _T | None:
        try:
            return msgspec.json.decode(self._values[identity], type=kind)
        except (KeyError, ValueError):
            return None

    def _all(self) -> list[Entry]:
        with self._lock:
            return list(self._entries.values())

    def take(self, message: Message) -> None:
        value = message.value() or b""
        try:
            entry = msgspec.json.decode(value, type=Entry)
        except (ValueError, RecursionError):
            return
        # Another deployment may share the topic, and an alarm is published again after a crash.
        if entry.stream not in self._streams or entry.id in self._entries:
            return
        entry.at = message.timestamp()[1] / 1000
        with self._lock:
            self._entries[entry.id], self._values[entry.id] = entry, value
            heapq.heappush(self._oldest_first, (entry.at, entry.id))
            self._bytes += len(value)
            while len(self._entries) > MOST_ALARMS or self._bytes > _MOST_BYTES:
                _, identity = heapq.heappop(self._oldest_first)
                self._bytes -= len(self._values.pop(identity))
                del self._entries[identity]
