"""Each key's latest rows as they came, and the moments of blocks of 16, 64, 256… rows before them.

Detectors train on these rows, and describe a change from them in the user's units.
"""

import math
from typing import NamedTuple

import numpy as np

from detectors.compiled import Floats, Ints, Singles, entry, inline, kernel

# Enough to describe the rows after a change, and to train again on them.
LEAST_KEPT = 56
# Squares and their sums stay finite below this.
LARGEST_VALUE = 1e140
# Columns of `History.marks`: the rows ever seen, and the first row that the key trains from.
SEEN, REGIME = 0, 1
# The shortest block, how many blocks make one of the next level, and how many of each level are kept.
_BLOCK, _MERGE, _BLOCKS = 16, 4, 5
# A spike is one of the two highest or lowest values of a block, and this many times the others' range beyond them.
_SPIKE = 8.0


class History(NamedTuple):
    marks: Ints  # [key, mark]
    rows: Floats  # [key, index mod kept, column], with the row's stamp as one more column
    means: Floats  # [key, level, block, column], with the stamp of the block's first row as one more column
    scatter: Singles  # [key, level, block, (count, standard deviation), column]


class Sample(NamedTuple):
    """Moments by column; the mean is NaN where there is no value."""

    size: Floats
    mean: Floats
    variance: Floats


class Blocks(NamedTuple):
    """Stretches of rows, oldest first."""

    start: Ints
    length: Ints
    stamp: Floats
    moments: Sample  # each [block, column]


def blank_history(keys: int, kept: int, width: int) -> History:
    # Narrow rows are tested over longer windows.
    levels = 7 if width <= 4 else 4
    return History(
        marks=np.zeros((keys, 2), np.int64),
        rows=np.zeros((keys, kept, width + 1)),
        means=np.zeros((keys, levels, _BLOCKS, width + 1)),
        scatter=np.zeros((keys, levels, _BLOCKS, 2, width), np.float32),
    )


@entry
def _summarise(rows: Floats, first: int, count: int, means: Floats, scatter: Singles) -> None:
    """The moments of `count` rows of a ring, without spikes."""
    for c in range(scatter.shape[1]):
        low1 = low2 = low3 = np.inf
        high1 = high2 = high3 = -np.inf
        present, at = 0, first % len(rows)
        for _ in range(count):
            value, at = rows[at, c], at + 1 if at + 1 < len(rows) else 0
            if not np.isnan(value):
                present += 1
                low1, low2, low3 = min(low1, value), min(low2, max(low1, value)), min(low3, max(low2, value))
                high1, high2, high3 = max(high1, value), max(high2, min(high1, value)), max(high3, min(high2, value))
        low, high = (low3, high3) if present >= 12 else (low2, high2) if present > 3 else (low1, high1)
        # A few values may lie close by chance. Where all are equal, a set flag or a doubled level is no spike.
        reach = _SPIKE ** (1 + (present < 12) + (present < 6)) * (high - low) if high > low else max(abs(low), 1.0)
        size, total, squares, at = 0, 0.0, 0.0, first % len(rows)
        for _ in range(count):
            value, at = rows[at, c], at + 1 if at + 1 < len(rows) else 0
            if low - reach <= value <= high + reach:
                size, total, squares = size + 1, total + (value - low), squares + (value - low) ** 2
        means[c], scatter[0, c] = low + total / size if size else np.nan, size
        scatter[1, c] = min(math.sqrt(max(squares / size - (total / size) ** 2, 0.0)), 1e38) if size else 0.0


