"""How fast a stream's records reach this worker."""

from collections import deque

_RATE_SECONDS = 10


class Activity:
    def __init__(self, now: float) -> None:
        # When each recent batch came, and the records so far. The first is the last before the rate's window.
        self._totals = deque([(now, 0)])
        self.hints: list[str] = []  # about settings that the records seem to need

    def add(self, now: float, records: int) -> None:
        """`records` counts all so far."""
        self._forget(now)
        self._totals.append((now, records))

    def rate(self, now: float) -> float:
        """Measured from batch to batch, or it would jump as each one left the window."""
        self._forget(now)
        (began, before), (ended, after) = self._totals[0], self._totals[-1]
        return (after - before) / max(1, ended - max(began, now - 2 * _RATE_SECONDS))

    def _forget(self, now: float) -> None:
        while len(self._totals) > 1 and self._totals[1][0] <= now - _RATE_SECONDS:
            self._totals.popleft()
