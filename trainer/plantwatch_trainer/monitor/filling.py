"""Fills the missing cells of training rows, before there is a model to estimate them with."""

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats

ROUNDS = 4


def fill_missing(values: Floats) -> Floats:
    """`values` (rows, sensors) with each NaN drawn from what its row and its neighbours imply.

    A draw, not the likeliest value: filled rows must scatter as real ones do, or limits come out
    too tight. Every column must have a value somewhere.
    """
    missing = np.isnan(values)
    if not missing.any():
        return values
    mean, scale = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    filled = (values - mean) / np.where(scale > 0, scale, 1)
    position = np.arange(len(values))
    for series, holes in zip(filled.T, missing.T, strict=True):
        series[holes] = np.interp(position[holes], position[~holes], series[~holes])
    for _ in range(ROUNDS):
        _redraw(filled, missing)
    return np.where(missing, filled * scale + mean, values)


def _redraw(filled: Floats, missing: Bools) -> None:
    """One sweep of a Gibbs sampler under a Gaussian model of the rows, in place."""
    count, sensors = filled.shape
    context = filled
    if count > 6 * sensors:
        context = np.hstack([filled, np.roll(filled, 1, axis=0), np.roll(filled, -1, axis=0)])
    ridge = 1e-4 + 0.05 * (context.shape[1] / count) ** 4
    covariance = context.T @ context / count + min(ridge, 0.1) * np.eye(context.shape[1])
    precision = np.linalg.inv(covariance)[:, :sensors]
    slopes = context @ precision
    # A distant row's slope has just the spread that a draw needs, whatever the columns' order.
    slopes -= np.roll(slopes, count // 2, axis=0)
    holes = missing.sum(axis=1)
    for size in np.unique(holes[holes > 0]):
        group = np.flatnonzero(holes == size)
        for rows in np.array_split(group, 1 + len(group) * size**2 // (1 << 20)):
            columns = np.nonzero(missing[rows])[1].reshape(-1, size)
            blocks = precision[columns[:, :, None], columns[:, None, :]]
            cells = rows[:, None], columns
            filled[cells] -= np.linalg.solve(blocks, slopes[cells][..., None])[..., 0]
