"""Blame by reconstruction: how much of a statistic would go if one sensor were put right."""

from typing import NamedTuple

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats, Ints
from plantwatch_agent.model.dynamics import MEMORY, SMOOTHING, Motion, prediction_errors
from plantwatch_agent.model.estimate import places
from plantwatch_agent.model.monitor import Assessment, Monitor, assess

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
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        # (sensors, inputs) from a move of the kernel's inputs to each sensor's nearest move
        metric = monitor.kpca.metric[:, : None if monitor.curved else 0]
        self._reach = metric / (np.vecdot(metric, metric)[:, None] + TINY)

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

    def _recent(self, motion: Motion, rows: Ints) -> Floats:
        """Blame for errors or for levels, summed over the rows that `dynamic` remembers."""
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

    def _curved(self, seen: Assessment, rows: Ints, before: Floats) -> Floats:
        """By how many times T² and SPE fall when a sensor is moved onto the curve."""
        monitor = self._monitor
        linear, standard = seen.drops[rows], seen.standard[rows]
        tried, moves = self._shortlist(standard, linear)
        row, sensor = np.arange(tried.size) // tried.shape[1], tried.ravel()
        # A sensor that the kernel does not see gets the linear correction.
        pull = monitor.ellipsoid.pull(seen.deviations[rows], seen.along[rows])
        straight = -(pull * monitor.ellipsoid.play)[row, sensor]
        corrected, cells = standard[row], (np.arange(len(row)), sensor)
        corrected[cells] += np.where(self._reach[sensor].any(axis=1), moves.ravel(), straight)
        after = monitor.static_index(assess(monitor, corrected).statistics)
        # Where no one sensor helps, the linear ranking decides.
        falls: Floats = 1e-3 * linear / (linear.max(axis=1, keepdims=True) + TINY)
        falls[row, sensor] += np.maximum(before[row] / np.maximum(after, 0.1) - 1, 0)
        return falls

    def _shortlist(self, standard: Floats, linear: Floats) -> tuple[Ints, Floats]:
        """Sensors worth trying, and the move of each that comes nearest a landmark: (rows, few).

        They are those that come nearest, and the first linear suspect.
        """
        kpca = self._monitor.kpca
        landmarks, inputs = places(kpca), kpca.inputs(standard)
        distances = np.vecdot(landmarks, landmarks) - 2 * inputs @ landmarks.T
        sensors = np.flatnonzero(self._reach.any(axis=1))
        directions = kpca.metric[sensors] * np.linalg.norm(
            self._reach[sensors], axis=1, keepdims=True
        )
        theirs, ours = directions @ landmarks.T, inputs @ directions.T
        gaps, moves = np.full(standard.shape, np.inf), np.zeros(standard.shape)
        step = max(1, CELLS // theirs.size)
        for first in range(0, len(standard), step):
            some = slice(first, first + step)
            left = distances[some, None] - (theirs - ours[some, :, None]) ** 2
            nearest = left.argmin(axis=2)
            gaps[some, sensors] = np.take_along_axis(left, nearest[:, :, None], axis=2)[:, :, 0]
            moves[some, sensors] = np.vecdot(
                landmarks[nearest] - inputs[some, None], self._reach[sensors]
            )
        row = np.arange(len(standard))
        gaps[row, linear.argmax(axis=1)] = -np.inf
        tried = np.argsort(gaps, axis=1)[:, :SHORTLIST]
        return tried, moves[row[:, None], tried]
