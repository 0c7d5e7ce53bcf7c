"""The fleet's latest dead letters, read back from their topic and counted by device and reason."""

import heapq
import re
import threading
from collections import Counter, OrderedDict
from operator import attrgetter

import msgspec
from confluent_kafka import Message

from streams.alarms.dead_letter import read_origin
from streams.config import Config
from streams.kafka.tail import Tail

MOST_LETTERS = 100_000
_LONGEST_TEXT = 200
# What varies between reasons of one kind: numbers, and quoted text.
_PARTICULARS = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*"|\d[\d,]*)(?!\w)""")


class Count(msgspec.Struct):
    """One key's dead letters of one kind, and the place of the latest. Where their wordings differ, it has a "…"."""

    stream: str
    key: str
    reason: str
    count: int = 0
    partition: str = ""
    offset: str = ""
    at: float = 0


class DeadLetterLog:
    def __init__(self, config: Config) -> None:
        self._streams = {stream.name for stream in config.streams}
        self.tail = Tail(config.kafka, config.kafka.dead_letter_topic, MOST_LETTERS, self.take, "the dashboard")
        self._lock = threading.Lock()
        self._counts: dict[tuple[str, str, str], Count] = {}
        self._kinds: OrderedDict[int, tuple[str, str, str]] = OrderedDict()  # of each letter, the oldest first
        self.totals = Counter[str]()  # by stream

    @property
    def is_partial(self) -> bool:
        """Whether some partition has older letters than were read, or some have been let go."""
        return self.tail.began_late or len(self._kinds) >= MOST_LETTERS

    def commonest(self, most: int, stream: str, key: str) -> tuple[list[Count], int]:
        """And how many more there are. `key` may be any part of theirs."""
        with self._lock:
            found = [it for it in self._counts.values() if stream in ("", it.stream) and key.lower() in it.key.lower()]
        return heapq.nlargest(most, found, key=attrgetter("count", "at")), max(0, len(found) - most)

    def take(self, message: Message) -> None:
        origin = read_origin(message.headers() or ())  # type: ignore[arg-type]
        # A letter is published again after a crash.
        if (stream := origin.get("stream", "")) not in self._streams or (
            letter := hash((*origin.values(),))
        ) in self._kinds:
            return
        key, reason = (message.key() or b"")[:_LONGEST_TEXT].decode(errors="backslashreplace"), origin.get("reason", "")
        with self._lock:
            kind = self._kinds[letter] = stream, key, _PARTICULARS.sub("…", reason)
            count = self._counts.setdefault(kind, Count(stream, key, reason))
            count.count, count.reason = count.count + 1, reason if reason == count.reason else kind[2]
            if (at := message.timestamp()[1] / 1000) >= count.at:
                count.partition, count.offset, count.at = origin.get("partition", ""), origin.get("offset", ""), at
            self.totals[stream] += 1
            if len(self._kinds) > MOST_LETTERS:
                self._forget(self._kinds.popitem(last=False)[1])

    def _forget(self, kind: tuple[str, str, str]) -> None:
        self.totals[kind[0]] -= 1
        self._counts[kind].count -= 1
        if not self._counts[kind].count:
            del self._counts[kind]
