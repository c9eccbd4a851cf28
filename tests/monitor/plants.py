"""Simulated plants, and shorthand for fitting and scoring their rows (rows, sensors)."""

import numpy as np
from scipy.signal import lfilter

from plantwatch_agent.model.scorer import MonitorScorer
from plantwatch_trainer.history import History
from plantwatch_trainer.monitor.fit import fit_monitor
from plantwatch_trainer.monitor.settings import MonitorSettings


def names(values):
    return tuple(f"s{column}" for column in range(values.shape[1]))


def unbroken(values):
    return np.arange(len(values)) == 0


def fit(values, starts=None, faults=None, **settings):
    history = History(names(values), values, unbroken(values) if starts is None else starts)
    return fit_monitor(history, MonitorSettings(**settings), lambda _: None, faults)


def score(monitor, values):
    return MonitorScorer(monitor).score(values, unbroken(values))


def exceeding(monitor, values):
    """The share of rows over a limit."""
    return (score(monitor, values).index > 1).mean()


def drivers(rng, rows, count, memory):
    """Independent signals of unit variance, each row correlated with the last by `memory`."""
    settling = int(10 / (1 - memory))
    shocks = rng.normal(size=(settling + rows, count)) * np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], shocks, axis=0)[settling:]


def linear(rng, rows, sensors=10, hidden=3, memory=0.8, noise=0.1, tails=None):
    mixing = np.random.default_rng(sensors).normal(size=(hidden, sensors)) / np.sqrt(hidden)
    shape = rows, sensors
    errors = rng.normal(size=shape) if tails is None else rng.standard_t(tails, shape)
    return drivers(rng, rows, hidden, memory) @ mixing + noise * errors


def ring(rng, rows, radius=1.0):
    angle = rng.uniform(0, 2 * np.pi, rows)
    clean = radius * np.column_stack([np.cos(angle), np.sin(angle), np.sin(2 * angle)])
    return clean + 0.03 * rng.normal(size=clean.shape)


def sheet(rng, rows, memory=0.0, spare=0):
    """Six sensors that depend on two drivers, mostly not linearly, and `spare` unrelated ones."""
    a, b = np.tanh(drivers(rng, rows, 2, memory)).T
    clean = np.column_stack([a, b, a * a + b * b, a * b, np.sin(3 * a), np.exp(b) - a**3])
    return np.hstack([clean + 0.02 * rng.normal(size=clean.shape), rng.normal(size=(rows, spare))])


def bowl(rng, rows, memory=0.0):
    """Like `sheet`, but its two drivers are bell-shaped, so its ends are thinly covered."""
    a, b = drivers(rng, rows, 2, memory).T
    clean = np.column_stack([a, b, a * a, np.sin(1.5 * a), a * b, a + b])
    return clean + 0.05 * rng.normal(size=clean.shape)


def modes(rng, rows, shares=(0.4, 0.3, 0.3), stay=100, sensors=6):
    """Separate modes, each held for `stay` rows at a time. Also gives each row's mode."""
    visits = -(-rows // stay)
    order = np.searchsorted(np.cumsum(shares), (np.arange(visits) + 0.5) / visits)
    mode = np.repeat(rng.permutation(order), stay)[:rows]
    centres = 6 * np.random.default_rng(1).normal(size=(len(shares), sensors))
    return centres[mode] + linear(rng, rows, sensors, hidden=2, noise=0.3), mode


def waterworks(rng, rows, tanks=4):
    """Tanks filled by on/off pumps against a daily demand, read to two decimals."""
    demand = 1 + 0.4 * np.sin(np.arange(rows) * 2 * np.pi / 24)[:, None]
    demand = demand + 0.15 * drivers(rng, rows, tanks, 0.7)
    level, pump = np.full((rows, tanks), 3.0), np.zeros((rows, tanks))
    size = 0.15 + 0.04 * np.arange(tanks)
    for row in range(1, rows):
        before = level[row - 1]
        pump[row] = np.where(before < 2, 1, np.where(before > 4.5, 0, pump[row - 1]))
        level[row] = before + size * (1.9 * pump[row] - demand[row])
    flow = pump * (40 - level + 0.2 * rng.normal(size=level.shape))
    pressure = 30 + level + 8 * pump - 2 * demand**2
    return np.hstack([level, pump, flow, pressure, np.ones((rows, 1))]).round(2)
