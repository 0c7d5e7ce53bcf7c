"""Cuts a key's readings into one curve a period, so that a cycle does not look like change."""

import math
from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from functools import partial
from zoneinfo import ZoneInfo

import msgspec

from streams.config import StreamConfig
from streams.records.periods import PERIODS, Period
from streams.records.record import BadRecordError, Shape

# A period waits for late readings until this share of the next has gone by.
_GRACE = 1 / 12
# So many readings in a row must say that it has, so that one wrong clock reading closes nothing.
_WITNESSES = 3
# It takes more of them to show that whole periods have gone by with no readings.
_WITNESSES_OF_A_GAP, _GAP = 16, 3
_MOST_OPEN = 8


class _Unfinished(msgspec.Struct, array_like=True):
    shape: Shape | None = None  # of the readings, in states of format 1
    slots: dict[int, dict[int, tuple[float, int]]] = {}  # period → slot → mean and count
    latest: list[float] = []  # where the last readings lay, in periods
    closed: int = -1


class Fold:
    """One key's open periods. A slot holds the mean of its readings, and is missing if it had none."""

    def __init__(self, period: Period, zone: tzinfo, saved: bytes | None) -> None:
        self._period, self._zone = period, zone
        self._state = msgspec.msgpack.decode(saved, type=_Unfinished) if saved else _Unfinished()

    @property
    def series(self) -> Shape | None:
        return self._state.shape

    def dump(self) -> bytes:
        return msgspec.msgpack.encode(self._state)

    def add(self, seconds: float, value: float, is_set_back: bool = False) -> tuple[float, list[float]] | None:
        """The start and the values of the curve that this reading completes, if any. BadRecordError changes nothing.

        With `is_set_back`, the device's clock has gone back to this time, so the periods beyond it are void.
        """
        state, (number, slot) = self._state, self._locate(seconds)
        if is_set_back:
            state.slots = {period: slots for period, slots in state.slots.items() if period <= number + 1}
            state.closed = min(state.closed, number - 1)
        if number <= state.closed:
            raise BadRecordError("too late: the curve of its period has been judged")
        state.latest = [*state.latest[1 - _WITNESSES_OF_A_GAP :], number + slot / self._period.shape.width]
        if not math.isnan(value):
            slots = state.slots.setdefault(number, {})
            mean, count = slots.get(slot, (0.0, 0))
            slots[slot] = mean + (value / (count + 1) - mean / (count + 1)), count + 1
        oldest = min(state.slots, default=number)
        if (passed := min(state.latest[-_WITNESSES:]) - oldest) > _GAP:
            passed = min(state.latest) - oldest
        return self._close(oldest) if len(state.slots) > _MOST_OPEN or passed >= 1 + _GRACE else None

    def _locate(self, seconds: float) -> tuple[int, int]:
        try:
            return self._period.locate(datetime.fromtimestamp(seconds, self._zone))
        except (ValueError, OverflowError, OSError):
            raise BadRecordError("period needs each reading's time, and this has none that can be used") from None

    def _close(self, number: int) -> tuple[float, list[float]]:
        width, slots, self._state.closed = self._period.shape.width, self._state.slots.pop(number), number
        start = self._period.start(number).replace(tzinfo=self._zone).timestamp()
        return start, [slots[slot][0] if slot in slots else math.nan for slot in range(width)]


def folding(stream: StreamConfig) -> Callable[[bytes | None], Fold] | None:
    """Makes a key's fold from `dump`'s bytes, or a new one from None. None where records are rows as they come."""
    if stream.period is None:
        return None
    return partial(Fold, PERIODS[stream.period], ZoneInfo(stream.time_zone) if stream.time_zone else UTC)
