"""Estimates of missing sensors: the values that make the rest of the row look most healthy."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats, Ints
from plantwatch_agent.model.monitor import KernelPca, Monitor, Reals, assess, standardise

DESCENTS = 4  # steps down the kernel's SPE, from the nearest landmark
BLOCK = 1024  # rows compared with the landmarks at once
REMEMBERED_HOLES = 12


@dataclass(frozen=True)
class Hole:
    """What can be worked out once for a set of missing sensors."""

    columns: Ints  # (missing,)
    regression: Floats  # (sensors, missing) from deviations, with 0 in the hole, to its likeliest
    uncertainty: Floats  # (missing, missing) the covariance of that estimate's error
    reach: Reals | None  # (inputs, missing) from a move of the kernel's inputs to the sensors'


def patterns(missing: Bools) -> Iterator[tuple[bytes, Ints | slice]]:
    """Each different row of `missing` (rows, sensors) that has a hole, and where it occurs."""
    if len(missing) == 1 or (missing == missing[0]).all():
        if np.count_nonzero(missing[0]):
            yield missing[0].tobytes(), slice(None)
        return
    rows = np.flatnonzero(missing.any(axis=1))
    packed = np.packbits(missing[rows], axis=1)
    order = np.lexsort(packed.T)
    changes = (packed[order[1:]] != packed[order[:-1]]).any(axis=1)
    for group in np.split(rows[order], np.flatnonzero(changes) + 1):
        yield missing[group[0]].tobytes(), group


def _downhill(kpca: KernelPca, standard: Floats) -> Floats:
    """A step (rows, inputs) that lowers an RBF kernel's SPE.

    It is the fixed-point step towards a pre-image (Mika and others 1999): to the mean of the
    landmarks, each weighted by its part in the row's projection.
    """
    inputs = kpca.inputs(standard)
    similar = kpca.kernel.against(inputs, kpca.landmarks)
    scores = similar @ kpca.weights + kpca.offsets
    scores[:, -1] = -0.5
    votes = similar * (scores @ kpca.weights.T)
    total = votes.sum(axis=1, keepdims=True)
    # Far from every landmark the votes vanish, and the row stays where it is.
    step: Floats = (votes @ places(kpca) - total * inputs) / np.maximum(total, 0.1)
    return step


def places(kpca: KernelPca) -> Reals:
    """An RBF kernel's landmarks (landmarks, inputs), as they were before `prepare`."""
    landmarks: Reals = kpca.landmarks[:-2].T * (kpca.kernel.width / 2)
    return landmarks


class Holes:
    """Fills holes, remembering the plans for the latest few patterns."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self.plan = lru_cache(REMEMBERED_HOLES)(self._plan)

    def fill(self, standard: Floats, missing: Bools) -> None:
        """Estimate the `missing` cells of standardised rows (rows, sensors), in place."""
        for pattern, rows in patterns(missing):
            standard[rows] = self.filled(standard[rows], pattern)

    def filled(self, standard: Floats, pattern: bytes) -> Floats:
        """A copy of standardised rows, with the same sensors estimated in each."""
        hole, filled = self.plan(pattern), standard.copy()
        filled[:, hole.columns] = 0
        filled[:, hole.columns] = filled @ hole.regression
        if modes := self._monitor.modes:
            # Each mode moves the estimate by a fixed amount. Take the mode that then fits best.
            shifts = np.zeros_like(modes.centres)
            shifts[:, hole.columns] = (
                modes.centres[:, hole.columns] - modes.centres @ hole.regression
            )
            fit = filled @ modes.pulls - modes.offsets + np.vecdot(shifts, modes.pulls.T) / 2
            filled += shifts[fit.argmax(axis=1)]
        for first in range(0, len(filled), BLOCK):
            self._bend(filled[first : first + BLOCK], hole)
        return filled

    def _bend(self, rows: Floats, hole: Hole) -> None:
        """Move linear estimates onto the plant's curves, in place."""
        formulas, straight = self._monitor.formulas, rows[:, hole.columns]
        if hole.reach is not None:
            self._onto_curve(rows, hole.columns, hole.reach)
        if formulas and (used := formulas.uses[hole.columns].any(axis=1)).any():
            columns, follow = hole.columns[used], hole.uncertainty[:, used]
            precision, moved = np.linalg.inv(follow[used]).astype(float), rows.copy()
            settled = formulas.settle(
                rows, np.tile(columns, (len(rows), 1)), straight[:, used], precision
            )
            # The other estimates move with these, as the linear model has it.
            moved[:, hole.columns] += (settled - rows[:, columns]) @ precision @ follow.T
            both = assess(self._monitor, np.vstack([rows, moved])).statistics
            before, after = np.split(self._monitor.static_index(both), 2)
            better = after < 0.99 * before  # rounding must not decide a tie
            rows[better] = moved[better]

    def _onto_curve(self, rows: Floats, columns: Ints, reach: Reals) -> None:
        """A linear estimate falls inside a curve. Go to the nearest landmark, then downhill."""
        kpca = self._monitor.kpca
        landmarks, inputs = places(kpca), kpca.inputs(rows)
        visible = landmarks - landmarks @ reach @ kpca.metric[columns]
        nearest = (inputs @ visible.T - np.vecdot(visible, visible) / 2).argmax(axis=1)
        rows[:, columns] += (landmarks[nearest] - inputs) @ reach
        for _ in range(DESCENTS):
            rows[:, columns] += _downhill(kpca, rows) @ reach

    def _plan(self, pattern: bytes) -> Hole:
        monitor, columns = self._monitor, np.flatnonzero(np.frombuffer(pattern, bool))
        selector = np.zeros((len(columns), len(pattern)))
        selector[np.arange(len(columns)), columns] = 1
        precision = monitor.ellipsoid.pull(
            selector, monitor.ellipsoid.axes[columns].astype(np.float64)
        )
        uncertainty = np.linalg.inv(precision[:, columns])
        metric = monitor.kpca.metric[columns].astype(np.float64)
        reach = np.linalg.pinv(metric) if monitor.curved and metric.any() else None
        return Hole(columns, selector.T - precision.T @ uncertainty, uncertainty, reach)


def estimate_missing(monitor: Monitor, values: Floats) -> Floats:
    """`values` (rows, sensors) with each NaN estimated from its row; itself if there is none."""
    missing = np.isnan(values)
    if not missing.any():
        return values
    standard = standardise(monitor, values)
    Holes(monitor).fill(standard, missing)
    return np.where(missing, standard * monitor.unit + monitor.mean, values)
