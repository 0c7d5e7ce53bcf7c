"""Many keys' detectors side by side, so that one compiled call serves a batch across all of them."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors import codec
from detectors.change import Change
from detectors.compiled import Floats, Ints
from detectors.explain import field_shifts
from detectors.explain_curves import curve_shift
from detectors.history import (
    LEAST_KEPT,
    SEEN,
    History,
    begin_regime,
    blank_history,
    either_side,
    recent,
)
from detectors.settings import Settings

_ONLY_KEY, _NO_STAMP = np.zeros(1, np.int64), np.zeros(1)


class Verdict(NamedTuple):
    """A method's finding that the last `length` rows differ from those before."""

    length: int
    stamp: float
    statistic: float
    threshold: float
    weights: Floats | None = None
    kinds: Sequence[str] | None = None


class Context(NamedTuple):
    """What a bank is told about its rows. It is not saved, so it may change between runs.

    `inputs` are columns that explain the others and never alarm. `local_time` turns seconds since 1970 into the same
    on the devices' own clock, which their schedules follow.
    """

    inputs: tuple[int, ...] = ()
    local_time: Callable[[Floats], Floats] | None = None


class Bank(ABC):
    """Detectors with the same settings and row width. A key is a number that `open` hands out.

    State is a tuple of arrays whose first axis is the key, and all zeros is a new key. A method's kernel consumes
    rows until a key needs the rare work that is done in Python: training, or describing a change.
    """

    # Settings that a saved key may differ in, because what it has learnt does not depend on them.
    retunable: ClassVar[tuple[str, ...]] = ()

    def __init__(self, name: str, settings: Settings, width: int, grid: Floats | None) -> None:
        self.settings, self.width, self.grid = settings, width, grid
        points = None if grid is None else grid.tolist()
        self.header = describe_bank(name, settings, width, points)
        self.context = Context()
        self._kept = max(LEAST_KEPT, settings.training)
        self._free: list[int] = []
        self._capacity = 0
        self._arrays: list[NDArray[Any]] = []

    @abstractmethod
    def _blank(self, keys: int) -> tuple[Any, ...]:
        """The method's own state for that many keys."""

    @abstractmethod
    def _advance(self, keys: Ints, rows: Floats, stamps: Floats, start: int) -> int:
        """Consumes rows from `start`. Returns the position of the one that needs `_attend`, or the end."""

    @abstractmethod
    def _attend(self, key: int) -> Change | None:
        """Trains the key or reports its change, whichever stopped `_advance`."""

    @abstractmethod
    def is_warming(self, key: int) -> bool:
        """Whether the key is learning from its first rows, or those after a change, and cannot yet alarm."""

    @abstractmethod
    def _gauge(self, key: int) -> tuple[float, float]: ...

    def gauge(self, key: int) -> tuple[float, float]:
        """The statistic and its threshold as of the key's last row; NaN while it is warming. Changes nothing.

        Long stretches are not judged at every row, so it may pass the threshold shortly before an alarm.
        """
        return (math.nan, math.nan) if self.is_warming(key) else self._gauge(key)

    def open(self) -> int:
        if not self._free:
            self._grow()
        return self._free.pop()

    def close(self, key: int) -> None:
        for array in self._arrays:
            array[key] = 0
        self._free.append(key)

    def update(self, keys: Ints, rows: Floats, stamps: Floats) -> list[tuple[int, Change]]:
        """Gives row i to `keys[i]`, and returns each change with the position of the row that raised it.

        `keys` are open keys and `rows` is `width` wide, without infinities. A stamp is any
        number the caller wants back for the onset row, such as its time.
        """
        return [(at, change) for at, change in self.steps(keys, rows, stamps) if change]

    def steps(self, keys: Ints, rows: Floats, stamps: Floats) -> Iterator[tuple[int, Change | None]]:
        """As `update`, but pauses after each key's training too, so that a caller can let other work in."""
        keys, start = np.ascontiguousarray(keys, np.int64), 0
        rows, stamps = np.ascontiguousarray(rows, float), np.ascontiguousarray(stamps, float)
        if rows.shape != (len(keys), self.width) or len(stamps) != len(keys):
            raise ValueError(f"expected {len(keys)} stamps and rows of {self.width} values, got {rows.shape}")
        while start < len(rows) and (at := self._advance(keys, rows, stamps, start)) < len(rows):
            yield at, self._attend(int(keys[at]))
            start = at + 1

    def update_only_key(self, row: Floats) -> Change | None:
        """The short way for a bank of one key. `row` is a C-ordered float64 array of shape (1, `width`)."""
        return None if self._advance(_ONLY_KEY, row, _NO_STAMP, 0) else self._attend(0)

    @property
    def key_bytes(self) -> int:
        """The memory that one key takes."""
        return sum(array.nbytes for array in _leaves((blank_history(1, self._kept, self.width), self._blank(1))))

    def forget_presence(self, key: int) -> None:  # noqa: B027 (only some methods watch for it)
        """Learns again which fields to expect, so that those which are no longer picked are not missed."""

    def rows_seen(self, key: int) -> int:
        return int(self.history.marks[key, SEEN])

    def adopt(self, other: "Bank", key: int) -> int:
        """Opens a key that starts from the recent rows of a narrower bank's key; the new columns are missing."""
        rows, stamps = recent(other.history, key)
        rows = np.pad(rows, ((0, 0), (0, self.width - other.width)), constant_values=np.nan)
        adopted = self.open_at(other.rows_seen(key) - len(rows))
        self.update(np.full(len(rows), adopted), rows, stamps)
        return adopted

    def open_at(self, index: int) -> int:
        """Opens a key whose first row will have this index."""
        key = self.open()
        self.history.marks[key] = index
        return key

    def dump(self, key: int) -> bytes:
        return codec.pack([self.header, *(array[key].tobytes().rstrip(b"\0") for array in self._arrays)])

    def load(self, data: bytes) -> int:
        """Opens a key from `dump`'s bytes."""
        header, *sections = codec.unpack(data)
        retuned = header != self.header
        if retuned and self._lasting(header) != self._lasting(self.header):
            raise codec.OtherSettingsError("the state was saved with other settings")
        key = self.open()
        for array, section in zip(self._arrays, sections, strict=True):
            array[key].reshape(-1).view(np.uint8)[: len(section)] = np.frombuffer(section, np.uint8)
        if retuned:
            self._retune(key)
        return key

    def _lasting(self, header: bytes) -> Any:
        described = json.loads(header)
        described["settings"] |= dict.fromkeys(self.retunable)
        return described

    def _retune(self, key: int) -> None:
        """Brings a key that was saved with other `retunable` settings under this bank's."""
        raise NotImplementedError

    def _report(self, key: int, verdict: Verdict, reuse: int) -> Change:
        """Describes a change, and begins a new regime with its last `reuse` rows."""
        seen = self.rows_seen(key)
        before, after = either_side(self.history, key, verdict.length)
        latest = np.column_stack(recent(self.history, key))
        begin_regime(self.history, key, seen - reuse)
        return Change(
            index=seen - 1,
            onset=seen - verdict.length,
            statistic=float(verdict.statistic),
            threshold=float(verdict.threshold),
            onset_stamp=float(verdict.stamp),
            fields=field_shifts(before, after, verdict.weights, verdict.kinds) if self.grid is None else (),
            curve=None if self.grid is None else curve_shift(self.grid, before, after, verdict.weights, verdict.kinds),
            incident=seen - 1,
            recent=latest,
        )

    def _grow(self) -> None:
        old, capacity = self._capacity, max(1, 2 * self._capacity)
        self.history: History = blank_history(capacity, self._kept, self.width)
        self.state: Any = self._blank(capacity)
        arrays = list(_leaves((self.history, self.state)))
        for smaller, larger in zip(self._arrays, arrays, strict=False):
            larger[:old] = smaller
        self._arrays, self._capacity = arrays, capacity
        self._free.extend(range(capacity - 1, old - 1, -1))


def describe_bank(name: str, settings: Settings, width: int | None, grid: list[float] | None) -> bytes:
    return json.dumps({"detector": name, "settings": vars(settings), "width": width, "grid": grid}).encode()


def _leaves(state: tuple[Any, ...]) -> Iterator[NDArray[Any]]:
    for part in state:
        yield from _leaves(part) if isinstance(part, tuple) else (part,)
