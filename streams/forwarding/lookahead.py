"""What lies further on in the alarm topic. A storm's notice comes after its first members, on another partition."""

from bisect import bisect_left, insort
from collections import defaultdict
from dataclasses import dataclass

from confluent_kafka import Message

from streams.forwarding.item import Item, read_item

# An incident waits this long to see whether another key's opens too. If one does, it waits for a storm.
ALONE_SECONDS = 3
_MOST_OPENINGS = 10_000


@dataclass
class KnownStorm:
    """`latest` is its last notice short of the end."""

    latest: Item
    opened_at: float
    ended_at: float | None = None

    def covers(self, member: Item) -> bool:
        onset, span = member.began_seconds, self.latest.span
        if onset is None or span is None or member.stream != self.latest.stream:
            return False
        return span[0] <= onset <= span[1] and (self.ended_at is None or member.at <= self.ended_at)


class Lookahead:
    """`take` runs on the thread that reads ahead, and only adds to what the rest reads."""

    def __init__(self) -> None:
        self.storms: dict[str, KnownStorm] = {}
        self.ended: set[str] = set()  # incidents, until the forwarder reaches their ends
        self.open: set[str] = set()  # incidents and storms
        self._reached: dict[int | None, int] = {}
        self._openings: dict[str, list[tuple[float, str]]] = defaultdict(list)

    def take(self, message: Message) -> None:
        if (item := read_item(message)) and item.incident and not item.suppressed:
            self._note(item, item.incident)
        self._reached[message.partition()] = message.offset() or 0

    def has_reached(self, message: Message) -> bool:
        return self._reached.get(message.partition(), -1) >= (message.offset() or 0)

    def storms_over(self, member: Item) -> list[KnownStorm]:
        return [storm for storm in list(self.storms.values()) if storm.covers(member)]

    def has_company(self, item: Item) -> bool:
        """Whether another key of its stream alarmed at about the same time."""
        openings = self._openings[item.stream]
        start, end = (bisect_left(openings, (item.at + side * ALONE_SECONDS, "")) for side in (-1, 1))
        return any(key != item.key for _, key in openings[start:end])

    def _note(self, item: Item, incident: str) -> None:
        (self.open.discard if item.is_end else self.open.add)(incident)
        if item.type == "storm":
            storm = self.storms.setdefault(incident, KnownStorm(item, item.at))
            if item.is_end:
                storm.ended_at = item.at
            else:
                storm.latest = item
        elif item.is_end:
            self.ended.add(incident)
        elif not item.is_relief:
            insort(openings := self._openings[item.stream], (item.at, item.key))
            del openings[:-_MOST_OPENINGS]
