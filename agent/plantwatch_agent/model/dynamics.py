"""The `dynamic` statistic: the smoothed squared length of the whitened prediction error.

Smoothing would drag out any large error, so what one row can add is bounded:

- by `Dynamics.ceiling`, as a rule;
- by ECHO_WORTH margins from typical to the limit, for the first row over the T² or SPE limit and
  for the echoes of the last: a lone spike must not become a run of exceedances;
- but a jump far beyond any healthy error, which T² and SPE miss, counts JUMP_WORTH ceilings, the
  more the larger it is, so that a step in a slow sensor becomes a run that raises the alarm.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats, Floats32, Ints
from plantwatch_agent.model.estimate import REMEMBERED_HOLES, Holes, patterns
from plantwatch_agent.model.monitor import Assessment, Monitor, Reals
from plantwatch_agent.model.runs import rows_since

SMOOTHING = 0.1  # the newest row's weight
ECHO_WORTH = 2
JUMP_WORTH = (4, 40)
MEMORY = 12  # rows over which the statistic is blamed
LONGEST = 1024  # rows smoothed at once: the growth below must stay finite
_GROWTH = (1 - SMOOTHING) ** -np.arange(1.0, LONGEST + 1)


class Past(NamedTuple):
    """All that the scores of later rows depend on."""

    along: Floats32  # (MEMORY + lags, rank) the latest rows, along the ellipsoid's axes
    missing: Bools | None  # (lags, sensors) the latest holes; None if there were none
    age: int  # how many rows the latest is past a start; -1 if the next row is a start
    calm: int  # how many it is past a row over the T² or SPE limit; exact only up to the lags
    level: float  # `dynamic` less its typical value


class Motion(NamedTuple):
    """The working for a block of rows."""

    dynamic: Floats  # (rows,) NaN until a row has its lags
    along: Floats32  # (MEMORY + lags + rows, rank)
    ages: Ints | None  # (rows,) None if every row is far past a start
    after: Past


def prediction_errors(filters: Floats32, lagged: Sequence[Floats32] | Floats32) -> Floats32:
    """Whitened errors (rows, rank), from the rows (rows, rank) at each lag, starting with 0."""
    errors: Floats32 = lagged[0] @ filters[0]
    for lag in range(1, len(filters)):
        errors += lagged[lag] @ filters[lag]
    return errors


def _smooth_one(excess: float, level: float) -> float:
    return SMOOTHING * excess + (1 - SMOOTHING) * level


def smooth(excess: Floats, starts: Bools, level: float) -> Floats:
    """Smooth bounded values (rows,) exponentially, on from `level`, and from 0 at each start."""
    if len(excess) == 1:
        return np.array([_smooth_one(excess.item(), 0.0 if starts[0] else level)])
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


class Follower:
    """Computes the statistic. The caller keeps the `Past`, so that a block can be worked again."""

    def __init__(self, monitor: Monitor, holes: Holes) -> None:
        self._monitor, self._holes = monitor, holes
        self._dynamics, self._lags = monitor.dynamics, monitor.lags
        self._blind = lru_cache(REMEMBERED_HOLES)(self._blind_directions)

    def beginning(self) -> Past:
        rank = self._monitor.ellipsoid.axes.shape[1]
        return Past(
            np.zeros((MEMORY + self._lags, rank), np.float32), None, -1, self._lags + 1, 0.0
        )

    def is_settled(self, past: Past) -> bool:
        """Whether no start, hole or exceedance is near enough to bear on the next row."""
        return past.calm > self._lags and past.age >= len(past.along) and past.missing is None

    def step(self, past: Past, along: Reals, mode: int) -> Past | None:
        """`follow` for one calm row (rank,) after a settled past. None if it needs bounding."""
        dynamics = self._dynamics
        latest = past.along.copy()
        latest[:-1], latest[-1] = past.along[1:], along
        error = prediction_errors(dynamics.filters, latest[::-1])
        size = float(error @ error) * dynamics.weights.item(mode)
        if size > dynamics.ceiling:
            return None
        level = _smooth_one(size - dynamics.typical, past.level)
        return Past(latest, None, past.age + 1, past.calm, level)

    def follow(
        self, past: Past, seen: Assessment, static: Floats, missing: Bools | None, starts: Bools
    ) -> Motion:
        """`static` (rows,) is the index by T² and SPE alone, and NaN where the state is unknown."""
        count, ages = len(static), None
        if missing is not None or past.age < len(past.along) or np.count_nonzero(starts):
            # No lag may reach an unknown row either.
            unknown = np.isnan(static)
            starts = starts | unknown | np.concatenate([[past.age < 0], unknown[:-1]])
            ages = rows_since(starts, past.age) - unknown
        along = np.concatenate([past.along, seen.along], dtype=np.float32)
        lagged = [along[first : first + count] for first in range(len(past.along), MEMORY - 1, -1)]
        errors = prediction_errors(self._dynamics.filters, lagged)
        sizes = np.vecdot(errors, errors).astype(np.float64)
        if seen.mode is not None:
            sizes *= self._dynamics.weights[seen.mode]
        if missing is not None or past.missing is not None:
            missing = self._allow_for_holes(sizes, errors, past.missing, missing)
        excess, calm = self._bounded(sizes, static > 1, past.calm)
        if ages is not None:
            excess[ages < self._lags] = 0
        levels = smooth(excess, starts, past.level)
        dynamic = levels + self._dynamics.typical
        if ages is not None:
            dynamic[ages < self._lags] = np.nan
        age = past.age + count if ages is None else int(ages[-1])
        latest = along[count:] if count == 1 else along[count:].copy()
        return Motion(dynamic, along, ages, Past(latest, missing, age, calm, levels.item(-1)))

    def _bounded(self, sizes: Floats, over: Bools, calm: int) -> tuple[Floats, int]:
        """What each row adds over the typical, and `Past.calm` after the last."""
        dynamics = self._dynamics
        if calm > self._lags and not np.count_nonzero(over | (sizes > dynamics.ceiling)):
            return sizes - dynamics.typical, calm
        since = rows_since(over, calm)
        excess = np.minimum(sizes, dynamics.ceiling) - dynamics.typical
        jumps = (since > self._lags) & (sizes > dynamics.jump)
        excess[jumps] *= np.clip(2 * sizes[jumps] / dynamics.jump, *JUMP_WORTH)
        margin = self._monitor.limits.dynamic - dynamics.typical
        before = np.concatenate([[calm], since[:-1]])
        echoes = np.where(over, before >= max(self._lags, 1), since <= self._lags)
        np.minimum(excess, ECHO_WORTH * margin, out=excess, where=echoes)
        return excess, int(since[-1])

    def _allow_for_holes(
        self, sizes: Floats, errors: Floats32, before: Bools | None, missing: Bools | None
    ) -> Bools | None:
        """Discount, in `sizes`, what estimated sensors put in. Gives the next `Past.missing`."""
        lags, count = self._lags, len(sizes)
        recent = np.zeros((lags + count, len(self._monitor.mean)), bool)
        recent[:lags] = False if before is None else before
        recent[lags:] = False if missing is None else missing
        touched = recent[lags:].copy()
        for lag in range(lags):
            touched |= recent[lag : lag + count]
        for pattern, rows in patterns(touched):
            blind, unseen = self._blind(pattern)
            some = errors[rows]
            lost = some @ blind
            kept = 1 - np.vecdot(lost, lost) / (np.vecdot(some, some) + 1e-30)
            sizes[rows] = sizes[rows] * np.maximum(kept, 0) + unseen
        return recent[count:].copy() if np.count_nonzero(recent[count:]) else None

    def _blind_directions(self, pattern: bytes) -> tuple[Floats32, float]:
        """B (rank, k) such that an error e has size |e|² − |eB|², and what that takes on average.

        An estimate is off by its uncertainty, and enters the error at every lag. That widens the
        error's covariance from I to I + WᵀW, whose inverse is I − BBᵀ. What cannot be seen is
        counted as typical, so that the limit keeps its meaning.
        """
        hole, filters = self._holes.plan(pattern), self._dynamics.filters
        spread = np.linalg.cholesky(hole.uncertainty).T @ self._monitor.ellipsoid.axes[hole.columns]
        # Twice the usual error, and as if those at different lags all added up.
        widening = np.concatenate(spread @ filters) * 2 * np.sqrt(len(filters))
        root = np.linalg.cholesky(np.eye(len(widening)) + widening @ widening.T)
        blind = np.linalg.solve(root, widening).T
        return blind.astype(np.float32), self._dynamics.typical * np.vdot(blind, blind) / len(blind)
