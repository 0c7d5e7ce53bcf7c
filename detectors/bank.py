"""Many keys' detectors side by side, so that one compiled call serves a batch across all of them."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors import codec, format_1
from detectors.change import Change
from detectors.compiled import Floats, Ints
from detectors.explain import describe_change
from detectors.history import LEAST_KEPT, REGIME, SEEN, History, begin_regime, blank_history
from detectors.settings import Settings

_ONLY_KEY = np.zeros(1, np.int64)


class Verdict(NamedTuple):
    """A method's finding that the last `length` rows differ from those before."""

    length: int
    stamp: float
    statistic: float
    threshold: float
    doubtful: int = 0  # of those rows, how many of the first may not have changed


class Context(NamedTuple):
    """What a bank is told about its rows. It is not saved, so it may change between runs.

    `inputs` are columns that explain the others and never alarm. `local_time` turns seconds since 1970 into the same
    on the devices' own clock, which their schedules follow. Without `set_points`, a field that keeps stepping to new
    levels is never taken to do so by habit.
    """

    inputs: tuple[int, ...] = ()
    local_time: Callable[[Floats], Floats] | None = None
    set_points: bool = True


class Bank(ABC):
    """Detectors with the same settings and row width. A key is a number that `open` hands out.

    State is a tuple of arrays whose first axis is the key, and all zeros is a new key. A method's kernel consumes
    rows until a key needs the rare work that is done in Python: training, or describing a change.
    """

    # Settings that a saved key may differ in, because what it has learnt does not depend on them.
    retunable: ClassVar[tuple[str, ...]] = ()

    def __init__(self, name: str, settings: Settings, width: int, grid: Floats | None, context: Context) -> None:
        self.settings, self.width, self.grid, self.context = settings, width, grid, context
        points = None if grid is None else grid.tolist()
        self.header = describe_bank(name, settings, width, points)
        self._kept = max(LEAST_KEPT, settings.training)
        self._free: list[int] = []
        self._capacity = 0
        self._arrays: dict[str, NDArray[Any]] = {}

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
        """The statistic and its threshold as of the key's last row; NaN while it is warming. Changes nothing."""
        return (math.nan, math.nan) if self.is_warming(key) else self._gauge(key)

    def open(self) -> int:
        if not self._free:
            self._grow()
        return self._free.pop()

    def close(self, key: int) -> None:
        for array in self._arrays.values():
            array[key] = 0
        self._free.append(key)

    def update(self, keys: Ints, rows: Floats, stamps: Floats) -> list[tuple[int, Change]]:
        """Gives row i to `keys[i]`, and returns each change with the position of the row that raised it.

        `keys` are open keys and `rows` is `width` wide, without infinities. A stamp is
        the row's time in seconds since 1970, or NaN.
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

    def update_only_key(self, row: Floats, stamp: Floats) -> Change | None:
        """The short way for a bank of one key. `row` is a C-ordered float64 array of shape (1, `width`)."""
        return None if self._advance(_ONLY_KEY, row, stamp, 0) else self._attend(0)

    @property
    def key_bytes(self) -> int:
        """The memory that one key takes."""
        return sum(array.nbytes for array in _named(blank_history(1, self._kept, self.width), self._blank(1)).values())

    def forget_presence(self, key: int) -> None:  # noqa: B027 (only some methods watch for it)
        """Learns again which fields to expect, so that those which are no longer picked are not missed."""

    def accept(self, key: int) -> None:  # noqa: B027 (the published methods start afresh at each change)
        """Takes what the key does now for normal, beside its older habits, and closes its incident."""

    def rows_seen(self, key: int) -> int:
        return int(self.history.marks[key, SEEN])

    def open_at(self, index: int) -> int:
        """Opens a key whose first row will have this index."""
        key = self.open()
        self.history.marks[key] = index
        return key

    def dump(self, key: int) -> bytes:
        return codec.pack(self.header, {name: array[key : key + 1] for name, array in self._arrays.items()})

    def load(self, data: bytes) -> int:
        """Opens a key from `dump`'s bytes, which may be those of an earlier release."""
        saved = codec.unpack(data)
        if saved.header != self.header and self._lasting(saved.header) != self._lasting(self.header):
            raise codec.OtherSettingsError("the state was saved with other settings")
        key = self.open()
        if saved.format == 1:
            self._migrate(key, list(saved.arrays.values()))
        else:
            for name, section in saved.arrays.items():
                codec.fill(self._arrays[name][key : key + 1], section)
        return key

    def _migrate(self, key: int, arrays: list[bytes]) -> None:
        """Format 1 differs only in its history, unless a method says otherwise."""
        format_1.load_history(self.history, key, arrays)
        for name, section in zip(
            list(self._arrays)[len(self.history) :], arrays[format_1.HISTORY_ARRAYS :], strict=True
        ):
            codec.fill(self._arrays[name][key : key + 1], section)

    def _lasting(self, header: bytes) -> Any:
        described = json.loads(header)
        described["settings"] |= dict.fromkeys(self.retunable)
        return described

    def _report(self, key: int, verdict: Verdict) -> Change:
        """Describes a change as an incident of its own, and begins to train again."""
        seen, since = self.rows_seen(key), int(self.history.marks[key, REGIME])
        found = Change(
            seen - 1,
            seen - verdict.length,
            float(verdict.statistic),
            float(verdict.threshold),
            float(verdict.stamp),
            incident=seen - 1,
        )
        change = describe_change(found, self.history, key, since, self.grid, doubtful=verdict.doubtful)
        begin_regime(self.history, key, seen)
        return change

    def _grow(self) -> None:
        old, capacity = self._capacity, max(1, 2 * self._capacity)
        self.history: History = blank_history(capacity, self._kept, self.width)
        self.state: Any = self._blank(capacity)
        arrays = _named(self.history, self.state)
        for name, smaller in self._arrays.items():
            arrays[name][:old] = smaller
        self._arrays, self._capacity = arrays, capacity
        self._free.extend(range(capacity - 1, old - 1, -1))


def describe_bank(name: str, settings: Settings, width: int | None, grid: list[float] | None) -> bytes:
    return json.dumps({"detector": name, "settings": vars(settings), "width": width, "grid": grid}).encode()


def _named(history: History, state: Any) -> dict[str, NDArray[Any]]:
    def leaves(prefix: str, parts: Any) -> Iterator[tuple[str, NDArray[Any]]]:
        for name, part in parts._asdict().items():
            yield from leaves(f"{prefix}{name}.", part) if isinstance(part, tuple) else [(prefix + name, part)]

    return dict([*leaves("history.", history), *leaves("", state)])
