"""Splits text records into their numbers and times, and a hash of all the rest: their skeleton.

It knows no format. `{"flow": 31.5}` and `{"flow": 2}` have one skeleton, and so have `m x=1i` and `m x=2i`.
"""

import secrets
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import msgspec
import numba
import numpy as np

from detectors.compiled import Floats, Ints

_MINUS, _PLUS, _POINT, _ZERO, _COLON, _COMMA, _SPACE = b"-+.0:, "
_E, _CAPITAL_E, _T, _Z = b"eETZ"
# A number or a time stands between one byte of each of these sets.
_BEFORE, _AFTER = (np.isin(np.arange(256), list(marks)) for marks in (b' \t\n:,[="', b' \t\r\n,]}"iu'))
_LONGEST_NUMBER, _MOST_EXPONENT_DIGITS = 40, 2
# With so few digits, both they and their power of ten are exact, so one division rounds as a full parser does.
_EXACT_DIGITS = 15
_POWERS = np.array([float(10**power) for power in range(_EXACT_DIGITS + 1)])
_DAYS_BEFORE_MONTH = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_ISO_LENGTH = len("2027-01-02T10:00:00")
_NUMBER_MARK, _TIME_MARK = 0x100, 0x101
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# Not known outside this process, so that no producer can aim at another's skeleton.
_SEED = np.uint64(secrets.randbits(64))
_parse_numbers = msgspec.json.Decoder(list[float]).decode
# These allocate nothing, so they do without reference counting, which would cost more than their work.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_Function = TypeVar("_Function", bound=Callable[..., Any])


def _inline(function: _Function) -> _Function:
    return cast(_Function, numba.njit(forceinline=True, **_OPTIONS)(function))


def _compiled(function: _Function) -> _Function:
    return cast(_Function, numba.njit(cache=True, **_OPTIONS)(function))


class Scan(NamedTuple):
    skeletons: Ints
    bounds: Ints  # record i has the numbers from `bounds[i]` up to `bounds[i + 1]`
    numbers: Floats  # a time is in seconds
    spans: Any  # for each number, where it begins and ends in its record


def scan(values: list[bytes]) -> Scan:
    """
    >>> found = scan([b'{"at": "1970-01-02T00:00:00Z", "x": -2.5e1}', b'{"at": "2001-01-01 00:00:00", "x": 7}'])
    >>> found.numbers.tolist(), len(set(found.skeletons))
    ([86400.0, -25.0, 978307200.0, 7.0], 1)
    """
    text = np.frombuffer(b"\0".join([*values, b""]), np.uint8)
    lengths = np.fromiter(map(len, values), np.int64, len(values))
    most = len(text) // 2 + 1
    found = Scan(np.empty_like(lengths), np.zeros(len(values) + 1, np.int64), np.empty(most), np.empty((most, 2), "i4"))
    long_text, long_places = np.empty(len(text) + 1, np.uint8), np.empty(most, np.int64)
    size, count = _scan(text, lengths, _SEED, *found, long_text, long_places)
    if count:
        found.numbers[long_places[:count]] = _parse_numbers(b"[%s]" % long_text[: size - 1].tobytes())
    return found._replace(numbers=found.numbers[: found.bounds[-1]])


@_compiled
def _scan(
    text: Any,
    lengths: Ints,
    seed: Any,
    skeletons: Ints,
    bounds: Ints,
    numbers: Floats,
    spans: Any,
    long_text: Any,
    long_places: Ints,
) -> tuple[int, int]:
    """A zero byte follows each record. Numbers that need a full parser are copied to `long_text`, with commas."""
    at = count = long_size = long_count = 0
    for record in range(len(lengths)):
        first, end, state, may_begin = at, at + lengths[record], seed, True
        while at < end:
            mark, after = _byte(text, at), at + 1
            if may_begin and (_is_digit(mark) or mark == _MINUS):
                stop, number = _number(text, at)
                is_time = stop == at + 4 and _byte(text, stop) == _MINUS
                if is_time:
                    stop, number = _time(text, at, end)
                if stop > at and (stop == end or _AFTER[_byte(text, stop)]):
                    if np.isnan(number):
                        for place in range(at, stop):
                            long_text[long_size + place - at] = text[place]
                        long_text[long_size + stop - at], long_places[long_count] = _COMMA, count
                        long_size, long_count = long_size + stop - at + 1, long_count + 1
                    numbers[count], spans[count, 0], spans[count, 1] = number, at - first, stop - first
                    mark, after, count = _TIME_MARK if is_time else _NUMBER_MARK, stop, count + 1
            state = (state ^ np.uint64(mark)) * _MULTIPLIER
            state = (state << np.uint64(29)) | (state >> np.uint64(35))
            at, may_begin = after, _BEFORE[mark & 0xFF]
        skeletons[record], bounds[record + 1], at = state, count, end + 1
    return long_size, long_count


