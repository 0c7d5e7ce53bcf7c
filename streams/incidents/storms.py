"""One storm while it lasts: its members, and when it is worth another notice."""

import math
from collections import Counter
from itertools import islice

import msgspec

from streams.alarms.notice import SCHEMA, highest, notice_id
from streams.alarms.storm import ALL_KEYS, Storm
from streams.config.rules import Severity
from streams.incidents.event import Opening

# A storm takes in onsets from this many reaches before its first to this many after.
_SPAN = 2, 4
# It is published again each time that it grows by this factor, and this many times when it has stopped growing.
_GROWTH, _RECOUNTS = 3, 2
# Partitions are read at different speeds, so it has not stopped, or ended, until nothing has come for this long.
_QUIET_SECONDS = 3
_MOST_MEMBERS = 0.8
_KEYS_NAMED, _VALUES_COUNTED = 20, 10


class OpenStorm(msgspec.Struct, array_like=True):
    """`members` counts each key's open incidents. Times that end in `_at` are those of events."""

    id: str
    first: Opening  # the member with the earliest onset
    span: tuple[float, float]
    opened_at: float
    changed_at: float = 0
    members: dict[str, int] = {}
    open: int = 0
    severity: Severity = "info"
    silent: int = 0
    fields: dict[str, int] = {}
    directions: dict[str, int] = {}
    groups: dict[str, dict[str, int]] = {}
    notices: int = 0
    recounts: int = 0
    told_count: int = 0
    told_severity: Severity = "info"

    @classmethod
    def around(cls, members: list[Opening]) -> "OpenStorm":
        first = min(members, key=lambda member: (member.onset, member.key))
        reach = max(member.reach for member in members)
        span = first.onset - _SPAN[0] * reach, first.onset + _SPAN[1] * reach
        return cls(notice_id("storm", first.incident), first, span, min(member.at for member in members))

    def covers(self, member: Opening) -> bool:
        return member.stream == self.first.stream and self.span[0] <= member.onset <= self.span[1]

    def add(self, member: Opening, is_open: bool, at: float) -> None:
        if member.key not in self.members:
            self.members[member.key] = 0
            self.silent += member.type == "silence"
            tallies = [(self.fields, name) for name in member.fields]
            tallies += [(self.directions, member.direction)] if member.direction else []
            tallies += [(self.groups.setdefault(name, {}), value) for name, value in member.labels.items()]
            for tally, name in tallies:
                tally[name] = tally.get(name, 0) + 1
        self.first = member if member.onset < self.first.onset else self.first
        self.worsen(member.severity)
        self.count_open(member.key, is_open, at)

    def worsen(self, severity: Severity) -> None:
        self.severity = highest([self.severity, severity])

    def count_open(self, key: str, more: int, at: float) -> None:
        before = self.members[key]
        self.members[key] += more
        self.open, self.changed_at = self.open + bool(self.members[key]) - bool(before), at

    @property
    def is_over(self) -> bool:
        """Those that are left are too few for a storm, and are incidents of their own again."""
        return self.open < self.first.least and self.open <= (1 - _MOST_MEMBERS) * len(self.members) + 1e-9

    @property
    def due(self) -> float:
        """When its next notice is, unless another event comes first."""
        count = len(self.members)
        if count >= _GROWTH * self.told_count or self.severity != self.told_severity:
            return -math.inf
        if self.is_over:
            return self.changed_at + _QUIET_SECONDS
        if count > self.told_count and self.recounts < _RECOUNTS:
            # One that has grown slowly must be quiet for longer.
            return self.changed_at + max(_QUIET_SECONDS, min(self.changed_at - self.opened_at, self.first.reach))
        return math.inf

    def publish(self) -> Storm:
        """Call it when a notice is due."""
        count, ends = len(self.members), self.due > -math.inf and self.is_over
        notice = self.notice(ends)
        self.recounts += count < _GROWTH * self.told_count
        self.notices, self.told_count, self.told_severity = self.notices + 1, count, self.severity
        return notice

    def notice(self, ends: bool = False) -> Storm:
        count = len(self.members)

        def shared(tally: dict[str, int]) -> list[str]:
            return [name for name, members in Counter(tally).most_common() if members >= _MOST_MEMBERS * count]

        notice = Storm(
            schema=SCHEMA,
            type="storm",
            id=notice_id(self.id, self.notices) if self.notices else self.id,
            stream=self.first.stream,
            key=ALL_KEYS,
            incident=self.id,
            ends=self.id if ends else None,
            summary="",
            severity="info" if ends else self.severity,
            count=count,
            open=self.open,
            since=self.first.since,
            span=self.span,
            fields=shared(self.fields),
            direction=next(iter(shared(self.directions)), None),
            labels={name: value for name, tally in self.groups.items() for value in shared(tally)},
            groups={name: dict(Counter(tally).most_common(_VALUES_COUNTED)) for name, tally in self.groups.items()},
            keys=list(islice(self.members, _KEYS_NAMED)),
        )
        notice.summary = _summarise(notice, self.silent >= _MOST_MEMBERS * count)
        return notice


def _summarise(storm: Storm, is_silence: bool) -> str:
    where = ", ".join(f"{name}={value}" for name, value in storm.labels.items())
    keys = f"{storm.count:,} keys{f' with {where}' if where else ''}"
    if storm.ends:
        return f"the storm of {keys} is over" + f"; {storm.open} still open" * bool(storm.open)
    if is_silence:
        return f"{keys} went silent together"
    verb = {"up": "rose", "down": "fell", None: "changed"}[storm.direction]
    return f"{keys} changed together" + f": {' and '.join(storm.fields)} {verb}" * bool(storm.fields)
