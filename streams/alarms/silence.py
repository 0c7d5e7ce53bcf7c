"""The notice that a device has stopped sending."""

from datetime import timedelta

import msgspec

from streams.alarms.notice import SCHEMA, Point, key_text, notice_id
from streams.config.rules import Severity


class Silence(msgspec.Struct):
    """It opens an incident of its own. `last` has the key's last row, and its records' latest Kafka timestamp."""

    schema: int
    type: str
    id: str
    stream: str
    key: str
    last: Point
    seconds: float
    summary: str
    incident: str
    severity: Severity
    labels: dict[str, str]


def make_silence(stream: str, key: bytes, last: Point, seconds: float, labels: dict[str, str]) -> Silence:
    """It holds nothing from the worker's clock, so that a notice given again after a crash is the same."""
    own = notice_id("silence", stream, key, last, seconds)
    summary = f"nothing heard for {timedelta(seconds=round(seconds))}"
    return Silence(SCHEMA, "silence", own, stream, key_text(key), last, seconds, summary, own, "warning", labels)
