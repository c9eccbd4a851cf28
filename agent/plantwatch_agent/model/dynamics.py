"""The `dynamic` statistic: the smoothed squared length of the whitened prediction error."""

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats, Floats32, Ints
from plantwatch_agent.model.estimate import Hole
from plantwatch_agent.model.monitor import Monitor

SMOOTHING = 0.1  # the newest row's weight
LONGEST = 1024  # rows smoothed at once: the growth below must stay finite
_GROWTH = (1 - SMOOTHING) ** -np.arange(1.0, LONGEST + 1)


def rows_since(starts: Bools, before: int) -> Ints:
    """How many rows each row is past the latest start; the row before these was `before` past."""
    position = np.arange(len(starts))
    return position - np.maximum.accumulate(np.where(starts, position, -1 - before))


def prediction_errors(filters: Floats32, along: Floats32) -> Floats32:
    """Whitened errors (rows, rank), from consecutive rows `along` (lags + rows, rank)."""
    lags = len(filters) - 1
    errors = along[lags:] @ filters[0]
    for lag in range(1, lags + 1):
        errors += along[lags - lag : -lag] @ filters[lag]
    return errors


def smooth(excess: Floats, starts: Bools, level: float) -> Floats:
    """Smooth bounded values (rows,) exponentially, on from `level`, and from 0 at each start."""
    smoothed = np.empty(len(excess))
    for first in range(0, len(excess), LONGEST):
        part = slice(first, first + LONGEST)
        growth = _GROWTH[: len(excess[part])]
        terms = SMOOTHING * excess[part] * growth
        sums = np.cumsum(terms) + level
        if starts[part].any():
            latest = np.maximum.accumulate(np.where(starts[part], np.arange(len(sums)), -1))
            sums -= np.where(latest >= 0, (sums - terms)[latest], 0)
        smoothed[part] = sums / growth
        level = smoothed[part][-1]
    return smoothed


def blind_directions(monitor: Monitor, hole: Hole) -> Floats32:
    """B (rank, k) such that |e|² − |eB|² is an error's size once estimated sensors are allowed for.

    An estimate is off by `hole.uncertainty`, and enters the error at every lag. That widens the
    error's covariance from I to I + WᵀW, whose inverse is I − BBᵀ.
    """
    filters = monitor.dynamics.filters
    spread = np.linalg.cholesky(hole.uncertainty).T @ monitor.ellipsoid.axes[hole.columns]
    # The estimate's errors at different lags may all add up, hence the factor.
    widening = np.concatenate(spread @ filters) * np.sqrt(4 * len(filters))
    _, sizes, directions = np.linalg.svd(widening, full_matrices=False)
    blind: Floats32 = (directions.T * (sizes / np.hypot(1, sizes))).astype(np.float32)
    return blind
