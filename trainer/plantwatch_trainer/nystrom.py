"""Nyström features z(x) = k(x, L)·K(L, L)^(−1/2) on landmarks L, with z(x)·z(y) ≈ k(x, y)."""

import numpy as np

from plantwatch_agent.model.arrays import Floats, Ints
from plantwatch_agent.model.kernels import Kernel

EXHAUSTED = 1e-10  # share of the kernel's trace under which nothing is left to explain


def choose_landmarks(kernel: Kernel, rows: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Indices of up to `count` of `rows` (n, columns), by randomly pivoted Cholesky.

    Each is drawn in proportion to what the earlier ones leave unexplained, so rare regions are
    covered (outliers too: clean first), and any leading part of the result is a good smaller
    choice. Fewer come back once they explain everything. Takes n × count memory: pass a sample.
    """
    count = min(count, len(rows))
    unexplained = np.array(kernel.diagonal(rows), dtype=np.float64)
    floor = EXHAUSTED * unexplained.max()
    factor = np.empty((count, len(rows)))
    chosen: list[int] = []
    while len(chosen) < count and unexplained.max() > floor:
        # Propose a batch, so that the costly part is one matrix product.
        done = len(chosen)
        batch = rng.choice(len(rows), size=32, p=unexplained / unexplained.sum())
        residual = kernel(rows[batch], rows) - factor[:done, batch].T @ factor[:done]
        bars = np.maximum(rng.random(len(batch)) * unexplained[batch], floor)
        for pivot, bar, column in zip(batch, bars, residual, strict=True):
            new = factor[done : len(chosen)]
            # Rejecting by what the batch has since explained keeps each draw's odds exact.
            if len(chosen) < count and unexplained[pivot] > bar:
                column -= new[:, pivot] @ new
                if column[pivot] > floor:
                    factor[len(chosen)] = column / np.sqrt(column[pivot])
                    unexplained = np.maximum(unexplained - factor[len(chosen)] ** 2, 0)
                    chosen.append(int(pivot))
                unexplained[pivot] = 0
    return np.array(chosen or [0], dtype=np.int64)


def inverse_root(gram: Floats, cutoff: float = 1e-10) -> Floats:
    """R (m, rank) with Rᵀ·gram·R = I, without directions under `cutoff` times the largest."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > cutoff * max(values[-1], 0)
    root: Floats = vectors[:, kept] / np.sqrt(values[kept])
    return root
