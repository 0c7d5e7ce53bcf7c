"""What one record may hold. Each limit is far above real use, and is checked before the costly work."""

import numba
import numpy as np

LARGEST_RECORD = 8 * 1024 * 1024
DEEPEST = 64
MOST_MEMBERS = 10_000
MOST_VALUES = 1_000_000
MOST_READINGS = 100_000
LONGEST_NAME = 1024
LONGEST_KEY = 4096

TOO_DEEP = f"nested more than {DEEPEST} deep"
TOO_MANY_MEMBERS = f"more than {MOST_MEMBERS:,} fields"
TOO_MANY_VALUES = f"more than {MOST_VALUES:,} values"
TOO_MANY_READINGS = f"more than {MOST_READINGS:,} readings"
TOO_LONG_A_NAME = f"a field's name is longer than {LONGEST_NAME:,} characters"
_EXCESSES = (None, TOO_DEEP, TOO_MANY_MEMBERS, TOO_MANY_VALUES)
_QUOTE, _BACKSLASH, _COLON, _COMMA = b'"\\:,'
_OPENING, _CLOSING = tuple(b"[{"), tuple(b"]}")


def json_excess(text: bytes) -> str | None:
    """The limit that this JSON passes, found without parsing it.

    >>> json_excess(b"[" * 65), json_excess(b"[[]," * 63), json_excess(b'["' + b"[" * 99 + b'"]')
    ('nested more than 64 deep', None, None)
    """
    if len(text) <= MOST_MEMBERS and text.count(b"{") + text.count(b"[") <= DEEPEST:
        return None
    return _EXCESSES[_first_excess(text)]


@numba.njit(cache=True)
def _first_excess(text: bytes) -> int:
    members = np.zeros(DEEPEST + 2, np.int64)  # of the object that is open at each depth
    depth = values = 0
    quoted = escaped = False
    for byte in text:
        if quoted:
            quoted, escaped = escaped or byte != _QUOTE, byte == _BACKSLASH and not escaped
            continue
        quoted = byte == _QUOTE
        if byte in _OPENING:
            depth, values = depth + 1, values + 1
            members[depth] = 0
        elif byte in _CLOSING:
            depth = max(0, depth - 1)
        members[depth] += byte == _COLON
        values += byte == _COMMA
        if depth > DEEPEST or members[depth] > MOST_MEMBERS or values > MOST_VALUES:
            return 1 if depth > DEEPEST else 3 if values > MOST_VALUES else 2
    return 0
