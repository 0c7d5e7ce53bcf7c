"""Scanners for Avro and Protobuf. Each follows a table that is made from the schema.

Text, enums, booleans, the branches of unions and the lengths of arrays are all part of a record's skeleton.
"""

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from detectors.compiled import Floats, Ints
from streams.formats.scan import (
    NO_SKELETON,
    NUMBER_MARK,
    SEED,
    Scan,
    byte_at,
    compiled,
    end_to_end,
    inline,
    mixed,
    spelling,
    word_at,
)

# Kinds of number. A Protobuf message's LENGTH is one too, since it changes with the numbers in the message.
DOUBLE, FLOAT, SFIXED64, FIXED64, FIXED32 = range(5)
ZIGZAG, ZIGZAG32, VARINT32, UNSIGNED32, VARINT, UNSIGNED, TIMESTAMP, LENGTH = range(5, 13)
# The other steps of an Avro table. UNION is followed by a JUMP for each branch, and ITEMS by a body that jumps back.
SKIP, TEXT, SYMBOL, UNION, JUMP, ITEMS, END = range(13, 20)
MESSAGE = 20
FRAME_BYTES, FIELD_NUMBERS, DEEPEST, LONGEST_PATH = 5, 2**29, 32, 6
_WIRE_TYPES = np.array([1, 5, 1, 1, 5, 0, 0, 0, 0, 0, 0])
_FIXED = {DOUBLE: "<d", FLOAT: "<f", SFIXED64: "<q", FIXED64: "<Q", FIXED32: "<I"}
_MOST_LENGTHS_MARKED = 500


class BinaryScanner:
    """`walk` is `walk_avro` or `walk_protobuf`. Records begin with their frame."""

    def __init__(self, walk: Callable[..., None], table: list[tuple[int, int, int]]) -> None:
        self._walk, self._table = walk, np.array(table, np.int64).reshape(-1, 3)

    def scan(self, values: list[bytes]) -> Scan:
        return self._scan(values)[0]

    def _scan(self, values: list[bytes]) -> tuple[Scan, Any]:
        text, lengths = end_to_end(values)
        skeletons, starts, numbers = np.empty_like(lengths), np.zeros(len(values) + 1, np.int64), np.empty(len(text))
        spans = np.empty((len(text), 3), np.int64)  # each number's start, end and kind
        self._walk(
            text, lengths, SEED, self._table, np.empty((DEEPEST, 3), np.int64), skeletons, starts, numbers, spans
        )
        _spell(text, SEED, spans := spans[: starts[-1]], spellings := np.empty(starts[-1], np.int64))
        return Scan(skeletons, starts[:-1], numbers[: starts[-1]], spellings), spans

    def marked(self, value: bytes, markers: Sequence[int | None]) -> bytes:
        found, spans = self._scan([value])
        result, growths = bytearray(value), list[tuple[int, int]]()
        if (spans[:, 2] == LENGTH).sum() > _MOST_LENGTHS_MARKED:
            return b""
        for (start, stop, kind), number, marker in reversed(
            list(zip(spans.tolist(), found.numbers.tolist(), markers, strict=True))
        ):
            if kind == LENGTH:
                new = _as_varint(int(number) + sum(growth for at, growth in growths if at < stop + number))
            elif marker is None:
                continue
            elif kind in _FIXED:
                new = struct.pack(_FIXED[kind], marker)
            else:
                new = b"\x08" * (kind == TIMESTAMP) + _as_varint(marker << (kind in (ZIGZAG, ZIGZAG32)))
            result[start:stop] = new
            growths.append((start, len(new) - (stop - start)))
        return bytes(result)


def _as_varint(number: int) -> bytes:
    groups = [number >> shift & 0x7F | 0x80 for shift in range(0, max(1, number.bit_length()), 7)]
    return bytes([*groups[:-1], groups[-1] & 0x7F])


@compiled
def _spell(text: Any, seed: Any, spans: Ints, spellings: Ints) -> None:
    for at in range(len(spans)):
        spellings[at] = spelling(seed, text, spans[at, 0], spans[at, 1])


