"""Simulated plants for drift. Sensors have a standard deviation of about 1."""

import numpy as np
from scipy.signal import lfilter


def causes(rows, count, random, memory=0.9):
    shocks = random.standard_normal((rows + 500, count))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks, axis=0)[500:]


def flat_plant(rows, sensors=8, noise=0.1, seed=0, memory=0.9, season=0):
    """Sensors that mix a few hidden causes. One of those has a `season` of so many rows."""
    random = np.random.default_rng(seed)
    hidden = causes(rows, max(2, sensors // 6), random, memory)
    if season:
        hidden[:, 0] = 0.4 * hidden[:, 0] + 1.3 * np.sin(2 * np.pi * np.arange(rows) / season)
    mixing = random.standard_normal((hidden.shape[1], sensors))
    mixing /= np.linalg.norm(mixing, axis=0)
    return hidden @ mixing + noise * random.standard_normal((rows, sensors))


def curved_plant(rows, noise=0.1, seed=0, memory=0.9):
    random = np.random.default_rng(seed)
    a, b = np.tanh(0.7 * causes(rows, 2, random, memory)).T * 2
    clean = np.column_stack([a, b, a * a, a * b, np.sin(1.5 * a) + b / 2, np.exp(b / 2) - a / 3])
    return (clean - clean.mean(axis=0)) / clean.std(axis=0) + noise * random.standard_normal(
        clean.shape
    )


def ramp(rows, first, last, size=1.0):
    """0 until row `first`, then evenly up to `size` at row `last`."""
    return size * np.clip((np.arange(rows) - first) / max(last - first, 1), 0, 1)
