"""What every notice on the alarm topic has in common."""

import hashlib
from collections.abc import Iterable
from typing import Protocol, get_args
from urllib.parse import quote

import msgspec

from streams.config.rules import Severity

SCHEMA = 1
SEVERITIES: tuple[Severity, ...] = get_args(Severity)

Headers = list[tuple[str, bytes]]


class Point(msgspec.Struct, omit_defaults=True):
    index: int
    time: str | None
    topic: str | None = None
    partition: int | None = None
    offset: int | None = None
    seconds: float | None = None
    label: str | None = None


class Notice(Protocol):
    type: str
    id: str
    stream: str
    key: str
    summary: str


def notice_id(*facts: object) -> str:
    """The same facts give the same id, so that a notice published again after a crash can be recognised."""
    return hashlib.sha256(msgspec.msgpack.encode(facts)).hexdigest()[:32]


def key_text(key: bytes) -> str:
    return key.decode(errors="backslashreplace")


def highest(severities: Iterable[Severity]) -> Severity:
    return max(severities, key=SEVERITIES.index)


def cloud_event_headers(notice: Notice) -> Headers:
    """CloudEvents 1.0 in the Kafka binding's binary mode. Users' text is percent-encoded."""
    detected: Point | None = getattr(notice, "detected", None)
    headers = {
        "ce_specversion": "1.0",
        "ce_id": notice.id,
        "ce_source": f"/shiftwatch/{quote(notice.stream, safe='')}",
        "ce_type": f"shiftwatch.{notice.type}",
        "ce_subject": quote(notice.key, safe=""),
        "ce_time": detected.time if detected else None,
        "content-type": "application/json",
    }
    return [(name, value.encode()) for name, value in headers.items() if value]
