"""Kernel PCA on Nyström landmarks. It needs only sums over rows, so rows can come in chunks."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh, lapack

from plantwatch_agent.model.arrays import Floats
from plantwatch_agent.model.kernels import Kernel
from plantwatch_agent.model.monitor import KernelPca
from plantwatch_trainer.nystrom import inverse_root

BLOCK = 4096  # rows whose kernel values are held at once
WELL_CONDITIONED = 1e-3  # least eigenvalue of the landmarks' kernel matrix, over its diagonal


@dataclass(frozen=True)
class Spectrum:
    """The principal components of the rows' features, largest first."""

    kernel: Kernel
    metric: Floats  # (sensors, inputs)
    landmarks: Floats  # as `kernel.prepare` gives them
    weights: Floats  # (landmarks, components) from kernel values to uncentred scores
    centre: Floats  # (components,) the mean of those
    mean_weights: Floats  # (landmarks,) from kernel values to μᵀz, with μ the mean feature
    mean_length: float  # |μ|²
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
        weights = np.column_stack([self.weights[:, :count], zeros, -2 * self.mean_weights])
        offsets = np.append(-self.centre[:count], [0, self.mean_length])
        totals = np.zeros((2, count + 2))
        totals[0, :count], totals[1, :count] = 1 / np.maximum(self.variances[:count], 1e-12), -1
        spe_only = np.array([0.0, 1.0])
        return KernelPca(
            self.kernel, self.metric, self.landmarks, weights, offsets, totals, spe_only
        )


def _root(gram: Floats) -> tuple[Floats, bool]:
    """R with Rᵀ·gram·R = I, and whether `gram` is well conditioned: Cholesky's then serves."""
    least = WELL_CONDITIONED * gram.diagonal().max()
    _, failed = lapack.dpotrf(gram - least * np.eye(len(gram)))
    if failed:
        return inverse_root(gram), False
    return lapack.dtrtri(lapack.dpotrf(gram)[0])[0], True


def _leading(covariance: Floats, most: int | None) -> tuple[Floats, Floats]:
    """Variances, largest first, and their axes."""
    size, variances = len(covariance), np.empty(0)
    if most and 4 * most <= size:  # for more than that, finding all is quicker
        variances, axes = eigh(covariance, subset_by_index=(size - most, size - 1))
    if len(variances) != most:  # LAPACK can also come back short where many are equal
        variances, axes = np.linalg.eigh(covariance)
    return np.maximum(variances[::-1], 0), axes[:, ::-1]


def decompose(
    kernel: Kernel,
    metric: Floats,
    landmarks: Floats,
    chunks: Iterable[Floats],
    most: int | None = None,
) -> Spectrum:
    """From `landmarks` (count, inputs) and chunks of standardised rows (rows, sensors).

    It finds every component, or at `most` so many.
    """
    prepared = kernel.prepare(landmarks)
    gram = kernel.against(landmarks, prepared)
    # Sums about a rough mean lose nothing to cancellation.
    rough = gram.mean(axis=0)
    root, conditioned = _root(gram)
    tame = conditioned and kernel.name == "rbf" and np.abs(prepared).max() < 10  # fit for float32
    count, diagonal, sums, products = 0, 0.0, np.zeros(len(gram)), np.zeros_like(gram)
    for chunk in chunks:
        precision = np.float32 if tame and len(chunk) > BLOCK else np.float64
        against, shift = prepared.astype(precision), rough.astype(precision)
        for first in range(0, len(chunk), BLOCK):
            inputs = (chunk[first : first + BLOCK] @ metric).astype(precision)
            similar = kernel.against(inputs, against)
            similar -= shift
            count += len(inputs)
            diagonal += float(kernel.diagonal(inputs).sum())
            sums += np.ones(len(inputs), precision) @ similar
            products += similar.T @ similar
    mean = sums / count
    covariance = root.T @ (products - count * np.outer(mean, mean)) @ root / max(count - 1, 1)
    variances, axes = _leading(covariance, most)
    weights = root @ axes
    # Signs are fixed by each component's largest score among the landmarks.
    scores = (gram - rough - mean) @ weights
    weights *= np.where(scores.max(axis=0) >= -scores.min(axis=0), 1, -1)
    centre, feature = (mean + rough) @ weights, (mean + rough) @ root
    length = float(feature @ feature)
    total = (diagonal / count - length) * count / max(count - 1, 1)
    return Spectrum(
        kernel, metric, prepared, weights, centre, root @ feature, length, variances, total
    )