@_inline
def _byte(text: Any, at: int) -> Any:
    return np.int64(text[np.uint64(at)])  # an unsigned index is not checked for counting from the end


@_inline
def _is_digit(byte: int) -> Any:
    return np.uint64(byte - _ZERO) < np.uint64(10)


@_inline
def _digits(text: Any, at: int, number: int) -> tuple[int, int]:
    """Where the digits end, and `number` with them written after it."""
    while _is_digit(_byte(text, at)):
        at, number = at + 1, 10 * number + _byte(text, at) - _ZERO
    return at, number


@_inline
def _number(text: Any, start: int) -> tuple[int, float]:
    """A number as JSON writes one: its end, which is `start` if there is none, and its value or else NaN."""
    first = start + (_byte(text, start) == _MINUS)
    at, digits = _digits(text, first, 0)
    if at == first or (at > first + 1 and _byte(text, first) == _ZERO):
        return start, np.nan
    whole, decimals = at - first, 0
    if _byte(text, at) == _POINT and _is_digit(_byte(text, at + 1)):
        stop, digits = _digits(text, at + 1, digits)
        at, decimals = stop, stop - at - 1
    is_exact = whole + decimals <= _EXACT_DIGITS
    if _byte(text, at) == _E or _byte(text, at) == _CAPITAL_E:
        power = at + 1 + (_byte(text, at + 1) == _MINUS or _byte(text, at + 1) == _PLUS)
        at, is_exact = _digits(text, power, 0)[0], False
        if not power < at <= power + _MOST_EXPONENT_DIGITS:
            return start, np.nan
    if not is_exact:
        return at if at - start <= _LONGEST_NUMBER else start, np.nan
    return at, (digits if first == start else -digits) / _POWERS[decimals]


@_inline
def _two_digits(text: Any, at: int, mark: int, below: int) -> Any:
    """Two digits after `mark`, or a large negative number if they are not there or not below `below`."""
    tens, ones = _byte(text, at + 1), _byte(text, at + 2)
    number = 10 * (tens - _ZERO) + ones - _ZERO
    return number if _byte(text, at) == mark and _is_digit(tens) and _is_digit(ones) and number < below else -(10**6)


@_inline
def _time(text: Any, start: int, end: int) -> tuple[int, float]:
    """RFC 3339 from 1970 to 2099, perhaps with a space or no zone: its end or else `start`, and its seconds."""
    if start + _ISO_LENGTH > end:
        return start, np.nan
    year, month = _digits(text, start, 0)[1], _two_digits(text, start + 4, _MINUS, 13)
    day = _two_digits(text, start + 7, _MINUS, 32)
    clock = 3600 * _two_digits(text, start + 10, _SPACE if _byte(text, start + 10) == _SPACE else _T, 24)
    clock += 60 * _two_digits(text, start + 13, _COLON, 60) + _two_digits(text, start + 16, _COLON, 60)
    if not (1970 <= year < 2100 and month > 0 and day > 0 and clock >= 0):
        return start, np.nan
    is_leap = year % 4 == 0
    if day > _DAYS_BEFORE_MONTH[month] - _DAYS_BEFORE_MONTH[month - 1] + (is_leap and month == 2):
        return start, np.nan
    days = 365 * (year - 1970) + (year - 1969) // 4 + _DAYS_BEFORE_MONTH[month - 1] + (is_leap and month > 2) + day - 1
    at, microseconds, unit = start + _ISO_LENGTH, 0, 100_000
    if _byte(text, at) == _POINT and _is_digit(_byte(text, at + 1)):
        at += 1
        while _is_digit(_byte(text, at)):
            at, microseconds, unit = at + 1, microseconds + unit * (_byte(text, at) - _ZERO), unit // 10
    sign = _byte(text, at)
    if sign == _Z:
        at += 1
    elif (sign == _PLUS or sign == _MINUS) and at + 6 <= end:  # noqa: SIM109 (a tuple would be built for each)
        zone = 3600 * _two_digits(text, at, sign, 24) + 60 * _two_digits(text, at + 3, _COLON, 60)
        if zone < 0:
            return start, np.nan
        at, clock = at + 6, clock + (zone if sign == _MINUS else -zone)
    return at, ((86_400 * days + clock) * 1_000_000 + microseconds) / 1e6
