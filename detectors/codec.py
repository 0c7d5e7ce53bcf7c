"""Saved state as plain bytes.

    "SWD" | format (1 byte) | CRC-32 of the rest (4) | sections, each a length (4) and its bytes

Format 2 has three sections: a JSON header, the arrays' names and lengths in JSON, and their bytes under Zstandard.
Numbers are little-endian. detectors/format_1.py describes the format before.
"""

import json
import struct
import zlib
from collections.abc import Mapping
from itertools import accumulate
from typing import Any, NamedTuple

import cramjam
import numpy as np
from numpy.typing import NDArray

FORMAT = 2
_MAGIC = b"SWD"
_PREFIX = struct.Struct("<3sBI")
_LENGTH = struct.Struct("<I")


class StateError(ValueError):
    """The bytes are not a state that this version can use."""


class OtherSettingsError(StateError):
    """The state is sound, but belongs to a detector with other settings."""


class Saved(NamedTuple):
    format: int
    header: bytes
    arrays: dict[str, bytes]  # format 1's have numbers for names


def pack(header: bytes, arrays: Mapping[str, NDArray[Any]]) -> bytes:
    contents = {name: array.tobytes() for name, array in arrays.items()}
    index = json.dumps({name: len(content) for name, content in contents.items()}, separators=(",", ":")).encode()
    sections = header, index, cramjam.zstd.compress(b"".join(contents.values()), level=1)
    body = b"".join(part for section in sections for part in (_LENGTH.pack(len(section)), section))
    return _PREFIX.pack(_MAGIC, FORMAT, zlib.crc32(body)) + body


def unpack(data: bytes) -> Saved:
    if len(data) < _PREFIX.size or data[: len(_MAGIC)] != _MAGIC:
        raise StateError("these bytes are not a shiftwatch detector state")
    _, version, checksum = _PREFIX.unpack_from(data)
    if not 1 <= version <= FORMAT:
        raise StateError(f"the state has format {version}, and this version of shiftwatch reads up to format {FORMAT}")
    if zlib.crc32(memoryview(data)[_PREFIX.size :]) != checksum:
        raise StateError("the state is damaged: its checksum does not match")
    sections, at = [], _PREFIX.size
    while at < len(data):
        start = at + _LENGTH.size
        at = start + _LENGTH.unpack_from(data, at)[0]
        sections.append(bytes(data[start:at]))
    if version == 1:
        return Saved(1, _header_of_format_1(sections[0]), {str(at): part for at, part in enumerate(sections[1:])})
    lengths, contents = json.loads(sections[1]), bytes(cramjam.zstd.decompress(sections[2]))
    ends = accumulate(lengths.values())
    return Saved(
        version,
        sections[0],
        {name: contents[end - lengths[name] : end] for name, end in zip(lengths, ends, strict=True)},
    )


def fill(array: NDArray[Any], content: bytes) -> None:
    """Writes saved bytes over the start of a C-ordered array."""
    array.reshape(-1).view(np.uint8)[: len(content)] = np.frombuffer(content, np.uint8)


def _header_of_format_1(header: bytes) -> bytes:
    """It wrote out the adaptive method's default of 5 frequencies, which now depends on the row."""
    described = json.loads(header)
    if (described["settings"]["method"], described["settings"]["frequencies"]) == ("adaptive", 5):
        described["settings"]["frequencies"] = None
    return json.dumps(described).encode()
