"""Kafka's requests and answers as objects that a proxy can change, through aiokafka's schemas."""

import struct
from io import BytesIO
from types import SimpleNamespace

from aiokafka.protocol.api import RequestStruct
from aiokafka.protocol.types import Array, Schema
from aiokafka.record.util import calc_crc32c

from streams.worker import protocol  # noqa: F401 (it adds two versions)

API_VERSIONS = 18
# Each request's name, and the latest version that clients are told of. The others pass unread.
APIS = {
    0: ("produce", 7),
    1: ("fetch", 11),
    3: ("metadata", 10),
    9: ("offset_fetch", 3),
    10: ("find_coordinator", 1),
    11: ("join_group", 5),
    12: ("heartbeat", 1),
    14: ("sync_group", 3),
    15: ("describe_groups", 3),
    19: ("create_topics", 4),
    32: ("describe_configs", 2),
}
_KINDS = {(kind.API_KEY, kind.API_VERSION): kind for kind in RequestStruct.__subclasses__()}
_KINDS[19, 4] = _KINDS[19, 3]
_BATCH = struct.Struct(">qiibIhiqqqhii")
_CHECKED_FROM, _TRANSACTIONAL_CONTROL = 21, 0x30


class Call:
    """`name` is None for a request that is not read. Otherwise `request` is its body."""

    def __init__(self, frame):
        self.api, self.version, _, client_bytes = struct.unpack_from(">hhih", frame)
        self._frame, self._kind = frame, _KINDS.get((self.api, self.version)) if self.api in APIS else None
        self.name = self._kind and APIS[self.api][0]
        if self._kind:
            self._tags = b"\0" * self._kind.FLEXIBLE_VERSION
            self._body = 10 + max(client_bytes, 0) + len(self._tags)
            self.request = _decoded(self._kind.SCHEMA, frame[self._body :])

    def request_frame(self):
        return self._frame[: self._body] + _encoded(self._kind.SCHEMA, self.request) if self._kind else self._frame

    def answer_of(self, frame):
        return _decoded(self._kind.RESPONSE_TYPE.SCHEMA, frame[4 + len(self._tags) :])

    def answer_frame(self, answer):
        """What the answer leaves out is 0."""
        return self._frame[4:8] + self._tags + _encoded(self._kind.RESPONSE_TYPE.SCHEMA, answer)

    def with_known_versions(self, frame):
        """Of an answer to ApiVersions."""
        frame, (first, step) = bytearray(frame), (7, 7) if self.version >= 3 else (10, 6)
        for at in range(first, first + step * (frame[first - 1] - (self.version >= 3)), step):
            api, _, latest = struct.unpack_from(">hhh", frame, at)
            struct.pack_into(">h", frame, at + 4, min(latest, APIS.get(api, ("", latest))[1]))
        return frame


def _decoded(schema, data):
    def named(kind, value):
        if isinstance(kind, Schema):
            return SimpleNamespace(**dict(zip(kind.names, map(named, kind.fields, value), strict=True)))
        return [named(kind.array_of, item) for item in value] if isinstance(kind, Array) and value else value

    return named(schema, schema.decode(BytesIO(data)))


def _encoded(schema, body):
    def plain(kind, value):
        if isinstance(kind, Schema):
            return [plain(field, getattr(value, name, 0)) for name, field in zip(kind.names, kind.fields, strict=True)]
        return [plain(kind.array_of, item) for item in value] if isinstance(kind, Array) and value else value

    return schema.encode(plain(schema, body))


def with_empty_control_batches(batches, offsets):
    """Those that begin at these offsets become what compaction leaves of a transaction's marker."""
    changed = b""
    while len(batches) >= _BATCH.size:
        offset, length = struct.unpack_from(">qi", batches)
        batch, batches = batches[: 12 + length], batches[12 + length :]
        if offset in offsets:
            batch = bytearray(
                _BATCH.pack(offset, _BATCH.size - 12, 0, 2, 0, _TRANSACTIONAL_CONTROL, 0, -1, 0, 7, 0, -1, 0)
            )
            struct.pack_into(">I", batch, _CHECKED_FROM - 4, calc_crc32c(bytes(batch[_CHECKED_FROM:])))
        changed += batch
    return changed
