"""Puts each key's readings in time order, across files."""

import tempfile
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numba
import numpy as np

from detectors.compiled import Floats, Ints
from streams.files.options import Tell
from streams.records.readings import Readings, joined, pack, unpack

_BYTES_IN_MEMORY = 32 * 1024 * 1024
_READINGS_A_BATCH = 65_536
_MOSTLY = 0.9
# A clock is wrong for "a few" readings up to this many, and a run of more can show that it was set back.
_FEW = 16
_ROWS_COMPARED, _CLEARLY = 200, 5
_MOST_FALLS_EXAMINED = 100
_JUMP_STEPS, _YEAR = 10, 365 * 86_400


def in_time_order(batches: Iterable[Readings], tell: Tell) -> Iterator[Readings]:
    """All is read first, into a temporary file. It is held in memory whole only if it has to be sorted."""
    latest: dict[bytes, float] = {}
    sizes, is_ordered = [], True
    with tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY) as spool:
        for batch in batches:
            times = np.array([latest.get(key, -np.inf) for key in batch.keys])
            is_ordered &= _rises(times, batch.entries["key"].astype(np.int64), batch.entries["seconds"].copy())
            latest.update(zip(batch.keys, times.tolist(), strict=True))
            sizes.append(spool.write(pack(batch)))
        spool.seek(0)
        kept = (unpack(spool.read(size)) for size in sizes)
        if is_ordered:
            yield from kept
            return
        whole = joined(list(kept))
    order = _order(whole)
    if not _rises(np.full(len(whole.keys), -np.inf), whole.entries["key"][order].astype(np.int64), order.astype(float)):
        tell("some rows are out of time order, so they are sorted")
    for start in range(0, len(order), _READINGS_A_BATCH):
        yield whole.take(order[start : start + _READINGS_A_BATCH]).compacted()


@numba.njit(cache=True)
def _rises(latest: Floats, keys: Ints, seconds: Floats) -> bool:
    for at in range(len(keys)):
        if seconds[at] < latest[keys[at]]:
            return False
        if not np.isnan(seconds[at]):
            latest[keys[at]] = seconds[at]
    return True


def _order(readings: Readings) -> Ints:
    """Equal times keep their order, and a reading with no time stays behind the one before it."""
    entries = readings.entries
    times, turns = np.empty(len(entries)), np.arange(len(entries))
    by_key = np.argsort(entries["key"], kind="stable")
    for its in np.split(by_key, np.flatnonzero(np.diff(entries["key"][by_key])) + 1):
        for part in np.split(its, np.flatnonzero(np.diff(entries["partition"][its])) + 1):
            steps = np.diff(entries["seconds"][part])
            if (steps < 0).sum() > _MOSTLY * (np.abs(steps) > 0).sum():
                turns[part], part = part[::-1], part[::-1]
            seconds = entries["seconds"][part]
            known = np.maximum.accumulate(np.where(np.isnan(seconds), 0, np.arange(len(part))))
            times[part] = _without_clock_faults(np.nan_to_num(seconds[known], nan=-1e300), readings.take(part))
    return np.lexsort((turns, times))


def _without_clock_faults(times: Floats, readings: Readings) -> Floats:
    """Times by which to sort one key's readings of one file. Where its clock was at fault, they keep their places."""
    steps = np.diff(times)
    falls = np.flatnonzero(steps < 0) + 1
    if not 0 < len(falls) <= min(_MOST_FALLS_EXAMINED, len(times) // _FEW) or not (steps > 0).any():
        return times
    step, times = float(np.median(steps[steps > 0])), times.copy()
    breaks = np.flatnonzero((steps < 0) | (steps > _JUMP_STEPS * step)) + 1
    for start, end in pairwise(breaks.tolist()):
        # They lie in a hole of their own size, so they belong there.
        if end - start <= _FEW and abs((times[end] - times[start - 1]) / step - (end - start + 1)) < 0.5:
            times[start:end] = times[start - 1]
    mended = times.copy()
    for begin, start, end in np.lib.stride_tricks.sliding_window_view([0, *falls, len(times)], 3).tolist():
        if min(start - begin, end - start) > _FEW and _is_set_back(times, begin, start, end, step, readings):
            mended[start:] += mended[start - 1] - mended[start]
    return mended


def _is_set_back(times: Floats, begin: int, start: int, end: int, step: float, readings: Readings) -> bool:
    """Whether the run from `start` is on a clock that was set back, and is not older rows that were written later.

    It then covers the times of the run before with other values and never leaps back, or it lies wholly before them.
    """
    before, run = times[begin:start], times[start:end]
    if before[0] - run[-1] > _JUMP_STEPS * step:
        return before[0] - run[-1] > _YEAR or _runs_on(readings, begin, start, end)
    covered, covering = before[(before >= run[0]) & (before <= run[-1])], run[(run >= before[0]) & (run <= before[-1])]
    if min(len(covered), len(covering)) < max(_FEW, len(covered) / 2, len(covering) / 2):
        return False
    if ((np.diff(run) > _JUMP_STEPS * step) & (run[1:] >= before[-1]) & (run[:-1] <= before[-1])).any():
        return False
    first, again = readings.take(
        np.array([begin + before.searchsorted(covering[0]), start + run.searchsorted(covering[0])])
    )
    return first.layout == again.layout and not (
        first.seconds == again.seconds and np.array_equal(first.values, again.values, True)
    )


def _runs_on(readings: Readings, begin: int, start: int, end: int) -> bool:
    """Whether two runs' values join clearly better in the file's order than in that of their times."""
    size = min(_ROWS_COMPARED, (start - begin) // 2, (end - start) // 2)
    ends = [list(readings.take(np.arange(at, at + size))) for at in (begin, start - size, start, end - size)]
    shape = ends[2][0].layout.shape
    parts = [[it.values[: shape.width] for it in part if it.layout.shape == shape] for part in ends]
    if min(map(len, parts)) < size / 2:
        return False
    with np.errstate(all="ignore"):
        first, last, next_first, next_last = ((np.mean(it, 0), np.var(it, 0) / len(it)) for it in map(np.array, parts))
        in_file, in_time = (
            np.nan_to_num(abs(one[0] - other[0]) / np.sqrt(one[1] + other[1])).max(initial=0)
            for one, other in ((last, next_first), (next_last, first))
        )
    return bool(in_time > _CLEARLY and in_time / 3 > in_file)
