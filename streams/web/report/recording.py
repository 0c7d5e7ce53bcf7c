"""Keeps the rows that the detectors are given, on disk, so that they can be drawn afterwards."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import IO, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from detectors.compiled import Floats, Ints
from streams.records.record import Shape


class Stretch(NamedTuple):
    """A key's rows while it had one shape, with the time and the record offset of each."""

    shape: Shape
    values: Floats
    stamps: Floats
    offsets: Floats


class Recording:
    """`add` is a pipeline's tap. Call `finish` before reading."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool, self._written = spool, 0
        self._stretches: dict[bytes, int] = {}  # the latest of each key
        self._owners: list[tuple[bytes, Shape]] = []
        # For each row: the number of its stretch, and where in the spool it starts.
        self._numbers: list[Ints] = [np.empty(0, np.int64)]
        self._starts: list[Ints] = [np.empty(0, np.int64)]
        self._places: dict[bytes, list[tuple[Shape, Ints]]] = {}

    def add(self, shape: Shape, keys: Sequence[bytes], rows: Floats, stamps: Floats, offsets: Sequence[int]) -> None:
        numbers = self._stretches
        for key in dict.fromkeys(keys):
            if key not in numbers or self._owners[numbers[key]][1] != shape:
                numbers[key] = len(self._owners)
                self._owners.append((key, shape))
        table = np.column_stack([rows, stamps, offsets])
        self._numbers.append(np.fromiter(map(numbers.__getitem__, keys), np.int64, len(keys)))
        self._starts.append(self._written + table.shape[1] * np.arange(len(table)))
        self._spool.write(table.tobytes())
        self._written += table.size

    def finish(self) -> None:
        self._spool.flush()
        self._flat = np.asarray(np.memmap(self._spool, float, "r")) if self._written else np.empty(0)
        numbers = np.concatenate(self._numbers)
        starts = np.concatenate(self._starts)[np.argsort(numbers, kind="stable")]
        ends = [0, *np.cumsum(np.bincount(numbers)).tolist()]
        for (key, shape), (begin, end) in zip(self._owners, pairwise(ends), strict=True):
            self._places.setdefault(key, []).append((shape, starts[begin:end]))
        self._numbers, self._starts = [], []

    def rows(self) -> dict[bytes, int]:
        return {key: sum(len(starts) for _, starts in places) for key, places in self._places.items()}

    def width(self, key: bytes) -> int:
        return self._places[key][-1][0].width

    def offsets(self, key: bytes) -> Floats:
        return np.concatenate([self._flat[starts + shape.width + 1] for shape, starts in self._places[key]])

    def stretches(self, key: bytes) -> Iterator[Stretch]:
        for shape, starts in self._places[key]:
            table = sliding_window_view(self._flat, shape.width + 2)[starts]
            yield Stretch(shape, table[:, :-2], table[:, -2], table[:, -1])
