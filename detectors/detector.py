"""The interface that both detectors share: one key's rows in, its changes out."""

import json
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from detectors import codec
from detectors.bank import Bank, Context, describe_bank
from detectors.change import Change
from detectors.compiled import Floats
from detectors.settings import Settings
from detectors.summary import described
from detectors.tables import Names, in_order, many_rows, one_row
from detectors.times import seconds

_NO_TIME = np.full(1, np.nan)


class Detector(ABC):
    """Its output depends only on its settings and its rows, not on batching or on saving and restoring."""

    name: ClassVar[str]
    widest: ClassVar[int]

    def __init__(self, settings: Settings, grid: Floats | None = None) -> None:
        self.settings, self.grid = settings, grid
        self.names: Names | None = None  # of its columns, once a row has given them
        self._bank: Bank | None = None

    @abstractmethod
    def _new_bank(self, width: int, grid: Floats | None, context: Context) -> Bank: ...

    def bank(self, width: int, grid: Floats | None = None, context: Context | None = None) -> Bank:
        """An empty bank for many keys with these settings. `grid` replaces the detector's own."""
        if not 1 <= width <= self.widest:
            raise ValueError(f"{type(self).__name__} takes 1 to {self.widest} values a row, not {width}")
        return self._new_bank(width, self.grid if grid is None else grid, context or Context())

    def update(self, row: Any, time: Any = None) -> Change | None:
        """Takes one row, a mapping of names to numbers, or a number. NaN means missing.

        A row that raises ValueError leaves no trace.

        `time` is seconds since 1970 or a datetime. With times, the adaptive method learns daily and weekly schedules.
        """
        values, names, own_time = one_row(row)
        if values.ndim != 1:
            raise ValueError(f"update takes one row, not shape {values.shape}; use update_many")
        time = own_time if time is None else time
        stamp = _NO_TIME if time is None else seconds([time], 1)
        bank, rows = self._admit(values[None], names)
        change = bank.update_only_key(rows, stamp)
        return change and described(change, self.names, bank.width)

    def update_many(self, rows: Any, times: Any = None) -> list[Change]:
        """Takes an (n, d) array, n numbers, or a pandas, Polars or Arrow table, and n times or none.

        A table's time index or column of times stands in for `times`. If it raises ValueError, no row was used.
        """
        values, names, own_times = many_rows(rows)
        values, times = np.require(values, float, ["C", "W", "E"]), own_times if times is None else times
        if values.ndim not in (1, 2):
            raise ValueError(f"update_many takes an (n, d) array, not shape {values.shape}")
        if not len(values):
            return []
        values = values.reshape(len(values), values.size // len(values))
        stamps = np.full(len(values), np.nan) if times is None else seconds(times, len(values))
        bank, values = self._admit(values, names)
        found = bank.update(np.zeros(len(values), np.int64), values, stamps)
        return [described(change, self.names, bank.width) for _, change in found]

    def to_bytes(self) -> bytes:
        if self._bank is not None and self.names:
            header = json.dumps({"detector": self.name, "names": self.names}).encode()
            return codec.pack(header, {"state": np.frombuffer(self._bank.dump(0), np.uint8)})
        if self._bank is not None:
            return self._bank.dump(0)
        grid = None if self.grid is None else self.grid.tolist()
        return codec.pack(describe_bank(self.name, self.settings, None, grid), {})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Raises StateError for bytes that are damaged, of another detector, or of a newer format."""
        header = json.loads((saved := codec.unpack(data)).header)
        if header["detector"] != cls.name:
            raise codec.StateError(f"the state belongs to {header['detector']}, not to {cls.name}")
        if "names" in header:
            detector = cls.from_bytes(saved.arrays["state"])
            detector.names = tuple(header["names"])
            return detector
        detector = cls.__new__(cls)
        grid = None if header["grid"] is None else np.array(header["grid"])
        Detector.__init__(detector, Settings(**header["settings"]), grid)
        if header["width"] is not None:
            detector._bank = detector.bank(header["width"])
            detector._bank.load(data)
        return detector

    def _admit(self, rows: Floats, names: Names | None) -> tuple[Bank, Floats]:
        """The bank, and the rows with its columns. The first names that it is given are its own from then on."""
        if names is not None and self.names and names != self.names:
            rows, names = in_order(rows, names, self.names), None
        if np.count_nonzero(np.isinf(rows)):
            row, column = np.argwhere(np.isinf(rows))[0]
            column = repr(known[column]) if (known := names or self.names or ())[column:] else column
            raise ValueError(f"row {row} has an infinite value in column {column}; use NaN for a missing value")
        if self._bank is None:
            self._bank = self.bank(rows.shape[1])
            self._bank.open()
        elif rows.shape[1] != self._bank.width:
            raise ValueError(f"this detector's rows have {self._bank.width} values, not {rows.shape[1]}")
        self.names = self.names or names
        return self._bank, rows
