"""Fits the linear model: the centre of each mode, and the ellipsoid of scatter about it."""

from dataclasses import dataclass

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats
from plantwatch_agent.model.monitor import Ellipsoid, Modes
from plantwatch_trainer.monitor.sample import FOLDS, Sample

MOST_AXES = 256
PATTERN_VARIANCE = 0.7  # an axis with this much of one sensor's variance is a known pattern
RIDGES = np.append(0, np.logspace(-5, 0, 16))


@dataclass(frozen=True)
class Scatter:
    axes: Floats  # (sensors, rank) widest first
    variances: Floats  # (rank,)
    rest: float  # the variance in each direction outside the axes

    @property
    def outside(self) -> int:
        return self.axes.shape[0] - self.axes.shape[1]

    def ellipsoid(self, ridge: float, patterns: int) -> Ellipsoid:
        precisions = 1 / (self.variances + ridge)
        leading = np.arange(len(precisions)) < patterns
        split = np.column_stack([precisions * leading, precisions * ~leading])
        return Ellipsoid(
            self.axes, precisions, 1 / (self.rest + ridge) if self.outside else 0.0, split
        )

    def patterns(self) -> int:
        return max(1, np.count_nonzero(self.variances > PATTERN_VARIANCE))


def measure_scatter(sample: Sample, rows: Bools) -> Scatter:
    deviations = sample.deviations(rows)[rows]
    count, sensors = deviations.shape
    stacked = np.vstack([deviations / np.sqrt(count), sample.wander])
    if sensors <= MOST_AXES:
        variances, axes = np.linalg.eigh(stacked.T @ stacked + np.diag(sample.noise))
        return Scatter(np.ascontiguousarray(axes[:, ::-1]), variances[::-1], 0.0)
    # The same in every fold, and few enough that each axis is estimated from several rows.
    rank = min(MOST_AXES, len(rows) // 3)
    if len(stacked) < sensors:
        axes = np.linalg.qr(
            stacked.T @ np.linalg.eigh(stacked @ stacked.T)[1][:, : -rank - 1 : -1]
        ).Q
    else:
        axes = np.linalg.eigh(stacked.T @ stacked)[1][:, : -rank - 1 : -1].copy()
    variances = ((stacked @ axes) ** 2).sum(axis=0) + sample.noise @ axes**2
    rest = (np.vdot(stacked, stacked) + sample.noise.sum() - variances.sum()) / (sensors - rank)
    return Scatter(axes, variances, float(rest))


def choose_ridge(sample: Sample, scatters: list[Scatter]) -> float:
    """The variance to add in every direction, by the likelihood of each fold's held-out rows."""
    costs = np.zeros(len(RIDGES))
    for fold, scatter in zip(range(FOLDS), scatters, strict=True):
        fitted, held = sample.split(fold)
        deviations = sample.deviations(fitted)[held]
        seen = ((deviations @ scatter.axes) ** 2).mean(axis=0)
        variances = scatter.variances + RIDGES[:, None]
        costs += (seen / variances + np.log(variances)).sum(axis=1)
        if scatter.outside:
            outside = np.vdot(deviations, deviations) / len(deviations) - seen.sum()
            costs += outside / (scatter.rest + RIDGES) + scatter.outside * np.log(
                scatter.rest + RIDGES
            )
    return float(RIDGES[costs.argmin()])


def place_modes(centres: Floats, ellipsoid: Ellipsoid) -> Modes | None:
    if len(centres) == 1:
        return None
    pulls = ellipsoid.pull(centres)
    return Modes(centres, pulls.T.copy(), np.vecdot(centres, pulls) / 2)
