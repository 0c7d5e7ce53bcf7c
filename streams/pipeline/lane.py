"""Keys that share a shape. Their rows are gathered and go through their bank in one call."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from detectors import Bank, Change, Context
from detectors.compiled import Floats
from streams.config import StreamConfig
from streams.formats.paths import Selection
from streams.records.record import Record, Shape
from streams.records.times import local_times

# Sees the rows that the detectors are given: their shape, and each one's key, values, time and record offset.
Tap = Callable[[Shape, Sequence[bytes], Floats, Floats, Sequence[int]], None]
# A bank grows by copying itself, which at gigabytes would stall the worker and double its memory.
_LARGEST_BANK = 256 * 1024 * 1024


class Finding(NamedTuple):
    record: Record
    seconds: float
    shape: Shape
    change: Change


class Gathered(NamedTuple):
    records: list[Record]
    slots: list[int]
    seconds: Floats
    rows: Floats


def new_bank(stream: StreamConfig, shape: Shape) -> Bank:
    is_input = Selection(stream.inputs, ()).wants
    context = Context(
        inputs=tuple(at for at, name in enumerate(shape.names or ()) if stream.inputs and is_input(name)),
        local_time=partial(local_times, ZoneInfo(stream.time_zone)) if stream.time_zone else None,
    )
    return stream.new_detector().bank(shape.width, np.array(shape.grid) if shape.grid else None, context)


class Lane:
    def __init__(self, stream: StreamConfig, shape: Shape) -> None:
        self.shape = shape
        self.bank = new_bank(stream, shape)
        self.key_bytes = self.bank.key_bytes
        # A power of two, as a bank's capacity is, and within 16 bits, which NumPy sorts fastest.
        self.most_devices = 1 << min(16, max(0, (_LARGEST_BANK // self.key_bytes).bit_length() - 1))
        self.devices = 0
        # An entry for each waiting row; `values` has the rows end to end.
        self.records: list[Record] = []
        self.slots: list[int] = []
        self.seconds: list[float] = []
        self.values: list[float | None] = []

    def gather(self) -> Gathered:
        rows = np.array(self.values, float).reshape(-1, self.shape.width)
        gathered = Gathered(self.records, self.slots, np.array(self.seconds, float), rows)
        self.records, self.slots, self.seconds, self.values = [], [], [], []
        return gathered

    def run(self, gathered: Gathered) -> Iterator[Finding | None]:
        """Yields after each key that needed slow work, whether or not it has changed."""
        records, slots, seconds, rows = gathered
        # A key's state is far larger than its rows, and stays in the processor's cache if they come together.
        order = np.argsort(keys := np.array(slots, np.uint16), kind="stable")
        for at, change in self.bank.steps(keys[order].astype(np.int64), rows[order], seconds[order]):
            yield Finding(records[order[at]], float(seconds[order[at]]), self.shape, change) if change else None
