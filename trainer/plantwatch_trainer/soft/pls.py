"""Partial least squares for one target, from cross-products.

This is the improved kernel algorithm of Dayal and MacGregor (1997). It gives what NIPALS gives,
never deflates X, and yields the model for every number of components in one pass.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plantwatch_agent.model.arrays import Floats

SPENT = 1e-13  # share of the first covariance with the target under which only rounding is left


class Path(NamedTuple):
    """Each is (features, components). Columns past the data's rank add nothing."""

    coefficients: Floats  # column a is the model with a + 1 components
    rotations: Floats  # scores = X·rotations
    loadings: Floats  # X ≈ scores·loadingsᵀ


@dataclass(frozen=True)
class Pls:
    """A PLS model in the inputs' own units. Every score rises with the target."""

    centre: Floats  # (inputs,)
    coefficients: Floats  # (inputs,) prediction = x·coefficients + intercept
    intercept: float
    rotations: Floats  # (inputs, components) scores = (x − centre)·rotations
    loadings: Floats  # (inputs, components) x ≈ centre + scores·loadingsᵀ


def pls_path(times_gram: Callable[[Floats], Floats], cross: Floats, components: int) -> Path:
    """Fit from v ↦ XᵀX·v and Xᵀy (features,), with X centred."""
    rotations, loadings = np.zeros((2, components, len(cross)))
    slopes = np.zeros(components)
    left = cross.copy()
    floor = SPENT * np.sqrt(cross @ cross)
    largest = 0.0
    for a in range(components):
        length = np.sqrt(left @ left)
        if length <= floor:
            break
        weight = left / length
        rotation = weight - (loadings[:a] @ weight) @ rotations[:a]
        product = times_gram(rotation)
        variance = float(rotation @ product)
        largest = max(largest, variance)
        if variance <= 1e-15 * largest * (rotation @ rotation):
            break
        rotations[a], loadings[a] = rotation, product / variance
        slopes[a] = rotation @ left / variance
        left -= slopes[a] * product
    return Path(np.cumsum(rotations.T * slopes, axis=1), rotations.T, loadings.T)


def standardise(x: Floats) -> tuple[Floats, Floats, Floats]:
    """Z-scores of x (n, inputs), with its means and 1 / deviations (0 for a constant column)."""
    centre = x.mean(axis=0)
    scaled = x - centre
    deviation = np.sqrt(np.einsum("ij,ij->j", scaled, scaled) / max(len(x) - 1, 1))
    varies = (deviation > 1e-14 * np.abs(centre)) & (x != x[0]).any(axis=0)
    gain = np.divide(1, deviation, out=np.zeros_like(deviation), where=varies)
    scaled *= gain
    return scaled, centre, gain


def fit_pls(x: Floats, y: Floats, components: int) -> Pls:
    """Fit x (n, inputs), scaled to unit variance, to y (n,)."""
    path, centre, gain = _scaled_path(x, y, components)
    coefficients = path.coefficients[:, -1] * gain
    deviation = np.divide(1, gain, out=np.zeros_like(gain), where=gain > 0)
    return Pls(
        centre=centre,
        coefficients=coefficients,
        intercept=float(y.mean() - centre @ coefficients),
        rotations=path.rotations * gain[:, None],
        loadings=path.loadings * deviation[:, None],
    )


def pls_predictions(x: Floats, y: Floats, new: Floats, components: int) -> Floats:
    """Predictions (len(new), components) from fits to x and y with 1, 2, … components."""
    path, centre, gain = _scaled_path(x, y, components)
    predictions: Floats = ((new - centre) * gain) @ path.coefficients + y.mean()
    return predictions


def _scaled_path(x: Floats, y: Floats, components: int) -> tuple[Path, Floats, Floats]:
    scaled, centre, gain = standardise(x)
    cross = (y - y.mean()) @ scaled
    if x.shape[1] > len(x):  # spectra: XᵀX would be larger than X
        return pls_path(lambda v: (scaled @ v) @ scaled, cross, components), centre, gain
    return pls_path((scaled.T @ scaled).dot, cross, components), centre, gain
