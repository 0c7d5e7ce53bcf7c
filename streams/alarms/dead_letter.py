"""A record that could not be used, and the headers that say where it came from and why."""

from collections.abc import Iterable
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


def read_origin(headers: Iterable[tuple[str, bytes | None]]) -> dict[str, str]:
    """The facts that `origin_headers` gave."""
    ours = ((name, value) for name, value in headers if name.startswith(_PREFIX))
    return {name.removeprefix(_PREFIX): (value or b"").decode(errors="backslashreplace") for name, value in ours}


def truncation_header(size: int) -> tuple[str, bytes]:
    return _PREFIX + "truncated-from", b"%d" % size
