"""Stores a key's state as table entries that each fit in a Kafka message.

The head entry holds the first part, and says how many more there are and in which of two sets. A new state's parts
go to the set that is not in use, then its head is written, and only then are the old parts deleted. So a crash never
leaves a mixture.
"""

import struct
from collections.abc import Callable

PART_BYTES = 512 * 1024
HEAD = struct.Struct("<BI")  # the set, and the number of further parts
_PART_KEY = struct.Struct("<cBI")

Get = Callable[[bytes], bytes | None]
# None deletes the entry.
Entries = list[tuple[bytes, bytes | None]]


def _head_key(key: bytes) -> bytes:
    return b"h" + key


def _part_key(key: bytes, side: int, number: int) -> bytes:
    return _PART_KEY.pack(b"p", side, number) + key


def is_head(entry_key: bytes) -> bool:
    return entry_key.startswith(_head_key(b""))


def split(key: bytes, state: bytes | None, old_head: bytes | None, size: int = PART_BYTES) -> Entries:
    """The entries to write, in order. The start of the old head is enough."""
    old_side, old_count = HEAD.unpack_from(old_head) if old_head else (1, 0)
    spent: Entries = [(_part_key(key, old_side, number), None) for number in range(old_count)]
    if state is None:
        return [(_head_key(key), None), *spent]
    side, starts = 1 - old_side, range(size, len(state), size)
    rest: Entries = [(_part_key(key, side, number), state[at : at + size]) for number, at in enumerate(starts)]
    return [*rest, (_head_key(key), HEAD.pack(side, len(rest)) + state[:size]), *spent]


def join(key: bytes, get: Get) -> bytes | None:
    """A part that is missing leaves the state short, which its own checks then report."""
    if (head := get(_head_key(key))) is None:
        return None
    side, count = HEAD.unpack_from(head)
    return b"".join([head[HEAD.size :], *(get(_part_key(key, side, number)) or b"" for number in range(count))])
