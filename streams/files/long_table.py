"""A table with one tag's value on each row, as historians export. A key's tags at one time become one reading."""

import numpy as np

from detectors.compiled import Floats, Ints
from streams.files.cells import NUMBER, ValueCells
from streams.records.readings import Readings, distinct, new_entries


def pivoted(rows: Readings, tags: list[str], tag_of: Ints, states: Ints, cells: ValueCells) -> Readings:
    """`rows` has one value in each reading. With no times, each tag's n-th value goes into the key's n-th reading."""
    keys, seconds = rows.entries["key"], np.nan_to_num(rows.entries["seconds"], nan=-1e300)
    order = np.lexsort((tag_of, seconds, keys))
    repeat = np.empty(len(order), np.int64)
    firsts = _firsts(order, keys, seconds, tag_of)
    repeat[order] = np.arange(len(order)) - np.repeat(firsts, np.diff(firsts, append=len(order)))
    order = np.lexsort((tag_of, repeat, seconds, keys))
    firsts, tag_of, states = _firsts(order, keys, seconds, repeat), tag_of[order], states[order]
    ends = np.append(firsts[1:], len(order))
    examples, layout_of = distinct(np.add.reduceat(scrambled(tag_of << 32 | states), firsts))
    spans = [slice(firsts[at], ends[at]) for at in examples]
    layouts = cells.layouts([([tags[tag] for tag in tag_of[span]], states[span].tolist()) for span in spans])
    is_number, taken = states == NUMBER, rows.entries[order[firsts]]
    starts = (np.cumsum(is_number) - is_number)[firsts]
    columns = {name: taken[name] for name in ("key", "seconds", "number")}
    entries = new_entries(len(firsts), layout=layout_of, start=starts, **columns)
    readings = Readings(rows.keys, layouts, entries, rows.values[order][is_number])
    return readings.take(np.argsort(seconds[order[firsts]], kind="stable"))


def _firsts(order: Ints, *columns: Ints | Floats) -> Ints:
    """Where, in that order, any of the columns takes a new value."""
    changes = np.any([np.diff(column[order]) != 0 for column in columns], axis=0)
    return np.flatnonzero(np.append(True, changes))


def scrambled(numbers: Ints) -> Ints:
    """SplitMix64. Sums of its results tell sets of numbers apart."""
    bits = numbers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return bits.view(np.int64)
