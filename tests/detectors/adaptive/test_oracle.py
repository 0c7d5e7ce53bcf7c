"""The compiled statistics, against slow and plain NumPy versions that start from all the rows each time."""

import math
import subprocess
import sys

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import norm, t

from detectors import RFFMMD
from detectors.adaptive.features import STEP, VALUE
from detectors.adaptive.models import KeyModels
from detectors.adaptive.noise import Noise
from detectors.adaptive.runs import record_evidence
from detectors.adaptive.significance import shift_evidence
from detectors.adaptive.state import CURRENT, KEPT, UNIT
from detectors.adaptive.variance import CURVE_LEVELS, variance_curve
from tests.support import noise, stepped

TRAINING = 32


def typical(sizes):
    return np.sort(np.abs(sizes))[2 * len(sizes) // 3]


def features(values, design):
    """[row, feature], for the features of a field's value and its step."""
    first = values[:TRAINING]
    centre = np.sort(first)[TRAINING // 2]
    value = 2 * np.arcsinh((values - centre) / typical(first - centre) / 2)
    step = np.diff(values, prepend=values[0]) / typical(np.diff(first))
    signal = np.where(design["signal"] == VALUE, value[:, None], (step / np.sqrt(1 + step**2 / 16))[:, None])
    return UNIT * np.sin(design["frequency"] * signal + design["phase"])


def learnt(values):
    bank = RFFMMD(arl=1e30).bank(1)
    assert bank.update(np.full(len(values), bank.open()), values[:, None], np.full(len(values), np.nan)) == []
    return KeyModels(bank.state, bank.plan, 0), bank.plan.design[0]


@pytest.mark.parametrize("phi", [0, 0.8])
def test_tails_and_moments_are_those_of_the_rows(phi):
    values = noise(3001, 1, phi=phi)[:, 0]
    models, design = learnt(values)
    own = np.isin(design["signal"], (VALUE, STEP))
    z = features(values, design)[:, own]
    lengths, sums = models.tails(0)
    assert lengths.max() > 2000
    np.testing.assert_allclose(
        sums[:, :16][:, own] / lengths[:, None], [z[-n:].mean(0) for n in lengths], atol=UNIT / 1000
    )
    moments = models.moments[CURRENT, 0, 0]
    np.testing.assert_allclose(moments.average[own], z[:-KEPT].mean(0), atol=UNIT / 1000)
    np.testing.assert_allclose(moments.roughness[own], (np.diff(z[: 1 - KEPT], axis=0) ** 2).mean(0), rtol=0.01)
    for level in range(3):
        rows = 4**level
        windows = z[: (len(z) // rows - KEPT) * rows].reshape(-1, rows, own.sum()).mean(1)
        np.testing.assert_allclose(models.spreads[CURRENT, 0, 0, level].variance[own], windows.var(0), rtol=0.1)


@pytest.mark.parametrize("phi", [0, 0.5, 0.9])
def test_the_variance_time_curve_is_close_to_the_truth_and_not_far_below(phi):
    values = noise(20_000, 1, phi=phi)[:, 0]
    models, design = learnt(values)
    curve, z = (
        np.zeros(CURVE_LEVELS),
        features(np.r_[values[:TRAINING], noise(2**19, 1, 1, phi)[:, 0]], design)[TRAINING:, 0],
    )
    variance_curve(models.moments[CURRENT, 0, 0], models.spreads[CURRENT, 0, 0], 0, 0.0, 0.0, 0.0, curve)
    ratios = curve[:5] / [z.reshape(-1, 4**level).mean(1).var() for level in range(5)]
    assert 0.85 < ratios.min() <= ratios.max() < 1.6


@pytest.mark.parametrize(("z", "dof"), [(3, 1e9), (7, 1e9), (5, 30), (12, 10)])
def test_a_shift_without_skew_has_students_p_value(z, dof):
    evidence = shift_evidence(float(z), Noise(1.0, 1.0, float(dof), 0.0, 0.0, 1.0, 1.0, True))
    assert evidence == pytest.approx(-(t.logsf(z, dof) if dof < 1e6 else norm.logsf(z)), rel=0.02)


@pytest.mark.parametrize(("ratio", "earlier"), [(1, 9), (2.5, 40), (6, 3)])
def test_a_record_has_the_exponential_laws_p_value(ratio, earlier):
    chance = quad(lambda m: earlier * (1 - math.exp(-m)) ** (earlier - 1) * math.exp(-m - ratio * m), 0, 50)[0]
    assert record_evidence(float(ratio), float(earlier)) == pytest.approx(-math.log(chance))


def test_plain_python_raises_the_same_alarms(tmp_path):
    rows = stepped(420, 4, 300, size=3)
    rows[360:, 0] -= 3
    np.save(tmp_path / "rows.npy", rows)
    code = "print([(c.index, c.onset, c.ends) for c in RFFMMD().update_many(numpy.load(sys.argv[1]))])"
    command = [sys.executable, "-c", f"import sys, numpy; from detectors import RFFMMD; {code}", tmp_path / "rows.npy"]
    done = subprocess.run(command, env={"NUMBA_DISABLE_JIT": "1"}, capture_output=True, text=True, check=True)
    compiled = [(change.index, change.onset, change.ends) for change in RFFMMD().update_many(rows)]
    assert (len(compiled), done.stdout.strip()) == (2, str(compiled))
