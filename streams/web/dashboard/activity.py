"""How fast a stream's records reach this worker, and why some became dead letters."""

import re
from collections import Counter, deque
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from streams.alarms.dead_letter import DeadLetter
from streams.records.record import Record
from streams.web.dashboard.questions import Refusal

_RATE_SECONDS = 10
_MOST_KINDS, _LONGEST_TEXT = 10, 200
# What varies between reasons of one kind: numbers, and the quoted value at the end.
_PARTICULARS = re.compile(r"""\d+|['"][^'"]*['"]$""")


class Activity:
    """Counts dead letters by kind of reason, and keeps the kinds most lately met."""

    def __init__(self, now: float) -> None:
        # When each recent batch came, and the records so far. The first is the last before the rate's window.
        self._totals = deque([(now, 0)])
        self._kinds: dict[str, Refusal] = {}
        self.hints: list[str] = []  # about settings that the records seem to need

    def add(
        self, now: float, records: int, letters: Sequence[DeadLetter], place: Callable[[Record], tuple[int, int]]
    ) -> None:
        """`records` counts all so far, and `place` gives a record's partition and offset."""
        self._forget(now)
        self._totals.append((now, records))
        # A flood mostly repeats one reason, which is then looked at once.
        latest = {letter.reason: letter.record for letter in letters}
        for reason, count in Counter(letter.reason for letter in letters).items():
            record, text = latest[reason], _text(reason.encode(errors="backslashreplace"))
            _include(self._kinds, Refusal(count, text, _text(record.key), *place(record), now))

    def rate(self, now: float) -> float:
        """Measured from batch to batch, or it would jump as each one left the window."""
        self._forget(now)
        (began, before), (ended, after) = self._totals[0], self._totals[-1]
        return (after - before) / max(1, ended - max(began, now - 2 * _RATE_SECONDS))

    def refusals(self) -> list[Refusal]:
        return list(self._kinds.values())

    def _forget(self, now: float) -> None:
        while len(self._totals) > 1 and self._totals[1][0] <= now - _RATE_SECONDS:
            self._totals.popleft()


def merged(refusals: Sequence[Refusal]) -> list[Refusal]:
    """Several workers' counts as one list, the latest first."""
    kinds: dict[str, Refusal] = {}
    for refusal in sorted(refusals, key=lambda one: one.at):
        _include(kinds, refusal)
    return list(reversed(kinds.values()))


def _include(kinds: dict[str, Refusal], latest: Refusal) -> None:
    kind = _PARTICULARS.sub("", latest.reason)
    earlier = kinds.pop(kind, None)
    kinds[kind] = replace(latest, count=latest.count + earlier.count) if earlier else latest
    if len(kinds) > _MOST_KINDS:
        del kinds[next(iter(kinds))]


def _text(raw: bytes | None) -> str:
    return (raw or b"")[:_LONGEST_TEXT].decode(errors="backslashreplace")
