"""Scores each fold with a monitor that never saw it, and gives a monitor the limits that follow."""

from dataclasses import replace

import numpy as np

from plantwatch_agent.model.arrays import Floats
from plantwatch_agent.model.dynamics import prediction_errors
from plantwatch_agent.model.monitor import Limits, Monitor, assess
from plantwatch_trainer.monitor.limits import DYNAMIC, KERNEL, LINEAR, Calibration
from plantwatch_trainer.monitor.linear import Part
from plantwatch_trainer.monitor.sample import Sample

BLOCK = 2048


def held_out_parts(sample: Sample, folds: list[Part], monitors: list[Monitor]) -> Floats:
    """(rows, 5) for `calibrate`, from each fold's monitor without limits."""
    parts = np.empty((len(sample.mode), 5))
    for part, monitor in zip(folds, monitors, strict=True):
        lags = monitor.lags
        needed = np.flatnonzero(np.convolve(part.held, np.ones(lags + 1))[lags:])
        for first in range(0, len(needed), BLOCK):
            rows = needed[max(0, first - lags) : first + BLOCK]
            seen = assess(monitor, sample.standard[rows] - part.origin)
            errors = prediction_errors(
                monitor.dynamics.filters, np.pad(seen.along, ((lags, 0), (0, 0)))
            )
            scored = np.column_stack([seen.kernel, seen.linear, np.vecdot(errors, errors)])
            wanted = part.held[rows] & (rows >= needed[first])
            parts[rows[wanted]] = scored[wanted]
        parts[sample.ages < lags, DYNAMIC] = np.nan
    return parts


def with_limits(monitor: Monitor, calibration: Calibration) -> Monitor:
    weights, limits = calibration.weights, calibration.limits
    dynamics = replace(
        monitor.dynamics,
        typical=calibration.typical,
        ceiling=calibration.ceiling,
        weights=weights[:, DYNAMIC].copy(),
    )
    t2, spe = map(float, limits[KERNEL])
    return replace(
        monitor,
        kernel_weights=weights[:, KERNEL].copy(),
        linear_weights=weights[:, LINEAR] * limits[KERNEL] / limits[LINEAR],
        dynamics=dynamics,
        limits=Limits(t2, spe, float(limits[DYNAMIC])),
    )
