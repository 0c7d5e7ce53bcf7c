"""Mutes. A muted key is still judged, but when its mute ends it goes back to the state that it had before."""

from collections.abc import Iterable, Iterator, Sequence

from streams.alarms.notice import key_text
from streams.pipeline.device import Device
from streams.pipeline.roster import Roster
from streams.records.patterns import matches_key


def is_muted(key: bytes, mutes: Sequence[str]) -> bool:
    return any(matches_key(pattern, key_text(key)) for pattern in mutes)


def follow_mutes(roster: Roster, devices: Iterable[Device], mutes: Sequence[str]) -> Iterator[None]:
    """Call it before these keys' next readings. It yields after each key's slow work."""
    for device in devices:
        if (muted := is_muted(device.key, mutes)) != bool(device.unmuted):
            (roster.mute if muted else roster.unmute)(device)
            yield
