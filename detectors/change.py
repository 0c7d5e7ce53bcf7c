"""What a detector reports."""

from dataclasses import dataclass, field

from detectors.compiled import Floats
from detectors.history import Blocks


@dataclass(frozen=True)
class Moments:
    """In the user's units; NaN where the field had no values."""

    mean: float
    std: float


@dataclass(frozen=True)
class FieldShift:
    """One column's part in a change.

    `kind` is one of these, and some come with an `observed` figure and the `expected` one:

    - level, spread, stuck, dynamics, shape: of the values themselves.
    - rate: of a running total. The moments are those of its rise each second, or each row if `per_row`.
    - relation: the field's mean, and what the others predict of it; column `other` matters most.
    - schedule: the field's mean, and its usual one at that time of the day or week.
    - mode: the field's level in one of its modes, and that mode's usual level.
    - stopped: how long it has stayed on one side of its cycle, and the longest known. In seconds, unless `per_row`.
    - rhythm: it still cycles, but in another way.
    - missing: how long it has not come, and the longest known; in the same units.
    """

    column: int
    share: float
    kind: str
    before: Moments
    after: Moments
    observed: float | None = None
    expected: float | None = None
    other: int | None = None
    per_row: bool = False
    name: str | None = field(default=None, compare=False)  # of its column, where a `Detector` was given names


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

    `onset_stamp` is the onset row's time, or NaN.
    RFF-MMD fills `fields`, largest share first; functional CUSUM fills `curve`.
    `incident` is the `index` of the change that opened the key's present incident, which may be this one. `ends` is
    set to the same number when the key is back to what it did before.
    `cause` is "change", "return" when fields are back to what they did before, or "habit" when their steps have
    turned out to be usual. `magnitude` is the change's size in standard deviations of the usual noise.
    `recent` holds the last rows, up to the one that raised it, with their stamps as one more column. `earlier`
    summarises those before them, when the change is too long for `recent` to show.
    """

    index: int
    onset: int
    statistic: float
    threshold: float
    onset_stamp: float = field(default=0.0, compare=False)
    fields: tuple[FieldShift, ...] = ()
    curve: CurveShift | None = None
    incident: int | None = None
    ends: int | None = None
    cause: str = "change"
    magnitude: float = 0.0
    summary: str = field(default="", compare=False)  # in one line, from a `Detector`
    recent: Floats | None = field(default=None, compare=False, repr=False)
    earlier: Blocks | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return self.summary or repr(self)
