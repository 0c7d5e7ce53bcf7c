"""Keys whose rows have one width. They share a bank, and go through it in one call whatever their fields are named."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from detectors import Bank, Context
from detectors.compiled import Floats
from detectors.history import recent
from streams.config import StreamConfig
from streams.formats.paths import Selection
from streams.pipeline.clock import ABSENCE, CLOCK
from streams.records.record import Shape
from streams.records.times import local_times

# Sees the rows that the detectors are given: their shape, and each one's key, values, time and record offset.
Tap = Callable[[Shape, Sequence[bytes], Floats, Floats, Sequence[int]], None]
# A bank grows by copying itself, which at gigabytes would stall the worker and double its memory.
_LARGEST_BANK = 256 * 1024 * 1024
# A field has gone once it has been absent from this many readings, or from twice as many as there are fields.
_LEAST_ABSENCE = 200


class Form(NamedTuple):
    """What keys must have in common to share a bank."""

    width: int
    grid: tuple[float, ...] | None
    inputs: tuple[int, ...]


def form_of(stream: StreamConfig, shape: Shape) -> Form:
    is_input, names = _selection(stream.inputs).wants, shape.names if stream.inputs else None
    inputs = tuple(at for at, name in enumerate(names or ()) if is_input(name, name.rpartition("=")[0] or name))
    return Form(shape.width, shape.grid, inputs)


@lru_cache
def _selection(patterns: tuple[str, ...]) -> Selection:
    return Selection(patterns, ())


def new_bank(stream: StreamConfig, shape: Shape) -> Bank:
    local_time = partial(local_times, ZoneInfo(stream.time_zone)) if stream.time_zone else None
    context = Context(inputs=form_of(stream, shape).inputs, local_time=local_time, set_points=stream.kind != "audio")
    return stream.new_detector().bank(shape.width, np.array(shape.grid) if shape.grid else None, context)


def reshaped(rows: Floats, old: Shape, new: Shape) -> Floats | None:
    """The rows with another shape's columns, or None if the two have nothing in common.

    >>> reshaped(np.array([[1.0, 2.0]]), Shape(2, ("a", "b")), Shape(3, ("b", "c", "s=ON"), modes=("s=ON",)))
    array([[ 2., nan,  0.]])
    """
    if old == new:
        return rows
    known = {label: at for at, label in enumerate(old.names or old.grid or range(old.width))}
    places = np.array([known.get(label, -1) for label in new.names or new.grid or ()], int)
    if (places < 0).all():
        return None
    blank = [0.0 if name in new.modes else np.nan for name in new.names] if new.modes and new.names else np.nan
    return np.where(places < 0, blank, rows[:, places])


def carry_over(source: Bank, slot: int, old: Shape, target: Bank, new: Shape) -> int:
    """Opens a key that starts from the recent rows of one with another shape, as far as they apply."""
    rows, stamps = recent(source.history, slot)
    if (kept := reshaped(rows, old, new)) is None:
        return target.open_at(source.rows_seen(slot))
    opened = target.open_at(source.rows_seen(slot) - len(kept))
    target.update(np.full(len(kept), opened), kept, stamps)
    return opened


class Lane:
    """`clocks` and `columns` are those of `clock.follow`, by the bank's slots."""

    def __init__(self, stream: StreamConfig, shape: Shape) -> None:
        self.form, self.bank = form_of(stream, shape), new_bank(stream, shape)
        self.key_bytes = self.bank.key_bytes
        # A power of two, as a bank's capacity is, and within 16 bits, which NumPy sorts fastest.
        self.most_devices = 1 << min(16, max(0, (_LARGEST_BANK // self.key_bytes).bit_length() - 1))
        self.devices = self.most_held = 0
        self.clocks, self.columns = np.zeros(0, CLOCK), np.zeros((0, 1 if stream.period else shape.width, 2))

    def dump_clock(self, slot: int) -> bytes:
        return b"".join([self.clocks[slot].tobytes(), self.columns[slot].tobytes()])

    def load_clock(self, slot: int, saved: bytes) -> None:
        """No bytes give a new clock."""
        if (more := 2 * slot + 1 - len(self.clocks)) > slot:
            self.clocks = np.concatenate([self.clocks, np.zeros(more, CLOCK)])
            self.columns = np.pad(self.columns, ((0, more), (0, 0), (0, 0)))
        saved = saved or bytes(CLOCK.itemsize + self.columns[slot].nbytes)
        self.clocks[slot] = np.frombuffer(saved, CLOCK, 1)[0]
        self.columns[slot].flat = np.frombuffer(saved, offset=CLOCK.itemsize)

    def reshaped_clock(self, slot: int, old: Shape, new: Shape) -> bytes:
        """New columns begin at the clock's time."""
        if (columns := reshaped(self.columns[slot].T, old, new)) is None:
            return b""
        clock = self.clocks[slot]
        columns = np.where(np.isnan(columns), [[clock["latest"]], [0.0]], columns)
        return b"".join([clock.tobytes(), columns.T.tobytes()])

    def gone(self, slot: int, shape: Shape) -> list[str]:
        absences, longest = self.columns[slot, :, ABSENCE].tolist(), max(_LEAST_ABSENCE, 2 * shape.width)
        return [name for name, absence in zip(shape.names or (), absences, strict=False) if absence > longest]
