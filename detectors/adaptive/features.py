"""Which Fourier features a field has, and how the false alarms are shared among them."""

import math

import numpy as np

from detectors.adaptive.state import GROUP, UNIT, Record, Records, record_type
from detectors.compiled import Single, Singles, inline
from detectors.fourier import draw_frequencies, sine_cosine

# The signals that are made from a field. LAGS is the first of the projections of its last values.
VALUE, STEP, MODE, RELATION, COUPLING, PAIR, SCHEDULE, TIMING, SWING, LAGS = range(10)
PROJECTED_VALUES, STRIDES = 6, 4
SINE, COSINE = 0.0, math.pi / 2

# Signal, frequency, phase and share of the false alarms. Low frequencies see level and spread, which change most often.
_FIRST_GROUP = (
    (VALUE, 0.45, SINE, 6),
    (VALUE, 0.7, COSINE, 3),
    (VALUE, 0.12, SINE, 3),
    (VALUE, 2.0, COSINE, 1),
    (VALUE, 3.6, COSINE, 1),
    (VALUE, 1.6, SINE, 1),
    (VALUE, 4.5, SINE, 1),
    (MODE, 0.35, SINE, 2),
    (STEP, 0.7, COSINE, 1),
    (RELATION, 0.35, SINE, 2),
    (RELATION, 0.7, COSINE, 1),
    (COUPLING, 0.5, SINE, 1),
    (PAIR, 0.5, SINE, 1),
    (SCHEDULE, 0.35, SINE, 2),
    (TIMING, 0.3, SINE, 2),
    (SWING, 0.3, SINE, 2),
)
_SECOND_GROUP = (
    *((VALUE, frequency, SINE, 0.5) for frequency in (1.0, 2.3, 3.3, 5.6, 7.0, 8.5)),
    *((VALUE, frequency, COSINE, 0.5) for frequency in (0.25, 1.4, 2.8, 4.5, 5.6, 7.0, 8.5)),
    (STEP, 1.2, SINE, 1),
    (STEP, 2.5, COSINE, 1),
    (STEP, 0.2, COSINE, 1),
)
LEVEL_FEATURE, SPREAD_FEATURE, LINEAR_FEATURE, MODE_FEATURE, STEP_FEATURE = 0, 1, 2, 7, 8
_PROJECTION_SHARE = 0.3
# Residuals level off at this many of their deviations, so that a huge one cannot wrap round to look small.
_SATURATION = 4.0

DESIGN = record_type(
    ("signal", "i4", GROUP),
    ("frequency", "f4", GROUP),
    ("phase", "f4", GROUP),
    ("softness", "f4", GROUP),
    ("span", "f4", GROUP),  # the rows that one event can disturb
    ("penalty", "f4", (2, GROUP)),  # −log of the share of a field's false alarms, and of the pool's
)


def group_count(fields: int, projections: int | None) -> int:
    """Narrow rows can afford more features a field."""
    if projections is not None:
        return 2 + -(-projections // GROUP)
    return 4 if fields <= 2 else 2 if fields <= 4 else 1


def draw_projections(groups: int, kernel: str, seed: int) -> Singles:
    """[projection, lag]. Each sums to zero, so that it sees the waveform and not the level."""
    weights = draw_frequencies(kernel, PROJECTED_VALUES, max(groups - 2, 0) * GROUP, seed).T
    return np.ascontiguousarray((weights - weights.mean(1, keepdims=True)) / math.sqrt(PROJECTED_VALUES - 1), Single)


def make_design(fields: int, groups: int) -> Records:
    projections = (
        (LAGS + at, 2.0 ** (at // STRIDES % 4 - 1), COSINE / (1 + at // GROUP % 2), _PROJECTION_SHARE)
        for at in range((groups - 2) * GROUP)
    )
    table = np.array([*_FIRST_GROUP, *_SECOND_GROUP, *projections][: groups * GROUP])
    signal, frequency, phase, share = table.T.reshape(4, groups, GROUP)
    design = np.zeros(groups, DESIGN)
    design["signal"], design["frequency"], design["phase"] = signal, frequency, phase
    design["softness"] = ((signal > VALUE) & (signal < LAGS)) / _SATURATION**2
    footprint = np.maximum(PROJECTED_VALUES, 2 * 2 ** ((signal - LAGS) % STRIDES))
    design["span"] = np.select([np.isin(signal, (STEP, COUPLING, PAIR)), signal >= LAGS], [2, footprint], 1)
    own = share * ((fields > 1) | ~np.isin(signal, (RELATION, COUPLING, PAIR)))
    pooled = share * np.isin(signal, (VALUE, STEP, COUPLING))
    with np.errstate(divide="ignore"):
        design["penalty"] = np.stack([np.log(shares.sum() / shares) for shares in (own, pooled)], axis=1)
    return design


@inline
def embed(design: Record, signals: Singles, out: Singles) -> None:
    """z = sin(ω s + φ), in whole units. A signal that is NaN gives NaN."""
    for j in range(GROUP):
        out[j] = signals[design.signal[j]]
    for j in range(GROUP):
        signal = out[j] / np.sqrt(Single(1) + design.softness[j] * out[j] * out[j])
        out[j] = np.rint(Single(UNIT) * sine_cosine(design.frequency[j] * signal + design.phase[j])[0])
