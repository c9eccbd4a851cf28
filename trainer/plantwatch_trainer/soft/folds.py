"""Contiguous validation blocks, and choosing between candidates by their errors on them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from plantwatch_agent.model.arrays import Floats, Ints

LEAST_GAP = 5  # rows between a held-out block and the rows fitted on
WORTHWHILE = 0.02  # a more complex candidate must lower the error by this share
DRIFTING = 0.3  # correlation between one error and the next


class Fold(NamedTuple):
    """Positions among the samples. The folds' `test` slices cover them all, in order."""

    train: Ints
    test: slice


def make_folds(rows: Ints, reach: int) -> list[Fold]:
    """Blocks of the samples at `rows`, each kept apart from its training rows by the lags."""
    count = 10 if len(rows) < 300 else 5  # few samples cannot spare a fifth
    edges = np.linspace(0, len(rows), min(count, len(rows) // 3) + 1).astype(int)
    gap = min(max(reach, LEAST_GAP), int(rows[-1] - rows[0]) // 50, len(rows) // 8)
    return [
        Fold(
            np.flatnonzero((rows < rows[start] - gap) | (rows > rows[stop - 1] + gap)),
            slice(start, stop),
        )
        for start, stop in pairwise(edges)
    ]


def rms(errors: Floats) -> Floats:
    """Root mean square down the first axis."""
    root: Floats = np.sqrt(np.mean(np.square(errors), axis=0))
    return root


def drifting(errors: Floats) -> bool:
    """Whether held-out errors (n,) run on from one lab value to the next."""
    return bool(errors[1:] @ errors[:-1] > DRIFTING * (errors @ errors))


def simplest(errors: Sequence[Floats] | Floats, margin: float = WORTHWHILE) -> int:
    """The first candidate that is not clearly worse than the best. Each is its folds' RMSEs.

    Clearly means by `margin`, and by more than the standard error of the folds' differences.
    """
    table = np.asarray(errors)
    best = table[table.mean(axis=1).argmin()]
    excess = table - best
    doubt = excess.std(axis=1) / np.sqrt(table.shape[1])
    return int(np.argmax(excess.mean(axis=1) <= np.maximum(margin * best.mean(), doubt)))


def flattest(errors: Floats) -> int:
    """The best of errors along a ladder of settings, preferring a flat region to a sharp dip."""
    padded = np.pad(errors, 1, mode="edge")
    # A cliff on one side should count against a setting, but not rule it out.
    beside = np.minimum((padded[:-2] + padded[2:]) / 2, 1.2 * errors)
    smoothed = (2 * errors + beside) / 3
    return int(np.argmax(smoothed <= smoothed.min() * 1.003))
