"""What a detector reports."""

from dataclasses import dataclass, field

from detectors.compiled import Floats


@dataclass(frozen=True)
class Moments:
    """In the user's units; NaN where the field had no values."""

    mean: float
    std: float


@dataclass(frozen=True)
class FieldShift:
    """One column's part in a change. `kind` is level, spread, stuck, dynamics, relation or shape."""

    column: int
    share: float
    kind: str
    before: Moments
    after: Moments


@dataclass(frozen=True)
class CurveShift:
    """The mean curve on each side of a change. A region is (first x, last x, mean difference).

    `kind` is mean or covariance; the second has no regions. `std` is that of a typical point, before and after.
    """

    grid: tuple[float, ...]
    before: tuple[float | None, ...]
    after: tuple[float | None, ...]
    regions: tuple[tuple[float, float, float], ...]
    kind: str
    std: tuple[float, float]


@dataclass(frozen=True)
class Change:
    """`index` is the row that raised it and `onset` the first changed row, both counted from 0.

    `onset_stamp` is the number that the caller of `Bank.update` attached to the onset row.
    RFF-MMD fills `fields`, largest share first; functional CUSUM fills `curve`.
    `incident` is the `index` of the change that opened the key's present incident, which may be this one. `ends` is
    set to the same number when the key is back to what it did before.
    `recent` holds the last rows, up to the one that raised it, with their stamps as one more column.
    """

    index: int
    onset: int
    statistic: float
    threshold: float
    onset_stamp: float = 0.0
    fields: tuple[FieldShift, ...] = ()
    curve: CurveShift | None = None
    incident: int | None = None
    ends: int | None = None
    recent: Floats | None = field(default=None, compare=False, repr=False)
