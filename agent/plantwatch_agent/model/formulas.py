"""Sensors that are a polynomial in a few others, as power is of volts and amps.

An RBF kernel knows a curve only where the history has been, and so cannot tell a new stretch of it
from a fault beside it. A formula carries on past the history, with a tolerance that widens there.
"""

from dataclasses import dataclass

import numpy as np

from plantwatch_agent.model.arrays import Array, Bools, Floats, Ints
from plantwatch_agent.model.kernels import namespace

STEPS = 4  # of Gauss-Newton
NUDGE = 1e-5  # by which a slope is measured


def multiply(standard: Array, factors: Array) -> Array:
    """Terms (terms, rows) of rows (rows, sensors). `factors` (degree, terms) index [row, 1]."""
    xp = namespace(standard)
    columns = xp.concat([standard.mT, xp.ones_like(standard[:, :1]).mT])
    terms = xp.take(columns, factors[0, :], axis=0)
    for power in range(1, factors.shape[0]):
        terms *= xp.take(columns, factors[power, :], axis=0)
    return terms


@dataclass(frozen=True)
class Formulas:
    """Each is padded to the same number of terms, of which the last is the sensor itself."""

    factors: Ints  # (degree, formulas × terms) see `multiply`
    # Makes the terms orthonormal over the history, in order, which turns the last into the error.
    basis: Floats  # (formulas, terms, terms)
    spreads: Floats  # (formulas, 1, terms) from their squares to the variance of a healthy error
    uses: Bools  # (sensors, formulas)
    weights: Floats  # (modes, 2) bring the worst miss to the scale of SPE's limit; 0 for T²

    def work(self, standard: Array) -> tuple[Array, Array]:
        """Each formula's error, and its healthy variance: (rows, sensors) -> (rows, formulas)"""
        terms = multiply(standard, self.factors)
        along = self.basis @ namespace(terms).reshape(terms, (*self.basis.shape[:2], -1))
        return along[:, -1, :].mT, (self.spreads @ (along * along))[:, 0, :].mT

    def misses(self, standard: Array) -> Array:
        """Squared errors (rows, formulas), of about 1 when healthy."""
        errors, variances = self.work(standard)
        return errors * errors / variances

    def pull(self, standard: Floats) -> tuple[Floats, Floats]:
        """Each row's sum of `misses`, and half its slope (rows, sensors) at those variances."""
        errors, variances = self.work(standard)
        weights = (errors / variances).T[:, None] * self.basis[:, -1, :, None]
        pull = np.zeros((standard.shape[1] + 1, len(standard)))
        sensors = np.arange(len(pull))[:, None]
        for power, columns in enumerate(self.factors):
            others = multiply(standard, np.delete(self.factors, power, axis=0))
            pull += (columns == sensors) @ (others * weights.reshape(others.shape))
        return np.vecdot(errors, errors / variances), pull[:-1].T

    def settle(self, standard: Floats, columns: Ints, guess: Floats, precision: Floats) -> Floats:
        """The values of each row's `columns` (rows, k) that best suit the formulas and a guess.

        The search starts from the rows (rows, sensors) as they are. `guess` is (rows, k), and its
        `precision` (k, k) or (rows, k, k).
        """
        count, size = columns.shape
        cells = np.arange(count)[:, None, None], np.arange(size + 1)[:, None], columns[:, None]
        probes = np.repeat(standard[:, None], size + 1, axis=1)
        values = best = np.take_along_axis(standard, columns, axis=1)
        least = np.full(count, np.inf)
        for _ in range(STEPS + 1):
            probes[cells] = values[:, None] + NUDGE * np.eye(size + 1, size, -1)
            errors, variances = (
                part.reshape(count, size + 1, -1)
                for part in self.work(probes.reshape(-1, standard.shape[1]))
            )
            errors = errors / np.sqrt(variances[:, :1])
            error, slopes = errors[:, 0], (errors[:, 1:] - errors[:, :1]) / NUDGE
            pull = np.vecdot(precision, (values - guess)[:, None])
            cost = np.vecdot(error, error) + np.vecdot(values - guess, pull)
            best, least = np.where((cost < least)[:, None], values, best), np.fmin(cost, least)
            uphill = (np.vecdot(slopes, error[:, None]) + pull)[..., None]
            values = values - np.linalg.solve(slopes @ slopes.mT + precision, uphill)[..., 0]
        return best
