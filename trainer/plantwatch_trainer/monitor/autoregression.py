"""Fits the one-step predictor behind `dynamic`: ridge regression on the latest rows."""

from dataclasses import dataclass

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats, Floats32
from plantwatch_agent.model.monitor import Ellipsoid
from plantwatch_trainer.monitor.sample import Sample


@dataclass(frozen=True)
class Memory:
    lags: int
    penalty: float


def choose_memory(sample: Sample, ellipsoid: Ellipsoid, lags: int | None) -> Memory:
    if lags is None:
        lags = 2 if (sample.ages >= 2).sum() > max(30, len(sample.ages) / 2) else 0
    return Memory(lags, 10.0)


def fit_filters(sample: Sample, rows: Bools, ellipsoid: Ellipsoid, memory: Memory) -> Floats32:
    lags, axes = memory.lags, ellipsoid.axes
    rank = axes.shape[1]
    along = sample.deviations(rows) @ axes
    usable = np.flatnonzero(rows & (sample.ages >= lags))
    stacked = np.hstack([along[usable - lag] for lag in range(lags + 1)])
    count = len(stacked)
    shift = np.tile(sample.wander @ axes, lags + 1)
    noise = axes.T * sample.noise @ axes
    extra = shift.T @ shift + np.kron(np.eye(lags + 1), noise)
    sums = stacked.T @ stacked + count * extra
    inverse = np.linalg.inv(sums[rank:, rank:] + memory.penalty * np.eye(lags * rank))
    taps = np.vstack([np.eye(rank), -inverse @ sums[rank:, :rank]])
    leverage = np.vecdot(stacked[:, rank:] @ inverse, stacked[:, rank:])
    errors = stacked @ taps / (1 - leverage)[:, None]
    covariance = errors.T @ errors / count + taps.T @ extra @ taps
    variances, directions = np.linalg.eigh(covariance)
    return (
        (taps @ (directions / np.sqrt(variances))).reshape(lags + 1, rank, rank).astype(np.float32)
    )
