"""A record that could not be used, and the headers that say where it came from and why."""

from typing import NamedTuple

from streams.alarms.notice import Headers
from streams.records.record import Record

_PREFIX = "shiftwatch."
_LONGEST_REASON = 500


class DeadLetter(NamedTuple):
    record: Record
    reason: str


def origin_headers(letter: DeadLetter, stream: str, topic: str, partition: int) -> Headers:
    facts = {
        "stream": stream,
        "topic": topic,
        "partition": partition,
        "offset": letter.record.offset,
        "timestamp": letter.record.timestamp,
        "reason": letter.reason[:_LONGEST_REASON],
    }
    return [(_PREFIX + name, str(fact).encode(errors="backslashreplace")) for name, fact in facts.items()]


def truncation_header(size: int) -> tuple[str, bytes]:
    return _PREFIX + "truncated-from", b"%d" % size
