"""Kernel regression on Nyström features, by sums that serve many settings at once.

A weighted sum of kernels has the kernels' features side by side, each scaled by the root of its
weight. So one set of sums serves every weighting, every γ and every number of components.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.linalg import lapack

from plantwatch_agent.model.arrays import Floats
from plantwatch_agent.model.kernels import Kernel, KernelName
from plantwatch_agent.model.soft import Mixture, Term
from plantwatch_trainer.nystrom import choose_landmarks
from plantwatch_trainer.soft.pls import pls_path

Kernels: TypeAlias = tuple[Kernel, ...]

CUTOFF = 1e-13  # wide kernels hold their curvature in very small eigenvalues
OVERHANG = 0.15
CHUNK_ROWS = 1024
LANDMARK_POOL = 3000


def kernels_of(mixture: Mixture) -> Kernels:
    """The kernels that have weight, for rows whose mean squared length is 1."""
    kernels = Kernel("rbf", mixture.width), Kernel("polynomial"), Kernel("linear")
    return tuple(kernel for kernel in kernels if weight_of(mixture, kernel.name) > 0)


def weight_of(mixture: Mixture, name: KernelName) -> float:
    return float(getattr(mixture, name))


def pick_landmarks(u: Floats, count: int, seed: int) -> Floats:
    """Rows of u (n, directions) that cover it. The same ones serve every kernel."""
    if len(u) <= count:
        return u
    rng = np.random.default_rng(seed)
    pool = u[rng.permutation(len(u))[: max(LANDMARK_POOL, 2 * count)]]
    return pool[choose_landmarks(Kernel("rbf", 1.0), pool, count, rng)]


@dataclass(frozen=True)
class Basis:
    """Maps rows to the features of several kernels, side by side."""

    kernels: Kernels
    landmarks: Floats  # (m, directions)
    roots: tuple[Floats, ...]  # each kernel's (m, rank); the linear one needs no landmarks
    low: Floats  # (directions,) kernels see nothing beyond these
    high: Floats

    def __call__(self, u: Floats) -> Floats:
        """(n, directions) -> (n, features)"""
        held = np.clip(u, self.low, self.high)
        return np.hstack(
            [
                u if kernel.name == "linear" else kernel(held, self.landmarks) @ root
                for kernel, root in zip(self.kernels, self.roots, strict=True)
            ]
        )

    def scales(self, mixture: Mixture) -> Floats:
        """(features,) what to multiply each by for this weighting of the kernels."""
        weights = [weight_of(mixture, kernel.name) for kernel in self.kernels]
        return np.repeat(np.sqrt(weights), [root.shape[1] for root in self.roots])

    def by_kernel(self, features: Floats) -> list[Floats]:
        """(..., features) cut into each kernel's part."""
        return np.split(features, np.cumsum([root.shape[1] for root in self.roots])[:-1], axis=-1)

    def unfold(self, coefficients: Floats) -> tuple[tuple[Term, ...], Floats]:
        """Coefficients of features (features,) as kernel terms and slopes (directions,)."""
        terms, slopes = [], np.zeros(len(self.low))
        parts = self.by_kernel(coefficients)
        for kernel, root, part in zip(self.kernels, self.roots, parts, strict=True):
            if kernel.name == "linear":
                slopes = part
            else:
                terms.append(Term(kernel, root @ part))
        return tuple(terms), slopes


@dataclass(frozen=True)
class Sums:
    """Centred cross-products of a basis's features z and a target y."""

    basis: Basis
    mean: Floats  # (features,)
    gram: Floats  # (features, features) ZᵀZ
    cross: Floats  # (features,) Zᵀy
    level: float  # the target's mean

    def centred(self, u: Floats) -> Floats:
        """New rows' features (n, features), centred with the training means."""
        return self.basis(u) - self.mean

    def lssvm(self, mixture: Mixture, gamma: float) -> Floats:
        """Coefficients (features,). On landmarks an LS-SVM is ridge with a free intercept."""
        scales = self.basis.scales(mixture)
        used = scales > 0
        matrix = self.gram.copy() if used.all() else self.gram[np.ix_(used, used)]
        coefficients = np.zeros(len(scales))
        coefficients[used] = solve_ridge(matrix, 1 / (gamma * scales[used] ** 2), self.cross[used])
        return coefficients

    def lssvm_path(self, mixture: Mixture, gammas: Floats) -> Floats:
        """Coefficients (features, gammas)."""
        return np.column_stack([self.lssvm(mixture, gamma) for gamma in gammas])

    def kpls(self, mixture: Mixture, components: int) -> Floats:
        """Coefficients (features, components) with 1, 2, … components."""
        scales = self.basis.scales(mixture)
        gram = self.gram * scales * scales[:, None]
        return pls_path(gram.dot, self.cross * scales, components).coefficients * scales[:, None]


def solve_ridge(matrix: Floats, penalty: Floats | float, right: Floats) -> Floats:
    """(matrix + diag(penalty))⁻¹·right, overwriting the matrix. Zeros if it cannot be solved."""
    # The floor keeps rounding from making the matrix indefinite.
    matrix.flat[:: len(matrix) + 1] += np.maximum(penalty, 1e-13 * matrix.diagonal().max())
    _, solution, failed = lapack.dposv(matrix.T, right, lower=1, overwrite_a=1)
    return np.zeros(len(right)) if failed else np.asarray(solution)


def trusted_range(u: Floats) -> tuple[Floats, Floats]:
    """How far kernels may extrapolate from rows u (n, directions): low and high."""
    low, high = u.min(axis=0), u.max(axis=0)
    return low - OVERHANG * (high - low), high + OVERHANG * (high - low)


def make_basis(kernels: Kernels, landmarks: Floats, low: Floats, high: Floats) -> Basis:
    roots = tuple(
        np.eye(len(low)) if k.name == "linear" else _inverse_factor(k(landmarks, landmarks))
        for k in kernels
    )
    return Basis(kernels, landmarks, roots, low, high)


def _inverse_factor(gram: Floats) -> Floats:
    """R (m, rank) with Rᵀ·gram·R = I. A landmark that adds only rounding gets a row of zeros.

    Ridge and PLS do not care how features are rotated, and pivoted Cholesky is far quicker than
    an eigendecomposition.
    """
    factor, pivots, rank, _ = lapack.dpstrf(gram, tol=CUTOFF * gram.trace())
    root = np.zeros((len(gram), rank))
    root[pivots[:rank] - 1] = lapack.dtrtri(np.triu(factor[:rank, :rank]))[0]
    return root


def sum_features(kernels: Kernels, landmarks: Floats, u: Floats, y: Floats) -> Sums:
    """Add up the sums over rows u (n, directions) and y (n,), a chunk at a time."""
    basis = make_basis(kernels, landmarks, *trusted_range(u))
    # Summing about a rough mean keeps a wide kernel's large constant part from swamping the rest.
    rough = basis(u[:: max(1, len(u) // 32)]).mean(axis=0)
    level = float(y.mean())
    total, cross = np.zeros((2, len(rough)))
    gram = np.zeros((len(rough), len(rough)))
    for start in range(0, len(u), CHUNK_ROWS):
        z = basis(u[start : start + CHUNK_ROWS])
        z -= rough
        total += z.sum(axis=0)
        gram += z.T @ z
        cross += (y[start : start + CHUNK_ROWS] - level) @ z
    gram -= np.outer(total, total / len(u))
    return Sums(basis, rough + total / len(u), gram, cross, level)
