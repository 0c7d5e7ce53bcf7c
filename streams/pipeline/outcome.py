"""What comes of a batch of readings."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from streams.alarms.alarm import Alarm
from streams.alarms.dead_letter import DeadLetter

_MOST_FIELDS_COUNTED, _LONGEST_NAME = 100, 80
OTHER_FIELDS = "(others)"


class Raised(NamedTuple):
    key: bytes
    alarm: Alarm
    seconds: float
    onset_seconds: float


class Outcome(NamedTuple):
    alarms: list[Raised]
    dead_letters: list[DeadLetter]


@dataclass
class Tally:
    """What was passed over without a dead letter: late readings, and text where a field's number belongs."""

    late: int = 0
    unreadable: Counter[str] = field(default_factory=Counter)

    def count_unreadable(self, name: str, count: int) -> None:
        name = name[:_LONGEST_NAME]
        has_room = name in self.unreadable or len(self.unreadable) < _MOST_FIELDS_COUNTED
        self.unreadable[name if has_room else OTHER_FIELDS] += count