@compiled
def walk_avro(
    text: Any,
    lengths: Ints,
    seed: Any,
    table: Ints,
    stack: Ints,
    skeletons: Ints,
    starts: Ints,
    numbers: Floats,
    spans: Any,
) -> None:
    """A row of `table` is a step and its argument. `stack` holds the items that are left in each open array."""
    first = count = 0
    for record in range(len(lengths)):
        at, end, step, depth = first + FRAME_BYTES, first + lengths[record], 0, 0
        state, stack[0, 0] = _mixed_bytes(seed, text, first, at), -1
        while at <= end and table[step, 0] != END:
            kind, argument, start, step = table[step, 0], table[step, 1], at, step + 1
            if kind < LENGTH:
                at, number = _number(text, at, end, kind)
                if at <= end:
                    count = _note(numbers, spans, count, number, start, at, kind)
                continue
            if kind == JUMP:
                step = argument
            elif kind == SKIP:
                at += argument
            elif kind == ITEMS and stack[depth, 0] == step and stack[depth, 1] > 0:
                stack[depth, 1] -= 1
            else:
                at, size = _number(text, at, end, ZIGZAG32)
                if at > end or size < 0 or (kind == UNION and size >= argument):
                    at = end + 1
                elif kind == TEXT:
                    at += int(size)
                elif kind == UNION:
                    step += int(size)
                elif kind == ITEMS:
                    depth += stack[depth, 0] != step
                    stack[depth, 0], stack[depth, 1] = step, int(size) - 1
                    if size == 0:
                        depth, step = depth - 1, argument
            if at <= end:
                state = _mixed_bytes(state, text, start, at)
        skeletons[record], starts[record + 1], first = state if at == end else np.uint64(NO_SKELETON), count, end + 1


@compiled
def walk_protobuf(
    text: Any,
    lengths: Ints,
    seed: Any,
    table: Ints,
    stack: Ints,
    skeletons: Ints,
    starts: Ints,
    numbers: Floats,
    spans: Any,
) -> None:
    """A row of `table` is message * FIELD_NUMBERS + field, a kind, and a message's own number; they are sorted.

    A row that begins below zero gives the message for a path, whose bytes follow the frame. `stack` holds each open
    message's number and end, and for a packed array its kind.
    """
    first = count = 0
    for record in range(len(lengths)):
        at, end, depth = first + FRAME_BYTES, first + lengths[record], 0
        path_bytes = min(LONGEST_PATH + 1, 1 + (byte_at(text, at) >> 1))
        row = _row(table, -1 - np.int64(word_at(text, at, path_bytes)), -1)
        stack[0, 0], stack[0, 1], stack[0, 2] = table[row, 2], end, MESSAGE
        at = at + path_bytes if row >= 0 else end + 1
        state = _mixed_bytes(seed, text, first, min(at, end))
        while at < end or (at == end and depth):
            limit, kind, start = stack[depth, 1], stack[depth, 2], at
            if at >= limit:
                depth, state, at = depth - 1, mixed(state, NUMBER_MARK + 1), at if at == limit else end + 1
                continue
            if kind == MESSAGE:
                at, tag = _varint(text, at, end)
                wire, field = np.int64(tag & np.uint64(7)), np.int64(tag >> np.uint64(3))
                if at > end or not 0 < field < FIELD_NUMBERS:
                    at = end + 1
                    continue
                row, state, start = _row(table, stack[depth, 0] * FIELD_NUMBERS + field, row), mixed(state, tag), at
                kind = table[row, 1] if row >= 0 else SKIP
                if wire == 2 and kind != SKIP:
                    at, size = _number(text, at, end, VARINT32)
                    if at + size > limit or size < 0 or depth + 1 == DEEPEST:
                        at = end + 1
                        continue
                    count = _note(numbers, spans, count, size, start, at, LENGTH)
                    if kind == TIMESTAMP:
                        start = at
                        at, number = _timestamp(text, at, at + int(size), end)
                        if at <= end:
                            count = _note(numbers, spans, count, number, start, at, kind)
                    else:
                        depth += 1
                        stack[depth, 0], stack[depth, 1], stack[depth, 2] = table[row, 2], at + int(size), kind
                    continue
                if kind >= TIMESTAMP or wire != _WIRE_TYPES[kind]:
                    at = _past_field(text, at, end, wire)
                    state = _mixed_bytes(state, text, start, min(at, end))
                    continue
            at, number = _number(text, at, end, kind)
            if at <= end:
                count = _note(numbers, spans, count, number, start, at, kind)
                state = mixed(state, NUMBER_MARK)
        skeletons[record], starts[record + 1], first = state if at == end else np.uint64(NO_SKELETON), count, end + 1


