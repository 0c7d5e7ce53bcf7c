"""One key's place in the pipeline, and its saved form.

    format (1 byte) | CRC-32 of the rest (4) | the `Summary`, packed | its own CRC-32 (4) | the `Body`, as MessagePack

The first `SUMMARY_BYTES` are enough to look after a key that is not in memory. Format 1 lacks the summary's own
checksum, so its summary is trusted only once the whole state has been checked.
"""

import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from detectors import StateError
from streams.alarms.incident import Incident
from streams.pipeline.fields import Fields
from streams.pipeline.fold import Fold
from streams.pipeline.lane import Lane
from streams.pipeline.limits import Breach
from streams.records.readings import Layout
from streams.records.record import Shape

FORMAT = 2
_PREFIX = struct.Struct("<BI")
_SUMMARY = struct.Struct("<qqqqdd?")
_SUMMARY_END = _PREFIX.size + _SUMMARY.size
SUMMARY_BYTES = _SUMMARY_END + 4

Place = tuple[int, int, int]  # of a reading in a source partition: its era, its offset and its number in its record
# For each source partition of a repartitioned stream, the place of the last reading applied.
Origins = dict[int, Place]


class DamagedStateError(Exception):
    """The bytes are not those that were saved."""


class Route(NamedTuple):
    """Where a key's readings of one layout go, and how they become its rows."""

    device: "Device"
    lane: Lane
    slot: int
    recipe: bytes
    unreadable: tuple[str, ...]


# Shared by the keys that are not in memory, which may be a million. It is never changed.
NO_FIELDS = Fields()
_NO_SHAPE = Shape(0)


@dataclass(slots=True, eq=False)
class Device:
    key: bytes
    offset: int = -1  # of the last record applied
    newest: int = -1  # the latest Kafka timestamp among those applied
    heard: float = 0.0  # when that record was applied, by the worker's clock
    noticed: float = -1.0  # equal to `heard` once the present silence has been reported
    unsaved: int | None = None  # the first offset whose effect is not saved
    stored: bool = False  # the rest is only in the table
    rows: int = 0  # stale while it has a lane
    unlearnt: int = 0  # of its rows, those that its lane does not count, since they came under a mute
    lane: Lane | None = None
    slot: int = -1
    shape: Shape = _NO_SHAPE  # of the rows that its detector takes, while it has a lane
    fields: Fields = field(default_factory=Fields)
    routes: dict[Layout, Route] = field(default_factory=dict)
    fold: Fold | None = None
    origins: Origins | None = None
    incident: Incident | None = None
    breaches: dict[str, Breach] | None = None  # by the names of its hard limits
    labels: dict[str, str] | None = None
    silence: str | None = None  # the id of the notice that it is silent, until it is heard again
    unmuted: bytes | None = None  # while it is muted, the `Body` that it had before


class Summary(NamedTuple):
    """An offset means something only in its `era`, which changes when the topic is made anew."""

    era: int = -1
    offset: int = -1
    newest: int = -1
    rows: int = 0
    heard: float = 0.0
    noticed: float = -1.0
    warming: bool = True


class Body(msgspec.Struct, array_like=True):
    """A key that has just been reset has no shape.

    `meaning` is a digest of the settings that say what a row is, and `selection` of those that pick its fields.
    """

    shape: Shape | None = None
    meaning: int = 0
    detector: bytes = b""
    fold: bytes | None = None
    origins: Origins | None = None
    incident: Incident | None = None
    selection: int = 0
    fields: Fields | None = None
    clock: bytes = b""
    breaches: dict[str, Breach] | None = None
    labels: dict[str, str] | None = None
    silence: str | None = None
    unmuted: bytes | None = None


_DECODER = msgspec.msgpack.Decoder(Body)


def encode_device(summary: Summary, body: Body) -> bytes:
    packed = _SUMMARY.pack(*summary)
    rest = packed + _checksum(packed) + msgspec.msgpack.encode(body)
    return _PREFIX.pack(FORMAT, zlib.crc32(rest)) + rest


def decode_summary(start: bytes, whole: Callable[[], bytes]) -> Summary:
    """From a state's first `SUMMARY_BYTES`. A damaged summary says that no record has been applied."""
    if start and start[0] > FORMAT:
        raise StateError(f"a key's state has format {start[0]}, and this version of shiftwatch reads up to {FORMAT}")
    if start.startswith(b"\x01"):
        sound = _is_whole(start := whole())
    else:
        sound = len(start) >= SUMMARY_BYTES and start[_SUMMARY_END:SUMMARY_BYTES] == _checksum(
            start[_PREFIX.size : _SUMMARY_END]
        )
    return Summary(*_SUMMARY.unpack_from(start, _PREFIX.size)) if sound else Summary()


def decode_body(data: bytes) -> Body:
    if not _is_whole(data):
        raise DamagedStateError
    return _DECODER.decode(memoryview(data)[_SUMMARY_END if data[0] == 1 else SUMMARY_BYTES :])


def _is_whole(data: bytes) -> bool:
    return len(data) >= SUMMARY_BYTES and _checksum(memoryview(data)[_PREFIX.size :]) == data[1 : _PREFIX.size]


def _checksum(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")
