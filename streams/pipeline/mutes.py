"""Mutes. A muted key is still judged, but when its mute ends it goes back to the state that it had before."""

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import translate
from functools import lru_cache

from streams.alarms.notice import key_text
from streams.pipeline.device import Device
from streams.pipeline.roster import Roster


def matches(key: bytes, pattern: str) -> bool:
    """As in a shell. A key such as `a[1]` also matches its own name.

    >>> matches(b"pump-12", "pump-?2"), matches(b"Pump-1", "pump*"), matches(b"a[1]", "a[1]")
    (True, False, True)
    """
    return bool(_compiled(pattern).match(key_text(key)))


def is_muted(key: bytes, mutes: Sequence[str]) -> bool:
    return any(matches(key, pattern) for pattern in mutes)


def follow_mutes(roster: Roster, devices: Iterable[Device], mutes: Sequence[str]) -> Iterator[None]:
    """Call it before these keys' next readings. It yields after each key's slow work."""
    for device in devices:
        if (muted := is_muted(device.key, mutes)) != bool(device.unmuted):
            (roster.mute if muted else roster.unmute)(device)
            yield


@lru_cache(1024)
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"{translate(pattern)}|{re.escape(pattern)}\Z")
