"""Times as callers give them, in seconds since 1970."""

from typing import Any

import numpy as np

from detectors.compiled import Floats


def seconds(times: Any, count: int) -> Floats:
    """Takes numbers, datetimes or NumPy's times. One with no time zone is in UTC, and None or NaN is unknown."""
    given = np.asarray(times)
    if given.shape != (count,):
        raise ValueError(f"times must have one entry for each of the {count} rows, not shape {given.shape}")
    if given.dtype.kind == "M":
        converted = (given - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    elif given.dtype.kind in "iuf":
        converted = given.astype(float)
    else:
        converted = np.array([_seconds(time) for time in given.tolist()], float)
    if np.isinf(converted).any():
        raise ValueError("a time is infinite; use NaN for one that is unknown")
    return np.ascontiguousarray(converted)


def _seconds(time: Any) -> float:
    if time is None or time != time:
        return np.nan
    if isinstance(time, int | float):
        return time
    if not hasattr(time, "utcoffset"):
        raise ValueError(f"a time must be seconds since 1970 or a datetime, not {time!r}")
    if time.utcoffset() is not None:
        return float(time.timestamp())
    return float((np.datetime64(time, "us") - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
