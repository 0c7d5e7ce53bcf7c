"""A record as it arrives, and the parsing of JSON within the limits."""

import json
from collections.abc import Sequence
from typing import Any, Protocol

import msgspec

from streams.records.limits import LARGEST_RECORD, json_excess

Headers = Sequence[tuple[str, bytes | None]]


class Record(Protocol):
    """The members of aiokafka's ConsumerRecord that are read."""

    key: bytes | None
    value: bytes | None
    offset: int
    timestamp: int  # milliseconds; negative when there is none
    headers: Headers


class Original(msgspec.Struct, gc=False, array_like=True):
    """A record as its producer sent it, with its place in the stream's topic."""

    key: bytes | None
    value: bytes | None
    headers: Headers = ()
    partition: int = 0
    offset: int = 0
    timestamp: int = -1


class Shape(msgspec.Struct, frozen=True, array_like=True, cache_hash=True):
    """What the columns of a row are: named fields, points on a grid, or just so many numbers."""

    width: int
    names: tuple[str, ...] | None = None
    grid: tuple[float, ...] | None = None
    axis: str | None = None
    modes: tuple[str, ...] = ()  # names such as state=FAULT, whose columns say whether a field holds that word


class BadRecordError(Exception):
    """The record cannot be used. The message says why."""


def check_size(value: bytes) -> None:
    if len(value) > LARGEST_RECORD:
        raise BadRecordError(f"too large: a record may have {LARGEST_RECORD:,} bytes")


def check_json(value: bytes) -> None:
    if excess := json_excess(value):
        raise BadRecordError(excess)


def parse(value: bytes) -> Any:
    """JSON, with the NaN and Infinity that Python's encoder writes."""
    check_json(value)
    try:
        return msgspec.json.decode(value)
    except ValueError:
        pass
    try:
        return json.loads(value.decode("utf-8-sig"))
    except ValueError as error:
        raise BadRecordError(f"not JSON: {error}") from error


def convert(parsed: Any, to: Any) -> Any:
    try:
        return msgspec.convert(parsed, to)
    except (ValueError, OverflowError, SystemError) as error:
        raise BadRecordError(f"wrong shape: {error}") from error
