"""Blame by reconstruction: how much of a statistic would go if one sensor were put right."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats, Ints
from plantwatch_agent.model.dynamics import MEMORY, SMOOTHING, Motion, prediction_errors
from plantwatch_agent.model.estimate import places
from plantwatch_agent.model.monitor import Assessment, KernelPca, Monitor, Reals, assess

SHORTLIST = 3  # sensors tried against the kernel for each row
CELLS = 1 << 16  # distances held at once
TINY = 1e-12
_BACK = np.arange(MEMORY)
_FADING = ((1 - SMOOTHING) ** _BACK).astype(np.float32)


class Working(NamedTuple):
    """Everything computed on the way to a block's scores."""

    seen: Assessment
    missing: Bools | None  # (rows, sensors)
    static: Floats  # (rows,) the index by T² and SPE alone
    motion: Motion
    indices: Floats  # (rows,) `index`, a name that tuples have taken


class Verdict(NamedTuple):
    blame: Floats  # (rows, sensors) comparable within a row; -1 for a missing sensor
    dynamic: Bools  # (rows,) only `dynamic` speaks: when T² or SPE exceeds too, that is the cause
    pattern: Bools  # (rows,) the sensors agree with each other, and have gone too far together


class Judge:
    """What it works out in advance waits for the first exceedance that needs it."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    @cached_property
    def _effects(self) -> Reals:
        """(rank, sensors) the direction in which each sensor moves the whitened error."""
        effects: Reals = self._monitor.ellipsoid.axes @ self._monitor.dynamics.filters[0]
        effects /= np.sqrt(np.vecdot(effects, effects) + TINY)[:, None]
        return effects.T

    @cached_property
    def _curve(self) -> "_Curve":
        return _Curve(self._monitor.kpca)

    def __call__(self, work: Working, rows: Ints) -> Verdict:
        seen, static = work.seen, work.static[rows]
        blame = seen.drops[rows]
        dynamic = (static <= 1) & (work.indices[rows] > static)
        leading = seen.linear[rows, 0] / self._monitor.limits.t2
        pattern = (static > 1) & (leading >= static)
        if np.count_nonzero(pattern):
            blame[pattern] = seen.deviations[rows[pattern]] ** 2
        if self._monitor.curved and np.count_nonzero(bent := ~(dynamic | pattern)):
            blame[bent] = self._curved(seen, rows[bent], static[bent])
        if np.count_nonzero(dynamic):
            blame[dynamic] = self._recent(work.motion, rows[dynamic])
        if work.missing is not None:
            blame[work.missing[rows]] = -1
        return Verdict(blame, dynamic, pattern)

    def _recent(self, motion: Motion, rows: Ints) -> Reals:
        """Blame for errors or for levels, summed over the rows that `dynamic` remembers."""
        monitor = self._monitor
        ellipsoid, lags = monitor.ellipsoid, monitor.lags
        # Row r of the block is row MEMORY + lags + r of `along`.
        recent = rows[:, None] + (MEMORY + lags) - _BACK
        needed = np.zeros(len(motion.along), bool)
        needed[recent] = True
        numbers = needed.nonzero()[0]
        along = [motion.along[numbers - lag] for lag in range(lags + 1)]
        sudden = (prediction_errors(monitor.dynamics.filters, along) @ self._effects) ** 2
        pull = ellipsoid.pull(along[0] @ ellipsoid.axes.T, along[0])
        blame = np.maximum(sudden, ellipsoid.drops(pull))
        blame *= np.minimum(1, monitor.dynamics.ceiling / (blame.max(axis=1, keepdims=True) + TINY))
        weights = _FADING[None]
        if motion.ages is not None:
            weights = weights * (motion.ages[rows, None] - _BACK >= lags)
        total: Reals = (weights[:, None] @ blame[numbers.searchsorted(recent)])[:, 0]
        return total

    def _curved(self, seen: Assessment, rows: Ints, before: Floats) -> Floats:
        """By how many times T² and SPE fall when a sensor is moved onto the curve."""
        monitor = self._monitor
        linear, standard = seen.drops[rows], seen.standard[rows]
        tried, moves = self._curve.shortlist(standard, linear.argmax(axis=1))
        cells, sensor = np.arange(tried.size), tried.ravel()
        row, moves = cells // tried.shape[1], moves.ravel()
        if not self._curve.sees_all:  # a sensor that the kernel does not see moves linearly
            pull = monitor.ellipsoid.pull(seen.deviations[rows], seen.along[rows])
            straight = -(pull * monitor.ellipsoid.play)[row, sensor]
            moves = np.where(self._curve.sees[sensor], moves, straight)
        corrected = standard[row]
        corrected[cells, sensor] += moves
        after = monitor.static_index(assess(monitor, corrected).statistics)
        # Where no one sensor helps, the linear ranking decides.
        falls: Floats = 1e-3 * linear / (linear.max(axis=1, keepdims=True) + TINY)
        falls[row, sensor] += np.maximum(before[row] / np.maximum(after, 0.1) - 1, 0)
        return falls


class _Curve:
    """The landmarks, and how near to them a row can come by moving one sensor."""

    def __init__(self, kpca: KernelPca) -> None:
        self._kpca, self._landmarks = kpca, places(kpca)
        self._lengths = np.vecdot(self._landmarks, self._landmarks)
        self.sees: Bools = np.any(kpca.metric, axis=1)  # (sensors,)
        self.sees_all = bool(self.sees.all())
        self._sensors = np.flatnonzero(self.sees)
        # How far, and in which direction, each of those moves the kernel's inputs.
        self._gains = np.linalg.norm(kpca.metric[self._sensors], axis=1) + TINY
        self._directions = kpca.metric[self._sensors] / self._gains[:, None]
        self._theirs = self._directions @ self._landmarks.T

    def shortlist(self, standard: Floats, suspects: Ints) -> tuple[Ints, Floats]:
        """Sensors worth trying, and the move of each that comes nearest a landmark: (rows, few).

        They are those that come nearest, and each row's linear suspect.
        """
        inputs, sensors = self._kpca.inputs(standard), self._sensors
        distances = self._lengths - 2 * inputs @ self._landmarks.T
        ours, each = inputs @ self._directions.T, np.arange(len(sensors))
        gaps, moves = np.full(standard.shape, np.inf), np.zeros(standard.shape)
        step = max(1, CELLS // self._theirs.size)
        for first in range(0, len(standard), step):
            some = slice(first, first + step)
            left = distances[some, None] - (self._theirs - ours[some, :, None]) ** 2
            nearest = left.argmin(axis=2)
            gaps[some, sensors] = left[np.arange(len(left))[:, None], each, nearest]
            moves[some, sensors] = (self._theirs[each, nearest] - ours[some]) / self._gains
        row = np.arange(len(standard))
        gaps[row, suspects] = -np.inf
        tried = gaps.argsort(axis=1)[:, :SHORTLIST]
        return tried, moves[row[:, None], tried]
