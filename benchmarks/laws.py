"""Simulated streams in which nothing changes. A law is a function of a generator, rows and fields."""

import numpy as np
from scipy.signal import lfilter


def white(rng, rows, fields):
    return rng.standard_normal((rows, fields))


def correlated(phi, law=white):
    """AR(1) with the variance of its law."""
    settling = round(8 / (1 - phi))
    return lambda rng, rows, fields: lfilter(
        [(1 - phi**2) ** 0.5], [1, -phi], law(rng, settling + rows, fields), axis=0
    )[settling:]


def cyclic(rng, rows, fields):
    return np.sin(np.arange(rows)[:, None] / 6 + rng.uniform(0, 7, fields)) + white(rng, rows, fields) / 4


def paths(rng, rows, fields):
    """Curves: a random walk along the grid, measured with noise."""
    return white(rng, rows, fields).cumsum(1) / fields**0.5 + white(rng, rows, fields) / 4


def heavy_paths(rng, rows, fields):
    return paths(rng, rows, fields) / np.sqrt(rng.chisquare(6, (rows, 1)) / 4)


def with_gaps(share, law=white):
    return lambda rng, rows, fields: np.where(rng.random((rows, fields)) < share, np.nan, law(rng, rows, fields))


SENSORS = {
    "white": white,
    "AR(0.8)": correlated(0.8),
    "AR(0.99)": correlated(0.99),
    "cycle": cyclic,
    "Student t(3)": lambda rng, rows, fields: rng.standard_t(3, (rows, fields)),
    "log-normal": lambda rng, rows, fields: rng.lognormal(size=(rows, fields)),
    "counts": lambda rng, rows, fields: rng.poisson(0.5, (rows, fields)).astype(float),
    "rare events": lambda rng, rows, fields: (rng.random((rows, fields)) < 0.01).astype(float),
    "spikes": lambda rng, rows, fields: white(rng, rows, fields) + 1000 * (rng.random((rows, fields)) < 0.005),
    "30% missing": with_gaps(0.3),
}
# The hardest for the promise: their noise hides beyond a young key's history, or comes in bursts.
HARD_SENSORS = {
    "slow wander": lambda rng, rows, fields: correlated(0.99)(rng, rows, fields) / 2 + white(rng, rows, fields),
    "bursts of noise": lambda rng, rows, fields: (
        np.exp(correlated(0.9)(rng, rows, fields) / 2) * white(rng, rows, fields)
    ),
    "AR(0.8) of t(3)": correlated(0.8, SENSORS["Student t(3)"]),
}
CURVES = {
    "independent": paths,
    "FAR(0.5)": correlated(0.5, paths),
    "FAR(0.9)": correlated(0.9, paths),
    "heavy tails": heavy_paths,
    "20% missing": with_gaps(0.2, paths),
    "sparse": with_gaps(0.92, paths),
}
