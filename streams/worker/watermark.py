"""Turns offsets into a time: the latest moment whose records have all been dealt with."""

from collections import deque

_MOST_ENDS = 100


class Watermark:
    def __init__(self) -> None:
        self.moment = 0.0
        self._ends: deque[tuple[float, int]] = deque()  # not yet reached

    def note(self, moment: float, end: int | None, position: int | None) -> None:
        """All that belongs before `moment` lies before `end`, and `position` is reached. None is unknown."""
        if end is not None:
            if len(self._ends) == _MOST_ENDS:
                self._ends.pop()
            self._ends.append((moment, end))
        while position is not None and self._ends and position >= self._ends[0][1]:
            self.moment = max(self.moment, self._ends.popleft()[0])
