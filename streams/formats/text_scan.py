"""The scanner for text records, which finds their numbers and times.

It knows no format. `{"flow": 31.5}` and `{"flow": 2}` have one skeleton, and so have `m x=1i` and `m x=2i`.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from detectors.compiled import Floats, Ints
from streams.formats.scan import (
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
from streams.records.times import format_time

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
_TIME_MARK, _WORD_MARK = NUMBER_MARK + 1, NUMBER_MARK + 2
_EACH_BYTE = np.uint64(0x0101010101010101)
_parse_numbers = msgspec.json.Decoder(list[float]).decode


class TextScanner:
    """
    >>> times = b'["1970-01-02T00:00:00Z", -2.5e1]', b'["2001-01-01 00:00:00", 7]'
    >>> found = TextScanner().scan(list(times))
    >>> found.numbers.tolist(), len(set(found.skeletons))
    ([86400.0, -25.0, 978307200.0, 7.0], 1)
    """

    def scan(self, values: list[bytes]) -> Scan:
        return scan_with_spans(values)[0]

    def marked(self, value: bytes, markers: Sequence[int | None]) -> bytes:
        parts, done = list[bytes](), 0
        for (start, stop), marker in zip(scan_with_spans([value])[1].tolist(), markers, strict=True):
            if marker is not None:
                parts += value[done:start], str(format_time(marker) if b":" in value[start:stop] else marker).encode()
                done = stop
        return b"".join([*parts, value[done:]])


def scan_with_spans(values: list[bytes]) -> tuple[Scan, Any]:
    """A span is where a number begins and ends in its record."""
    text, lengths = end_to_end(values)
    most = len(text) // 2 + 1
    skeletons, starts, numbers = np.empty_like(lengths), np.zeros(len(values) + 1, np.int64), np.empty(most)
    spans, long_text, long_places = (
        np.empty((most, 2), np.int32),
        np.empty(len(text), np.uint8),
        np.empty(most, np.int64),
    )
    spellings = np.empty(most, np.int64)
    size, count = _scan(text, lengths, SEED, skeletons, starts, numbers, spellings, spans, long_text, long_places)
    if count:
        numbers[long_places[:count]] = _parse_numbers(b"[%s]" % long_text[: size - 1].tobytes())
    return Scan(skeletons, starts[:-1], numbers[: starts[-1]], spellings[: starts[-1]]), spans[: starts[-1]]


@compiled
def _scan(
    text: Any,
    lengths: Ints,
    seed: Any,
    skeletons: Ints,
    starts: Ints,
    numbers: Floats,
    spellings: Ints,
    spans: Any,
    long_text: Any,
    long_places: Ints,
) -> tuple[int, int]:
    """A zero byte follows each record. Numbers that need a full parser are copied to `long_text`, with commas."""
    at = count = long_size = long_count = 0
    for record in range(len(lengths)):
        first, end, state, may_begin = at, at + lengths[record], seed, True
        may_skip = True
        while at < end:
            if may_skip and at + 8 <= end and not _may_hold_digit(word_at(text, at, 8)):
                word = word_at(text, at, 8)
                state, at, may_begin = mixed(mixed(state, _WORD_MARK), word), at + 8, _BEFORE[byte_at(text, at + 7)]
                continue
            mark, after = byte_at(text, at), at + 1
            if may_begin and (_is_digit(mark) or mark == _MINUS):
                stop, number = _number(text, at)
                is_time = stop == at + 4 and byte_at(text, stop) == _MINUS
                if is_time:
                    stop, number = _time(text, at, end)
                if stop > at and (stop == end or _AFTER[byte_at(text, stop)]):
                    if np.isnan(number):
                        for place in range(at, stop):
                            long_text[long_size + place - at] = text[place]
                        long_text[long_size + stop - at], long_places[long_count] = _COMMA, count
                        long_size, long_count = long_size + stop - at + 1, long_count + 1
                    numbers[count], spans[count, 0], spans[count, 1] = number, at - first, stop - first
                    spellings[count] = spelling(seed, text, at, stop)
                    mark, after, count = _TIME_MARK if is_time else NUMBER_MARK, stop, count + 1
            may_skip = mark >= NUMBER_MARK or _is_digit(mark)
            state, at, may_begin = mixed(state, mark), after, _BEFORE[mark & 0xFF]
        skeletons[record], starts[record + 1], at = state, count, end + 1
    return long_size, long_count


@inline
def _may_hold_digit(word: Any) -> Any:
    """Whether any of eight bytes lies from the minus sign to the nine."""
    low, top = word & _EACH_BYTE * np.uint64(0x7F), _EACH_BYTE * np.uint64(0x80)
    from_minus, past_nine = low + _EACH_BYTE * np.uint64(0x80 - _MINUS), low + _EACH_BYTE * np.uint64(0x80 - _COLON)
    return from_minus & ~past_nine & top != np.uint64(0)


@inline
def _is_digit(byte: int) -> Any:
    return np.uint64(byte - _ZERO) < np.uint64(10)


@inline
def _digits(text: Any, at: int, number: int) -> tuple[int, int]:
    """Where the digits end, and `number` with them written after it."""
    while _is_digit(byte_at(text, at)):
        at, number = at + 1, 10 * number + byte_at(text, at) - _ZERO
    return at, number


@inline
def _number(text: Any, start: int) -> tuple[int, float]:
    """A number as JSON writes one: its end, which is `start` if there is none, and its value or else NaN."""
    first = start + (byte_at(text, start) == _MINUS)
    at, digits = _digits(text, first, 0)
    if at == first or (at > first + 1 and byte_at(text, first) == _ZERO):
        return start, np.nan
    whole, decimals = at - first, 0
    if byte_at(text, at) == _POINT and _is_digit(byte_at(text, at + 1)):
        stop, digits = _digits(text, at + 1, digits)
        at, decimals = stop, stop - at - 1
    is_exact = whole + decimals <= _EXACT_DIGITS
    if byte_at(text, at) == _E or byte_at(text, at) == _CAPITAL_E:
        power = at + 1 + (byte_at(text, at + 1) == _MINUS or byte_at(text, at + 1) == _PLUS)
        at, is_exact = _digits(text, power, 0)[0], False
        if not power < at <= power + _MOST_EXPONENT_DIGITS:
            return start, np.nan
    if not is_exact:
        return at if at - start <= _LONGEST_NUMBER else start, np.nan
    return at, (digits if first == start else -digits) / _POWERS[decimals]


@inline
def _two_digits(text: Any, at: int, mark: int, below: int) -> Any:
    """Two digits after `mark`, or a large negative number if they are not there or not below `below`."""
    tens, ones = byte_at(text, at + 1), byte_at(text, at + 2)
    number = 10 * (tens - _ZERO) + ones - _ZERO
    return number if byte_at(text, at) == mark and _is_digit(tens) and _is_digit(ones) and number < below else -(10**6)


@inline
def _time(text: Any, start: int, end: int) -> tuple[int, float]:
    """RFC 3339 from 1970 to 2099, perhaps with a space or no zone: its end or else `start`, and its seconds."""
    if start + _ISO_LENGTH > end:
        return start, np.nan
    year, month = _digits(text, start, 0)[1], _two_digits(text, start + 4, _MINUS, 13)
    day = _two_digits(text, start + 7, _MINUS, 32)
    clock = 3600 * _two_digits(text, start + 10, _SPACE if byte_at(text, start + 10) == _SPACE else _T, 24)
    clock += 60 * _two_digits(text, start + 13, _COLON, 60) + _two_digits(text, start + 16, _COLON, 60)
    if not (1970 <= year < 2100 and month > 0 and day > 0 and clock >= 0):
        return start, np.nan
    is_leap = year % 4 == 0
    if day > _DAYS_BEFORE_MONTH[month] - _DAYS_BEFORE_MONTH[month - 1] + (is_leap and month == 2):
        return start, np.nan
    days = 365 * (year - 1970) + (year - 1969) // 4 + _DAYS_BEFORE_MONTH[month - 1] + (is_leap and month > 2) + day - 1
    at, microseconds, unit = start + _ISO_LENGTH, 0, 100_000
    if byte_at(text, at) == _POINT and _is_digit(byte_at(text, at + 1)):
        at += 1
        while _is_digit(byte_at(text, at)):
            at, microseconds, unit = at + 1, microseconds + unit * (byte_at(text, at) - _ZERO), unit // 10
    sign = byte_at(text, at)
    if sign == _Z:
        at += 1
    elif (sign == _PLUS or sign == _MINUS) and at + 6 <= end:  # noqa: SIM109 (a tuple would be built for each)
        zone = 3600 * _two_digits(text, at, sign, 24) + 60 * _two_digits(text, at + 3, _COLON, 60)
        if zone < 0:
            return start, np.nan
        at, clock = at + 6, clock + (zone if sign == _MINUS else -zone)
    return at, ((86_400 * days + clock) * 1_000_000 + microseconds) / 1e6
