"""Times, held as seconds since 1970 in UTC."""

import math
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import repeat
from operator import sub
from typing import Any

import numpy as np

from detectors.compiled import Floats
from streams.records.record import BadRecordError, is_quoted_number

_EPOCH = datetime(1970, 1, 1)
_EARLIEST, _LATEST = (
    (datetime.min - _EPOCH).total_seconds(),
    (datetime(9999, 12, 31) - _EPOCH).total_seconds(),
)
# 1e11 is the year 5138 in seconds and 1973 in milliseconds, so the size of a number tells its unit.
_MOST_SECONDS = 1e11
# Zones change their offsets on a quarter of an hour.
_DAY, _OFFSET_STEP = 86_400, 900


def to_seconds(moment: datetime) -> float:
    """A time with no zone is taken as UTC."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def parse_time(time: str | float | None) -> float | None:
    """ISO 8601, or a number of seconds, milliseconds, microseconds or nanoseconds since 1970."""
    if isinstance(time, str):
        # Asked first, since 1701011200123 would also pass for a day in 1701. Eight digits are a date.
        if time[4:5] != "-" and is_quoted_number(time) and not (len(time) == 8 and time.isdecimal()):
            return parse_time(float(time))
        try:
            return to_seconds(datetime.fromisoformat(time.upper())) if time else None
        except ValueError:
            raise BadRecordError(f"time {time[:40]!r} is not ISO 8601") from None
    if time is None:
        return None
    for unit in (1, 1e3, 1e6, 1e9):
        if abs(time) < _MOST_SECONDS * unit:
            return time / unit
    raise BadRecordError("the time is out of range")


def parse_times(times: list[Any]) -> Floats:
    """`parse_time` of each, with NaN for None. ISO 8601 with a zone, the usual case, takes no Python for each."""
    try:
        moments = map(sub, map(datetime.fromisoformat, times), repeat(_EPOCH.replace(tzinfo=UTC)))
        return np.fromiter(map(timedelta.total_seconds, moments), float, len(times))
    except (ValueError, TypeError):
        return np.fromiter(map(parse_time, times), float, len(times))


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
