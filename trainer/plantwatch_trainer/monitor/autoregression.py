"""Fits the one-step predictor behind `dynamic`: ridge regression on the latest rows."""

import numpy as np

from plantwatch_agent.errors import UserError
from plantwatch_agent.model.arrays import Floats32
from plantwatch_trainer.monitor.linear import Part
from plantwatch_trainer.monitor.sample import Sample, thin

MOST_LAGS = 2
LEAST_ROWS = 25
ROWS_PER_INPUT = 80  # more add nothing to a regression but time
ENOUGH_ROWS = 8000
# For each input. It is strong on purpose: a predictor that follows less also follows a fault less.
PENALTY = 0.4
WORTHWHILE = 0.02  # fall in the log of the error's variance, for each axis, that earns a lag


def choose_lags(sample: Sample, whole: Part, asked: int | None) -> int:
    """As many lags as make the left-out prediction error clearly smaller."""

    def supported(lags: int) -> bool:
        return bool((sample.ages >= lags).sum() >= max(LEAST_ROWS, 0.3 * len(sample.ages)))

    if asked is not None:
        if not supported(asked):
            raise UserError(
                f"lags (--lags) is {asked}, but too few rows have that many unbroken rows before "
                "them: ask for fewer lags, or train on longer stretches"
            )
        return asked
    lags, (_, error) = 0, fit_filters(sample, whole, 0)
    while lags < MOST_LAGS and supported(lags + 1):
        _, next_error = fit_filters(sample, whole, lags + 1)
        if next_error > error - WORTHWHILE:
            break
        lags, error = lags + 1, next_error
    return lags


def fit_filters(sample: Sample, part: Part, lags: int) -> tuple[Floats32, float]:
    """`Dynamics.filters`, and the mean log variance of the errors that they whiten."""
    axes = part.ellipsoid.axes
    rank = axes.shape[1]
    rows = thin(part.fitted & (sample.ages >= lags), max(ENOUGH_ROWS, ROWS_PER_INPUT * lags * rank))
    stacked = np.hstack(
        [sample.deviations(rows - lag, part.centres) @ axes for lag in range(lags + 1)]
    )
    count = max(len(rows), 1)
    # As if the rows also had the least noise, and had wandered: the same shift at every lag.
    shift = np.tile(sample.wander.room @ axes, lags + 1)
    unseen = shift.T @ shift + np.kron(np.eye(lags + 1), axes.T * sample.noise @ axes)
    sums = stacked.T @ stacked + count * unseen
    usual = axes.T * sample.variance @ axes  # not I, since units include room to wander
    penalty = PENALTY * lags * rank * usual
    inverse = np.linalg.inv(sums[rank:, rank:] + np.kron(np.eye(lags), penalty))
    taps = np.vstack([np.eye(rank), -inverse @ sums[rank:, :rank]])
    # Errors as they would be with each row left out of the regression.
    leverage = np.vecdot(stacked[:, rank:] @ inverse, stacked[:, rank:])
    errors = stacked @ taps / (1 - leverage)[:, None]
    covariance = errors.T @ errors / count + taps.T @ unseen @ taps + part.ridge * usual
    variances, directions = np.linalg.eigh(covariance)
    filters = (taps @ (directions / np.sqrt(variances))).reshape(lags + 1, rank, rank)
    return filters.astype(np.float32), float(np.log(variances).mean())
