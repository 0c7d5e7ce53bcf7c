"""What a replay's alarms show, and how they compare with labelled changes."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from statistics import median

import msgspec


class Score(msgspec.Struct):
    """`delays` has, for each labelled change, the rows until it was found, or None. `false` has alarms' rows."""

    changes: list[int]
    delays: list[int | None]
    false: list[int]


class Totals(msgspec.Struct):
    found: int
    missed: int
    false: int
    median_delay: float | None
    longest_delay: int | None


def score(changes: Sequence[int], alarms: Iterable[int]) -> Score:
    """A change is found by the first alarm from its row up to the next change. Every other alarm is false.

    >>> score([100, 200, 300], [50, 110, 150, 300])
    Score(changes=[100, 200, 300], delays=[10, None, 0], false=[50, 150])
    """
    result = Score(list(changes), [None] * len(changes), [])
    for row in alarms:
        latest = bisect_right(changes, row) - 1
        if latest >= 0 and result.delays[latest] is None:
            result.delays[latest] = row - changes[latest]
        else:
            result.false.append(row)
    return result


def is_too_short(rows: int, training: int) -> bool:
    """Whether having no alarms says nothing of a key, since it was watched for fewer rows than it learnt from."""
    return rows < 2 * training


def totals(scores: Sequence[Score]) -> Totals:
    delays = [delay for one in scores for delay in one.delays if delay is not None]
    return Totals(
        found=len(delays),
        missed=sum(len(one.changes) for one in scores) - len(delays),
        false=sum(len(one.false) for one in scores),
        median_delay=median(delays) if delays else None,
        longest_delay=max(delays, default=None),
    )
