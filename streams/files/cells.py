"""Reads a block's columns as keys, times and values."""

import unicodedata
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from detectors.compiled import Floats, Ints
from streams.files.columns import Times
from streams.files.dates import read_epoch
from streams.files.numbers import read_number, read_numbers
from streams.files.table import Block, as_text
from streams.records.members import word_in
from streams.records.readings import Layout, numbered
from streams.records.record import BadRecordError, Shape
from streams.records.times import epoch_seconds, parse_time

# What a cell holds. Higher states stand for words.
NUMBER, EMPTY, NO_VALUE, TEXT = range(4)


class Values(NamedTuple):
    """A row for each row of the block, and a column for each field."""

    numbers: Floats
    states: NDArray[Any]


def by_distinct(column: pa.Array, read: Callable[[str], Any]) -> tuple[list[Any], Ints]:
    """What `read` makes of each distinct cell, and each row's place among those."""
    encoded = as_text(column).dictionary_encode()
    return [read(cell.strip()) for cell in encoded.dictionary.to_pylist()], np.asarray(encoded.indices, np.int64)


def read_keys(block: Block, columns: Sequence[int]) -> tuple[list[bytes], Ints]:
    """Several columns are joined with slashes. A row that lacks any has an empty key."""
    parts = [as_text(block.columns[at]) for at in columns]
    if len(parts) > 1:
        parts = [pc.utf8_trim_whitespace(part) for part in parts]
        parts = [pc.binary_join_element_wise(*(pc.if_else(pc.equal(it, ""), None, it) for it in parts), "/")]
    spelt, places = by_distinct(parts[0], lambda cell: unicodedata.normalize("NFC", cell).encode())
    keys, key_of = numbered(spelt)
    return keys, key_of[places]


def read_times(block: Block, times: Times, missing: Collection[str]) -> tuple[Floats, NDArray[np.bool_]]:
    """Each row's seconds, and whether it has a time that cannot be read."""
    column, *clocks = (block.columns[at] for at in times.columns)
    if clocks:
        column = pc.binary_join_element_wise(as_text(column), as_text(clocks[0]), " ")
    elif (quick := _read_at_once(column, times)) is not None:
        return quick, np.zeros(len(quick), bool)

    def read(cell: str) -> float:
        try:
            return np.nan if cell.lower() in missing else parse_time(times.read(cell))
        except (ValueError, BadRecordError):
            return np.inf

    distinct, places = by_distinct(column, read)
    is_unreadable = np.isinf(seconds := np.array(distinct, float)[places])
    return np.where(is_unreadable, np.nan, seconds), is_unreadable


def _read_at_once(column: pa.Array, times: Times) -> Floats | None:
    """Arrow reads a column of epochs, or of ISO times that all have a zone or all lack one."""
    with suppress(pa.ArrowInvalid):
        if times.read is read_epoch:
            seconds = epoch_seconds(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
            return None if np.isnan(seconds).sum() > column.null_count else seconds
    for zone in ("UTC", None) if times.read is str else ():
        with suppress(pa.ArrowInvalid):
            column[:1].cast(kind := pa.timestamp("us", zone))
            microseconds: Floats = column.cast(kind).cast(pa.int64()).to_numpy(zero_copy_only=False)
            return microseconds / 1e6
    return None


class ValueCells:
    """Reads the columns that `marks` gives a decimal mark for, and those that hold `modes`."""

    def __init__(self, marks: dict[int, str | None], modes: dict[int, str], missing: Collection[str]) -> None:
        self._marks, self._modes, self._missing = marks, modes, missing
        self._words: dict[str | None, int] = {None: NO_VALUE, "": TEXT}

    def read(self, block: Block) -> Values:
        """Columns of one type and decimal mark are read in one call, because a table may have thousands."""
        shape = len(self._marks) + len(self._modes), len(block.lines)
        numbers, states = np.full(shape, np.nan), np.zeros(shape, np.int32)
        kinds, kind_of = numbered((mark, block.columns[at].type) for at, mark in self._marks.items())
        columns = np.array(list(self._marks))
        for number, (mark, _) in enumerate(kinds):
            rows = np.flatnonzero(kind_of == number)
            cells = pa.concat_arrays([block.columns[at] for at in columns[rows]])
            read, is_text = read_numbers(cells, mark, self._missing)
            numbers[rows] = read.reshape(-1, shape[1])
            if (state := np.isnan(read).astype(np.int32)).any():
                state[is_text] = self._states(cells.filter(is_text), "")
                states[rows] = state.reshape(-1, shape[1])
        for row, (at, name) in enumerate(self._modes.items(), len(self._marks)):
            # What held only words at first may be a probe that was warming up.
            cells, places = by_distinct(block.columns[at], partial(read_number, mark="."))
            numbers[row] = np.array(cells, float)[places]
            states[row] = np.where(np.isnan(numbers[row]), self._states(block.columns[at], name), NUMBER)
        return Values(numbers.T, states.T)

    def _states(self, cells: pa.Array, name: str) -> Ints:
        def state(cell: str) -> int:
            return (
                EMPTY
                if cell.lower() in self._missing
                else self._words.setdefault(word_in(name, cell), len(self._words) + 2)
            )

        distinct, places = by_distinct(cells, state)
        return np.array(distinct, np.int64)[places]

    def layouts(self, rows: Sequence[tuple[Sequence[str], Sequence[int]]]) -> list[Layout]:
        """For each row's names and states."""
        words, layouts = [None, None, *self._words], []
        for names, states in rows:
            cells = list(zip(names, states, strict=True))
            numbers = tuple(name for name, state in cells if state == NUMBER)
            texts = tuple((name, words[state]) for name, state in cells if state > EMPTY)
            nulls = tuple(name for name, state in cells if state == EMPTY)
            layouts.append(Layout(Shape(len(numbers), numbers), texts=texts, nulls=nulls))
        return layouts
