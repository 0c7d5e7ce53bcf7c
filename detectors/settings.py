"""A detector's settings, checked once."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

MAX_FIELDS = 2048
MAX_POINTS = 10_000
METHODS = ("adaptive", "paper")
KERNELS = ("gaussian", "laplacian", "matern32", "matern52")
CALIBRATIONS = ("simulation", "bootstrap")


@dataclass(frozen=True)
class Settings:
    """Exactly one of `arl` and `alpha` is set. The detectors' docstrings explain each value."""

    method: str
    arl: float | None
    alpha: float | None
    horizon: int | None
    training: int
    seed: int
    min_change: float
    bandwidth: float | None
    frequencies: int | None = 1
    kernel: str = "gaussian"
    calibration: str = "simulation"

    def __post_init__(self) -> None:
        if self.arl is not None and self.alpha is not None:
            raise ValueError("give arl or alpha, not both")
        for name, choices in (("method", METHODS), ("kernel", KERNELS), ("calibration", CALIBRATIONS)):
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}")
        if self.bandwidth is not None and self.method != "paper":
            raise ValueError('bandwidth needs method="paper"; the adaptive method finds its own scales')
        self._number("arl", "above 1", 1, math.inf)
        self._number("alpha", "between 0 and 1", 0, 1)
        self._number("bandwidth", "above 0", 0, math.inf)
        self._number("min_change", "of 0 or more", -math.ulp(0), math.inf)
        self._whole("horizon", 1, 2**53)
        self._whole("training", 8, 10_000)
        self._whole("frequencies", 1, 10_000)
        self._whole("seed", 0, 2**32 - 1)

    def _number(self, name: str, wanted: str, above: float, below: float) -> None:
        if (value := getattr(self, name)) is not None:
            if not (isinstance(value, Real) and above < float(value) < below):
                raise ValueError(f"{name} must be a number {wanted}, not {value!r}")
            object.__setattr__(self, name, float(value))

    def _whole(self, name: str, least: int, most: int) -> None:
        if (value := getattr(self, name)) is not None:
            if not (isinstance(value, Integral) and least <= int(value) <= most):
                raise ValueError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
            object.__setattr__(self, name, int(value))
