"""Blame by reconstruction: how much of a statistic would go if one sensor were put right."""

import numpy as np

from plantwatch_agent.model.arrays import Floats, Floats32
from plantwatch_agent.model.estimate import fill_hole, plan_hole
from plantwatch_agent.model.monitor import Monitor, assess

SHORTLIST = 8  # sensors tried against the kernel for each row


class Blame:
    """Each method gives (rows, sensors): larger is more to blame, comparable within a row."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        ellipsoid = monitor.ellipsoid
        stiffness = ellipsoid.axes**2 @ (ellipsoid.precisions - ellipsoid.rest) + ellipsoid.rest
        self._play: Floats = 1 / stiffness

    def linear(self, deviations: Floats) -> Floats:
        """(Σ⁻¹x)ᵢ² / (Σ⁻¹)ᵢᵢ: the drop in Mahalanobis distance when sensor i is corrected."""
        pull = self._monitor.ellipsoid.pull(deviations)
        drops: Floats = pull * pull * self._play
        return drops

    def dynamic(self, errors: Floats32) -> Floats:
        """The same for whitened prediction errors (rows, rank)."""
        effects = self._monitor.ellipsoid.axes @ self._monitor.dynamics.filters[0]
        drops: Floats = (errors @ effects.T) ** 2 / (np.vecdot(effects, effects) + 1e-12)
        return drops

    def curved(self, standard: Floats, deviations: Floats) -> Floats:
        """The drop in T² and SPE, over their limits, when a sensor is estimated as if missing."""
        monitor = self._monitor
        before = self._size(standard)
        drops = np.zeros_like(standard)
        tried = self._shortlist(standard, deviations)
        for sensor in np.unique(tried):
            rows = np.flatnonzero((tried == sensor).any(axis=1))
            hole = plan_hole(monitor, np.arange(standard.shape[1]) == sensor)
            after = self._size(fill_hole(monitor, hole, standard[rows]))
            # In ratios, since one correction that leaves a healthy row beats any that does not.
            drops[rows, sensor] = np.maximum(before[rows] / after - 1, 0)
        # Where no one sensor helps, the linear ranking decides.
        linear = self.linear(deviations)
        return drops + 1e-3 * linear / (linear.max(axis=1, keepdims=True) + 1e-12)

    def _size(self, standard: Floats) -> Floats:
        limits = self._monitor.limits
        ratios = assess(self._monitor, standard).statistics / (limits.t2, limits.spe)
        size: Floats = np.maximum(ratios.max(axis=1), 0.1)
        return size

    def _shortlist(self, standard: Floats, deviations: Floats) -> Floats:
        """(rows, at most SHORTLIST) sensors: the linear suspects, and those the kernel pulls at."""
        if standard.shape[1] <= SHORTLIST:
            return np.broadcast_to(np.arange(standard.shape[1]), standard.shape)
        kpca = self._monitor.kpca
        inputs = kpca.inputs(standard)
        similar = kpca.kernel.against(inputs, kpca.landmarks)
        scores = similar @ kpca.weights + kpca.offsets
        scores[:, -1] = -0.5
        votes = similar * (scores @ kpca.weights.T)
        landmarks = kpca.landmarks[:-2].T * (kpca.kernel.width / 2)
        slope = (votes @ landmarks - votes.sum(axis=1, keepdims=True) * inputs) @ kpca.metric.T
        pulled = slope**2 / (np.vecdot(kpca.metric, kpca.metric) + 1e-12)
        half = SHORTLIST // 2
        return np.hstack(
            [np.argsort(-of, axis=1)[:, :half] for of in (pulled, self.linear(deviations))]
        )