@kernel
def _close_blocks(rows: Floats, means: Floats, scatter: Singles, seen: int) -> None:
    width, closed = scatter.shape[3], seen // _BLOCK
    _summarise(rows, seen - _BLOCK, _BLOCK, means[0, (closed - 1) % _BLOCKS], scatter[0, (closed - 1) % _BLOCKS])
    means[0, (closed - 1) % _BLOCKS, width] = rows[(seen - _BLOCK) % len(rows), width]
    for level in range(1, len(means)):
        if closed % _MERGE:
            return
        place = (closed // _MERGE - 1) % _BLOCKS
        means[level, place, width] = means[level - 1, (closed - _MERGE) % _BLOCKS, width]
        for c in range(width):
            size, mean, squares = 0.0, 0.0, 0.0
            for part in range(closed - _MERGE, closed):
                count, std = scatter[level - 1, part % _BLOCKS, 0, c], float(scatter[level - 1, part % _BLOCKS, 1, c])
                if count:
                    gap, share = means[level - 1, part % _BLOCKS, c] - mean, count / (size + count)
                    size, mean, squares = (
                        size + count,
                        mean + share * gap,
                        squares + count * std**2 + size * share * gap**2,
                    )
            means[level, place, c], scatter[level, place, 0, c] = mean if size else np.nan, size
            scatter[level, place, 1, c] = min(math.sqrt(squares / max(size, 1.0)), 1e38)
        closed //= _MERGE


@inline
def record(history: History, key: int, row: Floats, stamp: float) -> None:
    seen = history.marks[key, SEEN] + 1
    place = history.rows[key, (seen - 1) % history.rows.shape[1]]
    for c in range(len(row)):
        place[c] = row[c] if not abs(row[c]) > LARGEST_VALUE else math.copysign(LARGEST_VALUE, row[c])
    place[len(row)], history.marks[key, SEEN] = stamp, seen
    if not seen % _BLOCK:
        _close_blocks(history.rows[key], history.means[key], history.scatter[key], seen)


def recent(history: History, key: int) -> tuple[Floats, Floats]:
    """The kept rows of the present regime and their stamps, oldest first."""
    seen, regime = history.marks[key].tolist()
    kept = history.rows.shape[1]
    rows = history.rows[key, np.arange(max(regime, seen - kept), seen) % kept]
    return np.ascontiguousarray(rows[:, :-1]), rows[:, -1].copy()


def begin_regime(history: History, key: int, first: int) -> None:
    history.marks[key, REGIME] = max(first, history.marks[key, SEEN] - history.rows.shape[1])


def describe(rows: Floats) -> Sample:
    present = ~np.isnan(rows)
    size = present.sum(0).astype(float)
    # Measured from one of its own values, a constant column has exactly that mean and no variance.
    origin = np.fmax.reduce(rows, axis=0, initial=np.nan)
    offsets = np.where(present, rows - origin, 0)
    mean = offsets.sum(0) / np.maximum(size, 1)
    squares = (np.where(present, offsets - mean, 0) ** 2).sum(0)
    return Sample(size, origin + mean, squares / np.maximum(size, 1))


def blocks(history: History, key: int, first: int, stop: int, longest_first: bool = True) -> Blocks:
    """Kept blocks that lie within these rows and do not overlap: the fewest there can be, or else the shortest."""
    seen, regime = history.marks[key].tolist()
    chosen: list[tuple[int, int, int, int]] = []
    for level in sorted(range(history.means.shape[1]), reverse=longest_first):
        length = _BLOCK * _MERGE**level
        for number in range(max(seen // length - _BLOCKS, -(-max(first, regime) // length)), stop // length):
            start = number * length
            if not any(start < other + its and other < start + length for other, its, _, _ in chosen):
                chosen.append((start, length, level, number % _BLOCKS))
    starts, lengths, levels, places = np.array(sorted(chosen), np.int64).reshape(-1, 4).T
    means, scatter = history.means[key, levels, places], history.scatter[key, levels, places].astype(float)
    return Blocks(starts, lengths, means[:, -1], Sample(scatter[:, 0], means[:, :-1], scatter[:, 1] ** 2))


def describe_robustly(rows: Floats) -> Sample:
    means, scatter = np.zeros(rows.shape[1]), np.zeros((2, rows.shape[1]), np.float32)
    _summarise(np.ascontiguousarray(rows if len(rows) else [means], float), 0, len(rows), means, scatter)
    return Sample(scatter[0].astype(float), means, scatter[1].astype(float) ** 2)


def between(history: History, key: int, first: int, stop: int) -> Sample:
    """The rows from `first` up to `stop`, as far as they are known, without spikes."""
    rows, seen = recent(history, key)[0], int(history.marks[key, SEEN])
    kept = rows[max(first - seen + len(rows), 0) : max(stop - seen + len(rows), 0)]
    known = blocks(history, key, first, stop)
    if len(kept) >= known.length.sum():
        return describe_robustly(kept)
    in_blocks = _pool(known.moments)
    rest = kept[len(kept) - min(stop - int(known.start[-1] + known.length[-1]), len(kept)) :]
    rest = np.where(np.abs(rest - in_blocks.mean) > _SPIKE * np.sqrt(in_blocks.variance), np.nan, rest)
    return _pool(Sample(*map(np.stack, zip(in_blocks, describe(rest), strict=True))))


def _pool(parts: Sample) -> Sample:
    size, mean, variance = parts
    origin, total = np.fmax.reduce(mean, axis=0), size.sum(0)
    offsets, shares = np.where(size > 0, mean - origin, 0), size / np.maximum(total, 1)
    centre = (shares * offsets).sum(0)
    return Sample(total, origin + centre, (shares * (variance + (offsets - centre) ** 2)).sum(0))


def before_onset(history: History, key: int, since: int, onset: int) -> Sample:
    """The rows from `since` up to the onset. If none of them are still known, older ones stand in."""
    seen = int(history.marks[key, SEEN])
    before = between(history, key, since, onset)
    if not before.size.any():
        oldest = blocks(history, key, 0, seen)
        before = between(history, key, 0, max(onset, int((oldest.start + oldest.length)[:1].sum())))
    return before


def row_before(history: History, key: int, values: int, column: int | None) -> tuple[int, float]:
    """The index and stamp of the first of a column's last `values`; estimated, if that row is no longer kept.

    With no column, every row counts.
    """
    rows, stamps = recent(history, key)
    seen = int(history.marks[key, SEEN])
    present = np.arange(len(rows)) if column is None else np.flatnonzero(~np.isnan(rows[:, column]))
    if values <= len(present):
        return seen - len(rows) + int(present[-values]), float(stamps[present[-values]])
    older = blocks(history, key, 0, seen, longest_first=False)
    starts, times = np.r_[older.start, seen - 1], np.r_[older.stamp, stamps[-1]]
    share = len(present) / len(rows)
    if column is not None and (near := older.start + older.length > seen - 2 * values / max(share, 1 / 256)).any():
        share = min(float(older.moments.size[near, column].sum() / older.length[near].sum()) * 1.02, 1.0)
    index = max(seen - round(values / max(share, 1e-6)), int(history.marks[key, REGIME]))
    return index, float(np.interp(index, starts, times))


def has_steady_trend(history: History, key: int, column: int) -> bool:
    """Whether the column has moved one way, at much the same pace, over the longest blocks that there are four of."""
    seen, regime = history.marks[key].tolist()
    for level in reversed(range(history.means.shape[1])):
        length = _BLOCK * _MERGE**level
        numbers = np.arange(max(seen // length - _BLOCKS, -(-regime // length)), seen // length)
        if len(numbers) >= 4:
            steps = np.diff(history.means[key, level, numbers % _BLOCKS, column])
            return bool((steps * np.sign(steps[0])).min() > np.abs(steps).max() / 4)
    return False
