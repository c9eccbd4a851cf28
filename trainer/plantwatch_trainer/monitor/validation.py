"""Scores each fold with a monitor that never saw it, and gives a monitor the limits that follow."""

from dataclasses import replace

import numpy as np

from plantwatch_agent.model.arrays import Floats
from plantwatch_agent.model.dynamics import prediction_errors
from plantwatch_agent.model.monitor import Limits, Monitor, assess
from plantwatch_trainer.monitor.limits import (
    DYNAMIC,
    FORMULA,
    KERNEL,
    LINEAR,
    PARTS,
    RELATION,
    SINGLE,
    Calibration,
)
from plantwatch_trainer.monitor.linear import Part
from plantwatch_trainer.monitor.sample import Sample

BLOCK = 2048


def held_out_parts(sample: Sample, folds: list[Part], monitors: list[Monitor]) -> Floats:
    """(rows, PARTS) for `calibrate`, from each fold's monitor without limits."""
    parts = np.empty((len(sample.mode), PARTS))
    for part, monitor in zip(folds, monitors, strict=True):
        lags = monitor.lags
        needed = np.flatnonzero(np.convolve(part.held, np.ones(lags + 1))[lags:])
        for first in range(0, len(needed), BLOCK):
            rows = needed[max(0, first - lags) : first + BLOCK]
            seen = assess(monitor, sample.standard[rows] - part.origin)
            lagged = [np.roll(seen.along, lag, axis=0) for lag in range(lags + 1)]
            errors = prediction_errors(monitor.dynamics.filters, lagged)
            worst = np.zeros(len(rows)) if seen.misses is None else seen.misses.max(axis=1)
            scored = np.column_stack(
                [seen.kernel, seen.linear, seen.drops.max(axis=1), worst, np.vecdot(errors, errors)]
            )
            wanted = part.held[rows] & (rows >= needed[first])
            parts[rows[wanted]] = scored[wanted] * _learning(part)
        parts[sample.ages < lags, DYNAMIC] = np.nan
    return parts


def _learning(part: Part) -> Floats:
    """(PARTS,) how much smaller each part will be once the fit has all rows, and not just a fold's.

    Whitening r axes by a covariance from n rows inflates a new row's squared length n / (n − r)
    times. Ridges remove some of that, so only half of the difference is counted on.
    """
    rank, fitted = len(part.ellipsoid.precisions), part.fitted.sum()
    factors = np.ones(PARTS)
    if fitted > 2 * rank and not part.ellipsoid.rest:
        factors[[RELATION, DYNAMIC]] = np.sqrt((1 - rank / fitted) / (1 - rank / len(part.fitted)))
    return factors


def with_limits(monitor: Monitor, calibration: Calibration) -> Monitor:
    weights, limits = calibration.weights, calibration.limits
    dynamics = replace(
        monitor.dynamics,
        typical=calibration.typical,
        ceiling=calibration.ceiling,
        jump=calibration.jump,
        weights=weights[:, DYNAMIC].copy(),
    )
    t2, spe = map(float, limits[KERNEL])
    for_formulas = weights[:, [FORMULA]] * [0, spe / limits[FORMULA]]
    return replace(
        monitor,
        formulas=monitor.formulas and replace(monitor.formulas, weights=for_formulas),
        kernel_weights=weights[:, KERNEL].copy(),
        linear_weights=weights[:, LINEAR] * limits[KERNEL] / limits[LINEAR],
        single_weights=weights[:, [SINGLE]] * [0, spe / limits[SINGLE]],
        dynamics=dynamics,
        limits=Limits(t2, spe, float(limits[DYNAMIC])),
    )


def admitting(monitor: Monitor, standard: Floats, rate: float) -> Monitor:
    """The monitor with T² eased, if need be, for the rows (rows, sensors) that it was fitted on.

    Components are fitted to those rows, so with few rows their T² is larger than held-out rows'.
    Without this, the training data itself would be called unhealthy.
    """
    seen, limit = assess(monitor, standard), monitor.limits.t2
    parts = np.column_stack([seen.kernel[:, 0], seen.linear[:, 0]])
    kernel, linear = np.maximum(np.quantile(parts, 1 - rate / 2, axis=0) / limit, 1).tolist()
    return replace(
        monitor,
        linear_weights=monitor.linear_weights * [kernel / linear, 1],
        limits=replace(monitor.limits, t2=limit * kernel),
    )
