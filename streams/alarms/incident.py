"""One key's incident: it opens with an alarm, and ends when all that raised alarms is back to normal."""

from collections.abc import Collection
from typing import Literal

import msgspec

from streams.alarms.alarm import Alarm
from streams.alarms.notice import SCHEMA, key_text, notice_id

Reason = Literal["accepted", "reset", "expired", "heard"]
# Among an incident's causes, this is the detector. The others are hard limits.
DETECTOR = "detector"
_SUMMARIES: dict[Reason, str] = {
    "accepted": "accepted as normal",
    "reset": "reset, to learn afresh",
    "expired": "forgotten after expire_seconds",
    "heard": "heard from again",
}


class Incident(msgspec.Struct, array_like=True):
    """Saved with its key. `usual` has the mean of each changed field from before the incident."""

    id: str
    causes: list[str] = []
    has_paged: bool = False
    usual: dict[str, float] = {}


class Closed(msgspec.Struct, omit_defaults=True):
    """The notice that an incident is over, other than by an alarm with `ends`."""

    schema: int
    type: str
    id: str
    stream: str
    key: str
    incident: str
    reason: Reason
    summary: str
    suppressed: Literal["rule"] | None = None


def make_closed(stream: str, key: bytes, incident: str, reason: Reason, has_paged: bool = True) -> Closed:
    own = notice_id("closed", incident, reason)
    return Closed(
        SCHEMA,
        "closed",
        own,
        stream,
        key_text(key),
        incident,
        reason,
        _SUMMARIES[reason],
        None if has_paged else "rule",
    )


def worsen(incident: Incident | None, alarm: Alarm, causes: Collection[str], pages: bool) -> Incident:
    """Makes the alarm part of the key's incident, or of a new one."""
    incident = incident or Incident(alarm.id)
    incident.causes += [cause for cause in causes if cause not in incident.causes]
    incident.has_paged |= pages
    alarm.incident, alarm.suppressed = incident.id, None if pages else "rule"
    return incident


def relieve(incident: Incident, alarm: Alarm, causes: Collection[str]) -> Incident | None:
    """The alarm says that something is back to normal, which removes these causes. None if that ends the incident."""
    incident.causes = [cause for cause in incident.causes if cause not in causes]
    alarm.incident, alarm.ends = incident.id, None if incident.causes else incident.id
    alarm.severity, alarm.suppressed = "info", None if incident.has_paged else "rule"
    return incident if incident.causes else None
