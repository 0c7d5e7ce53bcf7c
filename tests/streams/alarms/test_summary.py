from functools import partial

import pytest

from detectors import CurveShift, FieldShift, Moments
from detectors.summary import summarise_curve, summarise_fields
from streams.alarms.places import name_stretch
from streams.records.axes import HOUR_OF_WEEK

BEFORE = Moments(32.1, 0.4)


@pytest.mark.parametrize(
    ("kind", "after", "summary"),
    [
        ("level", Moments(29.8123, 0.5), "flow fell from 32.1 to 29.8"),
        ("level", Moments(32.156, 0.5), "flow rose from 32.1 to 32.156"),
        ("spread", Moments(32.0, 1.6), "flow is noisier: std from 0.4 to 1.6"),
        ("stuck", Moments(31.5, 0.0), "flow is stuck at 31.5"),
        ("relation", BEFORE, "the relation between flow and pressure changed"),
    ],
)
def test_a_field_is_described_in_its_own_units(kind, after, summary):
    shifts = [FieldShift(0, 0.9, kind, BEFORE, after), FieldShift(1, 0.1, "level", BEFORE, BEFORE)]
    assert summarise_fields(["flow", "pressure"], shifts) == summary


@pytest.mark.parametrize(
    ("regions", "std", "summary"),
    [
        (((0, 167, -2.0),), (1, 1), "lower by 2 throughout"),
        (((116, 140, 0.25),), (1, 1), "higher by 0.25 from Friday 20:00 to Saturday 20:00"),
        ((), (1.0, 2.5), "the curves are noisier: std from 1 to 2.5"),
        ((), (1.0, 1.1), "the curves vary in a new way about the same mean"),
    ],
)
def test_a_curve_is_described_in_its_own_axis(regions, std, summary):
    shift = CurveShift(tuple(range(168)), (), (), regions, "mean" if regions else "covariance", std)
    assert summarise_curve(shift, None, partial(name_stretch, grid=shift.grid, axis=HOUR_OF_WEEK)) == summary
