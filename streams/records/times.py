"""Times, held as seconds since 1970 in UTC."""

import math
import re
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

import numpy as np

from detectors.compiled import Floats
from streams.records.record import BadRecordError

# A number as JSON writes one. Codes such as 007 or +44 stay text.
is_quoted_number = re.compile(r"-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][+-]?[0-9]++)?").fullmatch
_EPOCH = datetime(1970, 1, 1)
_EARLIEST, _LATEST = (
    (datetime.min - _EPOCH).total_seconds(),
    (datetime(9999, 12, 31) - _EPOCH).total_seconds(),
)
# 1e11 is the year 5138 in seconds and 1973 in milliseconds, so the size of a number tells its unit.
_MOST_SECONDS, _UNITS = 1e11, (1.0, 1e3, 1e6, 1e9)
_YEAR_2000, _YEAR_2100 = 946_684_800, 4_102_444_800
# Zones change their offsets on a quarter of an hour.
_DAY, _OFFSET_STEP = 86_400, 900


def to_seconds(moment: datetime) -> float:
    """A time with no zone is taken as UTC."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def parse_time(time: Any) -> float:
    """ISO 8601, or a number of seconds, milliseconds, microseconds or nanoseconds since 1970. NaN for none."""
    if type(time) in (int, float):
        for unit in _UNITS:
            if abs(time) < _MOST_SECONDS * unit:
                return float(time) / unit
        if time != time:
            return math.nan
        raise BadRecordError("the time is out of range")
    if time is None or time == "":
        return math.nan
    if not isinstance(time, str):
        raise BadRecordError(f"the time is {type(time).__name__}, and not text or a number")
    # Asked first, since 1701011200123 would also pass for a day in 1701. Eight digits are a date.
    if time[4:5] != "-" and is_quoted_number(time) and not (len(time) == 8 and time.isdecimal()):
        return parse_time(float(time))
    try:
        return to_seconds(datetime.fromisoformat(time.upper()))
    except (ValueError, OverflowError):
        raise BadRecordError(f"time {time[:40]!r} is not ISO 8601") from None


def epoch_seconds(numbers: Floats) -> Floats:
    """`parse_time` of each number, with NaN for one that is out of range."""
    units = np.searchsorted(_MOST_SECONDS * np.array(_UNITS), np.abs(numbers), "right")
    seconds: Floats = numbers / np.array([*_UNITS, np.nan])[units]
    return seconds


def is_recent(seconds: Any) -> Any:
    """Whether a time, or each of an array of them, lies in this century."""
    return (seconds > _YEAR_2000) & (seconds < _YEAR_2100)


def is_elapsed(seconds: Floats) -> bool:
    """Whether a series' first times count from its own start. They then lie in January 1970, and not on whole days.

    >>> is_elapsed(np.arange(5.0)), is_elapsed(86_400.0 * np.arange(5)), is_elapsed(1.7e9 + np.arange(5))
    (True, False, False)
    """
    return bool(0 <= np.fmin.reduce(seconds) < 31 * _DAY and (seconds % _DAY > 0).any())


def kafka_seconds(timestamps: Any) -> Floats:
    return np.where(timestamps >= 0, timestamps / 1000, np.nan)


def local_times(zone: tzinfo, seconds: Floats) -> Floats:
    """Moves each time by the zone's offset, so that its remainder in a day is the time on a clock there.

    >>> from zoneinfo import ZoneInfo
    >>> local_times(ZoneInfo("Europe/Madrid"), np.array([1.7e9, 1.72e9, np.nan])) - [1.7e9, 1.72e9, 0]
    array([3600., 7200.,   nan])
    """
    known = np.clip(np.nan_to_num(seconds), _EARLIEST + _DAY, _LATEST - _DAY)
    steps, places = np.unique(known // _OFFSET_STEP, return_inverse=True)
    offsets = [datetime.fromtimestamp(step * _OFFSET_STEP, zone).utcoffset() or timedelta() for step in steps.tolist()]
    shifts: Floats = np.array([offset.total_seconds() for offset in offsets])[places]
    return seconds + shifts


def format_time(seconds: float) -> str | None:
    """RFC 3339 in UTC, or None for an unknown time.

    >>> format_time(1583749514.25), format_time(-3629059200)
    ('2020-03-09T10:25:14.25Z', '1855-01-01T00:00:00Z')
    """
    if math.isnan(seconds) or not _EARLIEST <= seconds <= _LATEST:
        return None
    return (_EPOCH + timedelta(seconds=seconds)).isoformat(timespec="microseconds").rstrip("0").rstrip(".") + "Z"
