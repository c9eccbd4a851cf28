"""Held-out predictions of the kernel methods, at little more than the cost of one fit a fold.

View and landmarks are fitted inside each fold, so nothing of a held-out block leaks into them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plantwatch_agent.model.arrays import Floats
from plantwatch_agent.model.soft import Mixture
from plantwatch_trainer.soft.features import Kernels, Sums, kernels_of, pick_landmarks, sum_features
from plantwatch_trainer.soft.folds import Fold
from plantwatch_trainer.soft.samples import Samples
from plantwatch_trainer.soft.view import fit_view


class Split(NamedTuple):
    """One fold, seen through its own view."""

    u: Floats  # (training rows, directions)
    y: Floats
    landmarks: Floats
    held_out: Floats  # (test rows, directions)


def make_splits(
    samples: Samples, folds: Sequence[Fold], view: tuple[float, int], landmarks: int, seed: int
) -> list[Split]:
    """`view` is the whitening and the focus."""
    splits = []
    for fold in folds:
        train = samples[fold.train]
        project = fit_view(train.x, train.y, *view)
        u = project(train.x)
        chosen = pick_landmarks(u, landmarks, seed)
        splits.append(Split(u, train.y, chosen, project(samples.x[fold.test])))
    return splits


class Validation:
    """Remembers each fold's sums, so that only a new kernel costs a pass over the rows."""

    def __init__(self, splits: Sequence[Split]) -> None:
        self._splits = splits
        self._known: dict[Kernels, list[tuple[Sums, Floats]]] = {}

    def kpls(self, mixture: Mixture, components: int) -> Floats:
        """Predictions (samples, components) with 1, 2, … components."""
        folds = self._sums(kernels_of(mixture))
        return np.vstack([z @ sums.kpls(mixture, components) + sums.level for sums, z in folds])

    def lssvm(self, mixture: Mixture, gamma: float, among: Kernels | None = None) -> Floats:
        """Predictions (samples,). `among` names a wider set of kernels whose sums to use."""
        folds = self._sums(among or kernels_of(mixture))
        return np.concatenate([z @ sums.lssvm(mixture, gamma) + sums.level for sums, z in folds])

    def _sums(self, kernels: Kernels) -> list[tuple[Sums, Floats]]:
        if kernels not in self._known:
            self._known[kernels] = []
            for split in self._splits:
                sums = sum_features(kernels, split.landmarks, split.u, split.y)
                self._known[kernels].append((sums, sums.centred(split.held_out)))
        return self._known[kernels]
