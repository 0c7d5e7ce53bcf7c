"""What a changelog partition holds, and which of its entries count. Commands import this, so it does without Faust.

A worker that takes up a partition first appends a claim. The claim's offset is its epoch, and it stamps each entry
with that epoch and a rising number. An entry counts only if its stamp is beyond all before it. So whatever a deposed
worker writes after the next claim is ignored by every reader, and so is a request that the network delivered late.
"""

import struct
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from streams.pipeline.device import Body, DamagedStateError, decode_body, decode_summary
from streams.records.record import Headers, Shape
from streams.worker import parts

CLAIM, MARKS = b"c", b"m"
_HEADER, _STAMP = "stamp", struct.Struct("<qq")

Stamp = tuple[int, int]
UNCLAIMED: Stamp = (-1, 0)


class Marks(msgspec.Struct, frozen=True):
    """What is saved of a partition besides its keys."""

    era: int
    topic_id: str | None
    cut_short: bool = False  # it has lost its end in this era, so some offsets may have been used twice
    last_reset: tuple[int, int] = (-1, -1)  # the offset and timestamp of the last request carried out


def stamp_header(stamp: Stamp) -> Headers:
    return [(_HEADER, _STAMP.pack(*stamp))]


class Fence:
    """Give it a partition's entries in order."""

    def __init__(self, stamp: Stamp = UNCLAIMED) -> None:
        self.stamp = stamp

    def admits(self, key: bytes | None, offset: int, headers: Headers | None) -> bool:
        packed = dict(headers or ()).get(_HEADER)
        if key == CLAIM:
            self.stamp = offset, 0
        elif key and packed and len(packed) == _STAMP.size and (stamp := _STAMP.unpack(packed)) > self.stamp:
            self.stamp = stamp
        else:
            return False
        return True


class SavedDevice(NamedTuple):
    """`newest` is a Kafka timestamp in milliseconds, and `heard` the worker's time in seconds."""

    shape: Shape | None
    rows: int
    offset: int
    newest: int
    heard: float
    warming: bool


def saved_keys(messages: Iterable[Any]) -> dict[bytes, SavedDevice]:
    """From all of one partition's messages, as confluent-kafka gives them. It keeps no detector in memory."""
    fence = Fence()
    found: dict[bytes, SavedDevice] = {}
    loose: dict[bytes, bytes | None] = {}
    for message in messages:
        entry, value = message.key(), message.value()
        if not fence.admits(entry, message.offset(), message.headers()):
            continue
        if not parts.is_head(entry):
            loose[entry] = value
        elif value is None:
            found.pop(entry[1:], None)
        else:
            loose[entry] = value
            found[entry[1:]] = _saved(parts.join(entry[1:], lambda name: loose.pop(name, None)) or b"")
    return found


def _saved(state: bytes) -> SavedDevice:
    summary = decode_summary(state, lambda: state)
    try:
        body = decode_body(state)
    except DamagedStateError:
        body = Body()
    return SavedDevice(body.shape, summary.rows, summary.offset, summary.newest, summary.heard, summary.warming)
