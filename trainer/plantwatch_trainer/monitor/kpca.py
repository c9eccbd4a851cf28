"""Kernel PCA on Nyström landmarks. It needs only sums over rows, so rows can come in chunks."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from plantwatch_agent.model.arrays import Floats
from plantwatch_agent.model.kernels import Kernel
from plantwatch_agent.model.monitor import KernelPca
from plantwatch_trainer.nystrom import inverse_root

BLOCK = 2048  # rows whose kernel values are held at once
ROUNDING = 2e-5  # float32 is used if it moves a typical statistic by less than this share


@dataclass(frozen=True)
class Spectrum:
    """Every principal component of the rows' features, largest first."""

    kernel: Kernel
    metric: Floats  # (sensors, inputs)
    landmarks: Floats  # as `kernel.prepare` gives them
    weights: Floats  # (landmarks, components) from kernel values to uncentred scores
    centre: Floats  # (components,) the mean μ of those
    variances: Floats  # (components,)
    total: float  # the variance in feature space, with what the landmarks miss

    @property
    def rank(self) -> int:
        """How many components have any variance."""
        return max(1, int(np.count_nonzero(self.variances > 1e-9 * self.variances[0])))

    def errors(self, standard: Floats, counts: list[int]) -> Floats:
        """SPE (rows, counts) with each of the ascending `counts` of components."""
        kpca = self.keep(counts[-1])
        scores = kpca.scores(kpca.inputs(standard))
        whole = kpca.kernel.diagonal(kpca.inputs(standard)) + scores[:, -1]
        kept = np.arange(scores.shape[1] - 2)[:, None] < counts
        errors: Floats = whole[:, None] - scores[:, :-2] ** 2 @ kept
        return errors

    def count_explaining(self, share: float) -> int:
        return int(np.searchsorted(np.cumsum(self.variances), share * self.total)) + 1

    def keep(self, components: int) -> KernelPca:
        """The model with the leading components, or as many as have any variance."""
        count = min(components, self.rank)
        zeros = np.zeros(len(self.weights))
        weights = np.column_stack([self.weights[:, :count], zeros, -2 * self.weights @ self.centre])
        offsets = np.append(-self.centre[:count], [0, self.centre @ self.centre])
        totals = np.zeros((count + 2, 2))
        totals[:count, 0], totals[:count, 1] = 1 / np.maximum(self.variances[:count], 1e-12), -1
        spe_only = np.array([0.0, 1.0])
        return KernelPca(
            self.kernel, self.metric, self.landmarks, weights, offsets, totals, spe_only
        )


def decompose(
    kernel: Kernel, metric: Floats, landmarks: Floats, chunks: Iterable[Floats]
) -> Spectrum:
    """From `landmarks` (count, inputs) and chunks of standardised rows (rows, sensors)."""
    prepared = kernel.prepare(landmarks)
    gram = kernel.against(landmarks, prepared)
    # Sums about a rough mean lose nothing to cancellation.
    rough = gram.mean(axis=0)
    count, diagonal, sums, products = 0, 0.0, np.zeros(len(gram)), np.zeros_like(gram)
    for chunk in chunks:
        for first in range(0, len(chunk), BLOCK):
            inputs = chunk[first : first + BLOCK] @ metric
            similar = kernel.against(inputs, prepared)
            similar -= rough
            count += len(inputs)
            diagonal += kernel.diagonal(inputs).sum()
            sums += np.ones(len(inputs)) @ similar
            products += similar.T @ similar
    mean = sums / count
    root = inverse_root(gram)
    covariance = root.T @ (products - count * np.outer(mean, mean)) @ root / max(count - 1, 1)
    variances, axes = np.linalg.eigh(covariance)
    weights = root @ axes[:, ::-1]
    # Signs are fixed by each component's largest score among the landmarks.
    scores = (gram - rough - mean) @ weights
    weights *= np.where(scores.max(axis=0) >= -scores.min(axis=0), 1, -1)
    centre = (mean + rough) @ weights
    total = (diagonal / count - centre @ centre) * count / max(count - 1, 1)
    return Spectrum(
        kernel, metric, prepared, weights, centre, np.maximum(variances[::-1], 0), total
    )


def narrowed(kpca: KernelPca, standard: Floats) -> KernelPca:
    """In float32, at half the size and twice the speed, if these rows score the same that way."""
    if kpca.kernel.name != "rbf":  # the others can overflow it
        return kpca
    arrays = {key: value for key, value in vars(kpca).items() if key != "kernel"}
    narrow = replace(kpca, **{key: value.astype(np.float32) for key, value in arrays.items()})
    exact = kpca.statistics(standard)
    error = np.quantile(np.abs(narrow.statistics(standard) - exact), 0.99, axis=0)
    return narrow if (error < ROUNDING * exact.mean(axis=0)).all() else kpca
