"""Functional CUSUM, for curves."""

import numpy as np
from numpy.typing import ArrayLike

from detectors.adaptive.bank import AdaptiveBank
from detectors.bank import Bank, Context
from detectors.compiled import Floats
from detectors.detector import Detector
from detectors.grid import checked_grid
from detectors.paper.cusum import LONGEST_HORIZON, PaperCUSUMBank
from detectors.settings import MAX_POINTS, Settings


class FunctionalCUSUM(Detector):
    """Finds changes in the mean of a stream of curves, which may depend on one another.

    Args:
        arl: Mean number of curves between false alarms; 1,000 unless `alpha` is given.
        alpha: Chance of any false alarm, ever or within each `horizon`.
        horizon: Curves after training that `alpha` covers. A new horizon then begins. The paper's method
            looks back no further than the start of its horizon, which is 500 curves unless given.
        method: "adaptive" learns each key's noise; "paper" is the published method.
        training: Curves learnt from before watching; 20 when adaptive, 50 for the paper.
        grid: Where the points of a curve lie. By default they are evenly spaced.
        calibration: How the paper's threshold is found: "simulation" or "bootstrap".
        bandwidth: Of the kernel that smooths the paper's training mean, in the grid's units. By default it is
            chosen by cross-validation.
        min_change: The smallest shift that the adaptive method reports, in standard deviations.
        seed: Fixes the paper's calibration.

    >>> import numpy as np
    >>> curves = np.random.default_rng(0).standard_normal((150, 48))
    >>> curves[100:, 24:36] += 2
    >>> [(change.onset, change.curve.regions[0][:2]) for change in FunctionalCUSUM().update_many(curves)]
    [(100, (24.0, 35.0))]

    Zhu, Zhou, Li, Wang and Song, "Online Change-Point Detection for Functional Data",
    doi 10.1080/10618600.2025.2560625.
    """

    name = "functional-cusum"
    widest = MAX_POINTS

    def __init__(
        self,
        arl: float | None = None,
        *,
        alpha: float | None = None,
        horizon: int | None = None,
        method: str = "adaptive",
        training: int | None = None,
        grid: ArrayLike | None = None,
        calibration: str = "simulation",
        bandwidth: float | None = None,
        min_change: float = 0.25,
        seed: int = 0,
    ) -> None:
        settings = Settings(
            method=method,
            arl=1000 if arl is None and alpha is None else arl,
            alpha=alpha,
            horizon=horizon,
            training=(50 if method == "paper" else 20) if training is None else training,
            seed=seed,
            min_change=min_change,
            bandwidth=bandwidth,
            calibration=calibration,
        )
        if method == "paper" and (settings.horizon or 0) > LONGEST_HORIZON:
            raise ValueError(f'method="paper" keeps every curve of its horizon, so {LONGEST_HORIZON} is the longest')
        super().__init__(settings, None if grid is None else checked_grid(grid))

    def _new_bank(self, width: int, grid: Floats | None, context: Context) -> Bank:
        if grid is None:
            grid = np.arange(width, dtype=float)
        if len(grid) != width:
            raise ValueError(f"the grid has {len(grid)} points and the curve has {width} values")
        method = PaperCUSUMBank if self.settings.method == "paper" else AdaptiveBank
        return method(self.name, self.settings, width, grid, context)
