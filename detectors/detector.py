"""The interface that both detectors share: one key's rows in, its changes out."""

import json
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from detectors import codec
from detectors.bank import Bank, Context, describe_bank
from detectors.change import Change
from detectors.compiled import Floats
from detectors.settings import Settings
from detectors.times import seconds

_NO_TIME = np.full(1, np.nan)


class Detector(ABC):
    """Its output depends only on its settings and its rows, not on batching or on saving and restoring."""

    name: ClassVar[str]
    widest: ClassVar[int]

    def __init__(self, settings: Settings, grid: Floats | None = None) -> None:
        self.settings, self.grid = settings, grid
        self._bank: Bank | None = None

    @abstractmethod
    def _new_bank(self, width: int, grid: Floats | None, context: Context) -> Bank: ...

    def bank(self, width: int, grid: Floats | None = None, context: Context | None = None) -> Bank:
        """An empty bank for many keys with these settings. `grid` replaces the detector's own."""
        if not 1 <= width <= self.widest:
            raise ValueError(f"{type(self).__name__} takes 1 to {self.widest} values a row, not {width}")
        return self._new_bank(width, self.grid if grid is None else grid, context or Context())

    def update(self, row: ArrayLike, time: Any = None) -> Change | None:
        """Takes one row, or a number. NaN means missing. A row that raises ValueError leaves no trace.

        `time` is seconds since 1970 or a datetime. With times, the adaptive method learns daily and weekly schedules.
        """
        values = np.array(row, dtype=float, ndmin=1)
        if values.ndim != 1:
            raise ValueError(f"update takes one row, not shape {values.shape}; use update_many")
        rows, stamp = values[None], _NO_TIME if time is None else seconds([time], 1)
        return self._bank_for(rows).update_only_key(rows, stamp)

    def update_many(self, rows: ArrayLike, times: Any = None) -> list[Change]:
        """Takes an (n, d) array or n numbers, with n times or none. If it raises ValueError, no row was used."""
        values = np.require(rows, float, ["C", "W", "E"])
        if values.ndim not in (1, 2):
            raise ValueError(f"update_many takes an (n, d) array, not shape {values.shape}")
        if not len(values):
            return []
        values = values.reshape(len(values), values.size // len(values))
        stamps = np.full(len(values), np.nan) if times is None else seconds(times, len(values))
        found = self._bank_for(values).update(np.zeros(len(values), np.int64), values, stamps)
        return [change for _, change in found]

    def to_bytes(self) -> bytes:
        if self._bank is not None:
            return self._bank.dump(0)
        grid = None if self.grid is None else self.grid.tolist()
        return codec.pack(describe_bank(self.name, self.settings, None, grid), {})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Raises StateError for bytes that are damaged, of another detector, or of a newer format."""
        header = json.loads(codec.unpack(data).header)
        if header["detector"] != cls.name:
            raise codec.StateError(f"the state belongs to {header['detector']}, not to {cls.name}")
        detector = cls.__new__(cls)
        grid = None if header["grid"] is None else np.array(header["grid"])
        Detector.__init__(detector, Settings(**header["settings"]), grid)
        if header["width"] is not None:
            detector._bank = detector.bank(header["width"])
            detector._bank.load(data)
        return detector

    def _bank_for(self, rows: Floats) -> Bank:
        if np.count_nonzero(np.isinf(rows)):
            row, column = np.argwhere(np.isinf(rows))[0]
            raise ValueError(f"row {row} has an infinite value in column {column}; use NaN for a missing value")
        if self._bank is None:
            self._bank = self.bank(rows.shape[1])
            self._bank.open()
        elif rows.shape[1] != self._bank.width:
            raise ValueError(f"this detector's rows have {self._bank.width} values, not {rows.shape[1]}")
        return self._bank
