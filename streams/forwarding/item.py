"""A message of the alarm topic, as far as forwarding needs to understand it."""

from datetime import datetime
from typing import Any

import msgspec
from confluent_kafka import Message

from streams.config.rules import Severity


class Place(msgspec.Struct):
    time: str | None = None


class Item(msgspec.Struct):
    """Any type of notice. `at` is when it was published, and `message` is all of it."""

    type: str = ""
    id: str = ""
    stream: str = ""
    key: str = ""
    summary: str = ""
    incident: str | None = None
    ends: str | None = None
    cause: str | None = None
    severity: Severity = "warning"
    magnitude: float | None = None
    labels: dict[str, str] = {}
    suppressed: str | None = None
    detected: Place | None = None
    onset: Place | None = None
    last: Place | None = None
    since: str | None = None
    span: tuple[float, float] | None = None
    at: float = 0
    message: Any = None

    @property
    def is_end(self) -> bool:
        return bool(self.ends) or self.type == "closed"

    @property
    def is_relief(self) -> bool:
        return self.is_end or self.cause in ("return", "habit")

    @property
    def began(self) -> str | None:
        place = self.onset or self.last
        return place.time if place else self.since

    @property
    def began_seconds(self) -> float | None:
        try:
            return datetime.fromisoformat(self.began or "").timestamp()
        except ValueError:
            return None


def read_item(message: Message) -> Item | None:
    """None if it is no JSON object. One from another program, with members of other types, is taken as text."""
    try:
        members = msgspec.json.decode(message.value() or b"", type=dict)
    except (ValueError, RecursionError):
        return None
    try:
        item = msgspec.convert(members, Item)
    except ValueError:
        item = Item(*(str(members.get(name, "")) for name in ("type", "id", "stream", "key", "summary")))  # type: ignore[arg-type]
    item.at, item.message = message.timestamp()[1] / 1000, message
    return item
