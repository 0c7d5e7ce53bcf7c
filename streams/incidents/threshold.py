"""How many keys must change together before that is no coincidence."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

from scipy.special import pdtrik

# The chance that an incident which has nothing to do with any other opens a storm.
_FALSE_STORM = 1e-6
# The fleet's usual rate is measured over this many windows before the one in question.
_WINDOWS = 128


def storm_size(onsets: Sequence[float], onset: float, reach: float, chance: float, least: int) -> int:
    """For a window `reach` long beside `onset`. `onsets` are those of the fleet's earlier incidents, sorted.

    Unrelated incidents come as a Poisson process. Its mean in a window is `chance`, which the detector promises, or
    what the fleet has lately shown if that is more. A window counts for no more than the size itself, so that one
    storm does not hide the next.

    >>> [storm_size([], 0, 30, chance, 5) for chance in (0, 0.01, 1, 100)]
    [5, 5, 11, 153]
    """
    edges = [bisect_left(onsets, onset - reach * (1 + back)) for back in range(_WINDOWS + 1)]
    counts = [later - earlier for later, earlier in pairwise(edges)]
    size = 0
    while True:
        mean = max(chance, sum(min(count, size) for count in counts) / _WINDOWS)
        # One for the incident itself, and one to lie beyond the quantile.
        needed = max(least, math.ceil(pdtrik(1 - _FALSE_STORM, mean)) + 2 if mean else 0)
        if needed <= size:
            return size
        size = needed
