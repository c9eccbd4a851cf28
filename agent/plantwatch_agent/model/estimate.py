"""Estimates of missing sensors: the values that make the rest of the row look most healthy."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats, Ints
from plantwatch_agent.model.monitor import Monitor, standardise

DESCENTS = 4  # steps down the kernel's SPE, from the nearest landmark
BLOCK = 1024  # rows compared with the landmarks at once


@dataclass(frozen=True)
class Hole:
    """What can be worked out once for a set of missing sensors."""

    columns: Ints  # (missing,)
    regression: Floats  # (sensors, missing) from deviations, with 0 in the hole, to its likeliest
    uncertainty: Floats  # (missing, missing) the covariance of that estimate's error
    reach: Floats | None  # (inputs, missing) from a move of the kernel's inputs to the sensors'


def plan_hole(monitor: Monitor, missing: Bools) -> Hole:
    """`missing` is (sensors,)."""
    columns = np.flatnonzero(missing)
    selector = np.zeros((len(columns), len(missing)))
    selector[np.arange(len(columns)), columns] = 1
    precision = monitor.ellipsoid.pull(selector)
    uncertainty = np.linalg.inv(precision[:, columns])
    reach = np.linalg.pinv(monitor.kpca.metric[columns].astype(float)) if monitor.curved else None
    return Hole(columns, selector.T - precision.T @ uncertainty, uncertainty, reach)


def patterns(missing: Bools) -> Iterator[tuple[Bools, Ints]]:
    """Each different row of `missing` (rows, sensors) that has a hole, and where it occurs."""
    rows = np.flatnonzero(missing.any(axis=1))
    if not len(rows):
        return
    if (missing[rows] == missing[rows[0]]).all():
        yield missing[rows[0]], rows
        return
    packed = np.packbits(missing[rows], axis=1)
    order = np.lexsort(packed.T)
    changes = (packed[order[1:]] != packed[order[:-1]]).any(axis=1)
    for group in np.split(rows[order], np.flatnonzero(changes) + 1):
        yield missing[group[0]], group


def fill_hole(monitor: Monitor, hole: Hole, standard: Floats) -> Floats:
    """A copy of standardised rows (rows, sensors) with the hole's columns estimated."""
    filled = standard.copy()
    filled[:, hole.columns] = 0
    if hole.reach is not None:
        for start in range(0, len(filled), BLOCK):
            _descend(monitor, hole.columns, hole.reach, filled[start : start + BLOCK])
        return filled
    filled[:, hole.columns] = filled @ hole.regression
    if modes := monitor.modes:
        # Each mode moves the estimate by a fixed amount. Take the mode that then fits best.
        shifts = np.zeros_like(modes.centres)
        shifts[:, hole.columns] = modes.centres[:, hole.columns] - modes.centres @ hole.regression
        fit = filled @ modes.pulls - modes.offsets + np.vecdot(shifts, modes.pulls.T) / 2
        filled += shifts[fit.argmax(axis=1)]
    return filled


def _descend(monitor: Monitor, columns: Ints, reach: Floats, rows: Floats) -> None:
    """Move `columns` of `rows`, in place, to where the RBF kernel's SPE is low.

    A linear estimate would fall inside a curve. This starts from the landmark that best matches
    the other sensors, and repeats the fixed-point step for a pre-image of Mika and others (1999).
    """
    kpca = monitor.kpca
    metric = kpca.metric[columns]
    landmarks = kpca.landmarks[:-2].T * (kpca.kernel.width / 2)
    inputs = kpca.inputs(rows)
    seen = landmarks - landmarks @ reach @ metric
    nearest = (inputs @ seen.T - np.vecdot(seen, seen) / 2).argmax(axis=1)
    rows[:, columns] = (landmarks[nearest] - inputs) @ reach
    for _ in range(DESCENTS):
        inputs = kpca.inputs(rows)
        similar = kpca.kernel.against(inputs, kpca.landmarks)
        scores = similar @ kpca.weights + kpca.offsets
        scores[:, -1] = -0.5
        votes = similar * (scores @ kpca.weights.T)
        total = votes.sum(axis=1, keepdims=True)
        # Far from every landmark the votes vanish, and the row stays where it is.
        rows[:, columns] += (votes @ landmarks - total * inputs) / np.maximum(total, 0.1) @ reach


def estimate_missing(monitor: Monitor, values: Floats) -> Floats:
    """`values` (rows, sensors) with each NaN estimated from its row; itself if there is none."""
    missing = np.isnan(values)
    if not missing.any():
        return values
    standard = standardise(monitor, values)
    for pattern, rows in patterns(missing):
        standard[rows] = fill_hole(monitor, plan_hole(monitor, pattern), standard[rows])
    return np.where(missing, standard * monitor.unit + monitor.mean, values)
