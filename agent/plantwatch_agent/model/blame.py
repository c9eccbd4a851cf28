"""Blame by reconstruction: how much of a statistic would go if one sensor were put right."""

from typing import NamedTuple

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats, Ints
from plantwatch_agent.model.dynamics import MEMORY, SMOOTHING, Motion, prediction_errors
from plantwatch_agent.model.estimate import Holes, downhill
from plantwatch_agent.model.monitor import Assessment, Monitor, assess

SHORTLIST = 6  # sensors tried against the kernel for each row
TINY = 1e-12
_BACK = np.arange(MEMORY)
_FADING = ((1 - SMOOTHING) ** _BACK).astype(np.float32)


class Working(NamedTuple):
    """Everything computed on the way to a block's scores."""

    seen: Assessment
    missing: Bools | None  # (rows, sensors)
    static: Floats  # (rows,) the index by T² and SPE alone
    motion: Motion
    index: Floats


class Verdict(NamedTuple):
    blame: Floats  # (rows, sensors) comparable within a row; -1 for a missing sensor
    dynamic: Bools  # (rows,) only `dynamic` speaks: when T² or SPE exceeds too, that is the cause
    pattern: Bools  # (rows,) the sensors agree with each other, and have gone too far together


class Judge:
    def __init__(self, monitor: Monitor, holes: Holes) -> None:
        self._monitor, self._holes = monitor, holes

    def __call__(self, work: Working, rows: Ints) -> Verdict:
        seen, static = work.seen, work.static[rows]
        blame = seen.drops[rows]
        dynamic = (static <= 1) & (work.index[rows] > static)
        leading = seen.linear[rows, 0] / self._monitor.limits.t2
        pattern = (static > 1) & (leading >= static)
        if np.count_nonzero(pattern):
            blame[pattern] = seen.deviations[rows[pattern]] ** 2
        if self._monitor.curved and np.count_nonzero(bent := ~(dynamic | pattern)):
            blame[bent] = self._curved(seen.standard[rows[bent]], static[bent], blame[bent])
        if np.count_nonzero(dynamic):
            blame[dynamic] = self._recent(work.motion, rows[dynamic])
        if work.missing is not None:
            blame[work.missing[rows]] = -1
        return Verdict(blame, dynamic, pattern)

    def _recent(self, motion: Motion, rows: Ints) -> Floats:
        """The larger of the blame for errors and for levels, over the rows that `dynamic` still remembers."""
        monitor = self._monitor
        axes, filters, lags = monitor.ellipsoid.axes, monitor.dynamics.filters, monitor.lags
        # Row r of the block is row MEMORY + lags + r of `along`.
        recent = rows[:, None] + (MEMORY + lags) - _BACK
        needed = np.zeros(len(motion.along), bool)
        needed[recent] = True
        numbers = needed.nonzero()[0]
        along = [motion.along[numbers - lag] for lag in range(lags + 1)]
        effects = axes @ filters[0]
        sudden = (prediction_errors(filters, along) @ effects.T) ** 2
        sudden /= np.vecdot(effects, effects) + TINY
        blame = np.maximum(sudden, monitor.ellipsoid.drops(along[0] @ axes.T, along[0]))
        blame *= np.minimum(1, monitor.dynamics.ceiling / (blame.max(axis=1, keepdims=True) + TINY))
        weights = _FADING[None]
        if motion.ages is not None:
            weights = weights * (motion.ages[rows, None] - _BACK >= lags)
        total: Floats = (weights[:, None] @ blame[np.searchsorted(numbers, recent)])[:, 0]
        return total

    def _curved(self, standard: Floats, before: Floats, linear: Floats) -> Floats:
        """By how many times T² and SPE fall when a sensor is estimated as if it were missing."""
        monitor, (count, sensors) = self._monitor, standard.shape
        tried = np.ones((count, sensors), bool)
        if sensors > SHORTLIST:
            metric = monitor.kpca.metric
            pulled = (downhill(monitor.kpca, standard) @ metric.T) ** 2 / (
                np.vecdot(metric, metric) + TINY
            )
            best = [np.argsort(-of, axis=1)[:, : SHORTLIST // 2] for of in (pulled, linear)]
            tried[:] = False
            np.put_along_axis(tried, np.hstack(best), True, axis=1)
        # Where no one sensor helps, the linear ranking decides.
        drops: Floats = 1e-3 * linear / (linear.max(axis=1, keepdims=True) + TINY)
        for sensor in np.flatnonzero(tried.any(axis=0)):
            rows = tried[:, sensor]
            corrected = self._holes.filled(standard[rows], (np.arange(sensors) == sensor).tobytes())
            after = monitor.static_index(assess(monitor, corrected).statistics)
            drops[rows, sensor] += np.maximum(before[rows] / np.maximum(after, 0.1) - 1, 0)
        return drops