@inline
def _row(table: Ints, wanted: Any, last: int) -> int:
    """Or -1. Fields mostly come in order."""
    if last + 1 < len(table) and table[last + 1, 0] == wanted:
        return last + 1
    low, high = 0, len(table)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if table[middle, 0] < wanted else (low, middle)
    return low if low < len(table) and table[low, 0] == wanted else -1


@inline
def _past_field(text: Any, at: int, end: int, wire: Any) -> int:
    if wire == 1 or wire == 5:
        return at + (8 if wire == 1 else 4)
    at, size = _varint(text, at, end)
    return at if wire == 0 else at + int(np.int64(size)) if wire == 2 and size <= np.uint64(end) else end + 1


@inline
def _timestamp(text: Any, at: int, stop: int, end: int) -> tuple[int, float]:
    seconds = nanoseconds = 0.0
    if at < stop and byte_at(text, at) == 0x08:
        at, seconds = _number(text, at + 1, end, VARINT)
    if at < stop and byte_at(text, at) == 0x10:
        at, nanoseconds = _number(text, at + 1, end, VARINT32)
    return at if at == stop and seconds else end + 1, seconds + nanoseconds / 1e9


@inline
def _note(numbers: Floats, spans: Any, count: int, number: float, start: int, stop: int, kind: int) -> int:
    numbers[count], spans[count, 0], spans[count, 1], spans[count, 2] = number, start, stop, kind
    return count + 1


@inline
def _mixed_bytes(state: Any, text: Any, start: int, stop: int) -> Any:
    for at in range(start, stop):
        state = mixed(state, byte_at(text, at))
    return state


@inline
def _varint(text: Any, at: int, end: int) -> tuple[int, Any]:
    """Here and below, a place beyond `end` says that the record cannot be scanned."""
    bits = np.uint64(0)
    for shift in range(0, 70, 7):
        byte, at = byte_at(text, at), at + 1
        bits |= np.uint64(byte & 0x7F) << np.uint64(shift)
        if byte < 0x80:
            return at if shift < 63 or byte == 1 else end + 1, bits
    return end + 1, bits


@inline
def _number(text: Any, at: int, end: int, kind: int) -> tuple[int, float]:
    if kind == DOUBLE:
        at, number = at + 8, float(np.uint64(word_at(text, at, 8)).view(np.float64))
    elif kind == FLOAT:
        at, number = at + 4, float(np.uint32(word_at(text, at, 4)).view(np.float32))
    elif kind == SFIXED64:
        at, number = at + 8, float(np.int64(word_at(text, at, 8)))
    elif kind <= FIXED32:
        size = 8 if kind == FIXED64 else 4
        at, number = at + size, float(word_at(text, at, size))
    else:
        at, bits = _varint(text, at, end)
        if kind <= ZIGZAG32:
            number = float(np.int64(bits >> np.uint64(1)) ^ -np.int64(bits & np.uint64(1)))
        else:
            number = float(bits) if kind in (UNSIGNED, UNSIGNED32) else float(np.int64(bits))
    is_narrow = ZIGZAG32 <= kind <= UNSIGNED32
    return at if abs(number) < (2.0**31 if is_narrow else 1e300) else end + 1, number
