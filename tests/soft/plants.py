"""Small made-up plants for the soft-sensor tests."""

import functools

import numpy as np
from scipy.signal import lfilter

from plantwatch_agent.model.predictor import Predictor
from plantwatch_trainer.history import History
from plantwatch_trainer.soft.fit import fit_soft_sensor
from plantwatch_trainer.soft.settings import SoftSettings

NOISE = 0.05


def history_of(x, times=None):
    return History(tuple(f"s{i}" for i in range(x.shape[1])), x, np.arange(len(x)) == 0, times)


def fit(x, y, **settings):
    chosen = SoftSettings(**{"landmarks": 60, "lags": 12} | settings)
    return fit_soft_sensor(history_of(x), "quality", y, chosen, lambda _: None, np.nan_to_num)


def predict(sensor, x):
    return Predictor(sensor).predict(x, None, np.arange(len(x)) == 0)


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def plant(rows, seed=0):
    """Four smooth sensors. The target follows s0 six rows late, and bends with s1."""
    rng = np.random.default_rng(seed)
    x = lfilter([0.6], [1, -0.8], rng.normal(size=(rows, 4)), axis=0)
    y = np.roll(x[:, 0], 6) + np.sin(1.5 * x[:, 1]) + NOISE * rng.normal(size=rows)
    return x, y


@functools.cache
def commissioned():
    """`auto` on the first 500 rows of a plant of 2,000: the fit, and the whole plant."""
    x, y = plant(2000)
    return fit(x[:500], y[:500]), x, y
