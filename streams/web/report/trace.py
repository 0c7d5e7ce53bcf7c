"""The statistic and its threshold along one key's rows."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from detectors.bank import Bank
from detectors.compiled import Floats, Ints
from streams.config import StreamConfig
from streams.pipeline.lane import carry_over, new_bank
from streams.records.record import Shape
from streams.web.report.recording import Stretch


class Tracer:
    """Runs a key's rows through its detector again, pausing where the charts have their points.

    A detector's output does not depend on how rows are batched, so this is the run that raised the alarms.
    """

    def __init__(self, stream: StreamConfig) -> None:
        self._stream = stream
        self._banks: dict[Shape, Bank] = {}

    def trace(self, stretches: Sequence[Stretch], starts: Ints) -> Floats:
        """For the rows from each start to the next, the (statistic, threshold) after the last of them.

        Where they raised an alarm, its figures stand instead. `starts` rise, and include each stretch's first row.
        """
        readings, first = [], 0
        previous: tuple[Bank, int, Shape] | None = None
        for shape, values, stamps, _ in stretches:
            if shape not in self._banks:
                self._banks[shape] = new_bank(self._stream, shape)
            bank = self._banks[shape]
            slot = carry_over(*previous, bank, shape) if previous else bank.open()
            if previous:
                previous[0].close(previous[1])
            slots, values, stamps = np.full(len(values), slot), np.ascontiguousarray(values), stamps.copy()
            cuts = starts[(starts >= first) & (starts < first + len(values))] - first
            for begin, end in pairwise([*cuts.tolist(), len(values)]):
                changes = bank.update(slots[begin:end], values[begin:end], stamps[begin:end])
                change = changes[0][1] if changes else None
                readings.append((change.statistic, change.threshold) if change else bank.gauge(slot))
            previous, first = (bank, slot, shape), first + len(values)
        bank.close(slot)
        return np.array(readings)


def closest(readings: Floats, starts: Ints) -> Floats:
    """Of the readings from each start to the next, the one whose statistic is the largest share of its threshold."""
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = np.nan_to_num(readings[:, 0] / readings[:, 1], nan=-np.inf)
    groups = np.searchsorted(starts, np.arange(len(readings)), "right")
    return readings[np.lexsort((-shares, groups))[starts]]
