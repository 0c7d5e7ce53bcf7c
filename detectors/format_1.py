"""Reads state of format 1: a JSON header, then unnamed arrays in a fixed order, without their trailing zero bytes.

Every method begins with the history: its marks, the moments of older rows, and the last rows. The adaptive method
goes on with its counters, its fields' scales, its mean curve, and its features' sums, moments and Allan variances.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors import codec
from detectors.compiled import Floats, Ints, entry
from detectors.history import REGIME, SEEN, History, record

HISTORY_ARRAYS = 3
_COUNTERS, _MOMENTS, _ALLAN, _PAIRS = 3, 7, 8, 9
_LEVELS = 9
# An Allan variance is believed once it rests on this many pairs of windows.
_LEAST_PAIRS = 8


class Noise(NamedTuple):
    """What the adaptive method had learnt of each field's noise."""

    rows: int
    autocorrelation: Floats
    slowness: Floats  # the long-run variance over what an AR(1) law would have


def _array(content: bytes, dtype: Any, *shape: int) -> NDArray[Any]:
    array = np.zeros(shape, dtype)
    codec.fill(array, content)
    return array


def last_rows(history: History, arrays: list[bytes]) -> tuple[Ints, Floats, Floats]:
    """The marks, and the kept rows of the present regime with their stamps."""
    marks, rows = _array(arrays[0], np.int64, 2), _array(arrays[2], float, *history.rows.shape[1:])
    rows = rows[np.arange(max(marks[REGIME], marks[SEEN] - len(rows)), marks[SEEN]) % len(rows)]
    return marks, np.ascontiguousarray(rows[:, :-1]), rows[:, -1].copy()


@entry
def _record_rows(history: History, key: int, rows: Floats, stamps: Floats) -> None:
    for at in range(len(rows)):
        record(history, key, rows[at], stamps[at])


def load_history(history: History, key: int, arrays: list[bytes]) -> None:
    """The moments of the older rows stand in for every block."""
    marks, rows, stamps = last_rows(history, arrays)
    count, mean, squares = _array(arrays[1], float, 3, 3, rows.shape[1])[0]
    history.rows[key], history.means[key] = np.nan, np.r_[np.where(count > 0, mean, np.nan), np.nan]
    for level, scatter in enumerate(history.scatter[key]):
        scatter[:] = np.minimum(count, 16 * 4**level), np.minimum(np.sqrt(squares / np.maximum(count, 1)), 1e38)
    history.marks[key] = marks[SEEN] - len(rows), marks[REGIME]
    _record_rows(history, key, rows, stamps)


def learnt_noise(arrays: list[bytes], fields: int, frequencies: int | None, curves: bool) -> Noise:
    """The first features were the fields' levels. An Allan variance was stored times its window's length."""
    lags = 0 if curves else min(fields // 2, 4, max(1, 256 // fields))
    pairs = sum(fields if 2 * lag < fields else lag for lag in range(1, lags + 1))
    features = -(-(3 * fields + pairs + (0 if curves else 2 * (frequencies or 5)) + 1) // 8) * 8
    variance = _array(arrays[_MOMENTS], np.float32, 6, features)[1, :fields].astype(float)
    allan = _array(arrays[_ALLAN], np.float32, _LEVELS, features)[:, :fields].astype(float)
    believed = _array(arrays[_PAIRS], np.float32, _LEVELS) >= _LEAST_PAIRS
    rho = np.clip(1 - allan[0] / np.maximum(variance, 1e-12), 0, 0.99)
    slowness = allan[believed].max(0, initial=0) / np.maximum(variance * (1 + rho) / (1 - rho), 1e-12)
    return Noise(int(_array(arrays[_COUNTERS], np.int64, 8)[0]), rho, slowness)
