"""What scanners share. A scanner splits records into their numbers and a hash of all the rest: their skeleton."""

import secrets
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar, cast

import numba
import numpy as np

from detectors.compiled import Floats, Ints

NO_SKELETON = 0  # of a record that only its format's own parser can read
# Not known outside this process, so that no producer can aim at another's skeleton.
SEED = np.uint64(secrets.randbits(64))
NUMBER_MARK = 0x100
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# Scanners allocate nothing, so they do without reference counting, which would cost more than their work.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Scan(NamedTuple):
    skeletons: Ints
    starts: Ints  # where each record's numbers begin
    numbers: Floats  # a time is in seconds
    spellings: Ints  # a hash of each number's bytes


class Scanner(Protocol):
    def scan(self, values: list[bytes]) -> Scan: ...

    def marked(self, value: bytes, markers: Sequence[int | None]) -> bytes:
        """The record with a marker in place of each of its numbers, or the number itself for None."""


def scan_each(values: list[bytes], scanners: Sequence[Scanner | None], scanner_of: Ints) -> Scan:
    """Value i is scanned by `scanners[scanner_of[i]]`, and has no skeleton if that is None."""
    skeletons, starts = np.full(len(values), NO_SKELETON), np.zeros(len(values), np.int64)
    numbers, spellings = np.empty(0), np.empty(0, np.int64)
    for number, scanner in enumerate(scanners):
        if scanner and len(its := np.flatnonzero(scanner_of == number)):
            if len(its) == len(values):
                return scanner.scan(values)
            found = scanner.scan([values[at] for at in its.tolist()])
            skeletons[its], starts[its] = found.skeletons, found.starts + len(numbers)
            numbers, spellings = np.append(numbers, found.numbers), np.append(spellings, found.spellings)
    return Scan(skeletons, starts, numbers, spellings)


def end_to_end(values: Sequence[bytes]) -> tuple[Any, Ints]:
    """The bytes of all, with a zero after each and some more at the end, and the length of each."""
    text = np.frombuffer(b"\0".join([*values, bytes(16)]), np.uint8)
    return text, np.fromiter(map(len, values), np.int64, len(values))


def inline(function: _Function) -> _Function:
    return cast(_Function, numba.njit(forceinline=True, **_OPTIONS)(function))


def compiled(function: _Function) -> _Function:
    return cast(_Function, numba.njit(cache=True, **_OPTIONS)(function))


@inline
def byte_at(text: Any, at: int) -> Any:
    return np.int64(text[np.uint64(at)])  # an unsigned index is not checked for counting from the end


@inline
def word_at(text: Any, at: int, size: int) -> Any:
    """Up to eight bytes, little-endian."""
    word = np.uint64(0)
    for place in range(size):
        word |= np.uint64(text[np.uint64(at + place)]) << np.uint64(8 * place)
    return word


@inline
def mixed(state: Any, mark: Any) -> Any:
    state = (state ^ np.uint64(mark)) * _MULTIPLIER
    return (state << np.uint64(29)) | (state >> np.uint64(35))


@inline
def spelling(seed: Any, text: Any, start: int, stop: int) -> Any:
    state = mixed(seed, stop - start)
    for at in range(start, stop, 8):
        state = mixed(state, word_at(text, at, 8) << np.uint64(8 * max(0, at + 8 - stop)))
    return state
