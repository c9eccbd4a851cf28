"""Keeps the proposed formulas that hold on held-out rows, and fits them with their tolerances."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from plantwatch_agent.model.arrays import Floats, Ints
from plantwatch_agent.model.formulas import Formulas, multiply
from plantwatch_trainer.monitor.linear import Part
from plantwatch_trainer.monitor.sample import Sample, thin
from plantwatch_trainer.monitor.terms import Term, factors_of, propose

LEAST_ROWS, SEARCH_ROWS, FIT_ROWS = 150, 2000, 10_000
MOST_SENSORS, MOST_FORMULAS = 512, 16
CLEAR_GAIN = 4.0  # times less held-out variance than a straight line through the same sensors
OVER_TIME = 1.5  # the same in the fitted rows, against that line plus a smooth curve in time
BANDS, LEAST_GROUP = 8, 10
BULK = 0.99
RIDGE = 1e-10
DRIFT_ROOM = 3.0  # times the movement of the error's mean from block to block


@dataclass(frozen=True)
class Formula:
    """A healthy error has the variance `variance * (1 + leverage)`.

    Leverage is 1 on average over the history, and grows fast beyond it.
    """

    sensor: int
    terms: list[Term]  # the constant first
    variance: float
    gain: float

    @property
    def sensors(self) -> frozenset[int]:
        return frozenset().union([self.sensor], *self.terms)

    def named(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """Its sensor, then those that give it."""
        return tuple(names[i] for i in (self.sensor, *sorted(self.sensors - {self.sensor})))


def find_formulas(sample: Sample, whole: Part) -> list[Formula]:
    """The best first."""
    numbers = thin(sample.trusted, SEARCH_ROWS)
    if len(numbers) < LEAST_ROWS or len(sample.mean) > MOST_SENSORS:
        return []
    deviations = sample.deviations(numbers, whole.centres)
    unexplained = whole.ellipsoid.pull(deviations, deviations @ whole.ellipsoid.axes)
    rows = sample.standard[numbers]
    tried = [
        _try(sample, numbers, sensor, terms)
        for sensor, terms in propose(rows, unexplained)
        if len(terms[-1]) > 1 and _beats_time(rows, sensor, terms)
    ]
    kept: list[Formula] = []
    for formula in sorted(tried, key=lambda formula: -formula.gain):
        known = any(f.sensor == formula.sensor or f.sensors == formula.sensors for f in kept)
        if formula.gain > CLEAR_GAIN and not known:
            kept.append(formula)
    return kept[:MOST_FORMULAS]


def fit_formulas(sample: Sample, part: Part, formulas: list[Formula]) -> Formulas | None:
    if not formulas:
        return None
    rows = sample.standard[thin(part.fitted & sample.trusted, FIT_ROWS)] - part.origin
    sensors, size = rows.shape[1], 1 + max(len(formula.terms) for formula in formulas)
    basis, spreads = np.zeros((len(formulas), size, size)), np.zeros((len(formulas), 1, size))
    uses = np.zeros((sensors, len(formulas)), bool)
    padded: list[Term] = []
    for number, formula in enumerate(formulas):
        terms = [*formula.terms, (formula.sensor,)]
        first = size - len(terms)
        padded += [()] * first + terms
        values = multiply(rows, factors_of(terms, sensors))
        basis[number, first:, first:] = _basis(_bulk(values))
        spreads[number, 0, first:-1] = formula.variance / len(formula.terms)
        spreads[number, 0, first] += formula.variance
        uses[list(formula.sensors), number] = True
    return Formulas(factors_of(padded, sensors), basis, spreads, uses, np.ones((sample.modes, 2)))


def _bulk(values: Floats) -> Floats:
    """Terms (terms, rows) without the furthest rows: a lone trip vouches for no ground."""
    along = (_basis(values) @ values)[:-1]
    leverage = np.vecdot(along.T, along.T)
    return values[:, leverage <= np.quantile(leverage, BULK)]


def _basis(values: Floats) -> Floats:
    """`Formulas.basis` for terms (terms, rows), with the error in the sensor's own scale."""
    products = values @ values.T / max(values.shape[1], 1)
    root = np.linalg.cholesky(products + np.diag(RIDGE * products.diagonal() + RIDGE))
    basis: Floats = np.linalg.inv(root)
    basis[-1] *= root[-1, -1]
    return basis


def _held_out(values: Floats, group: Ints) -> tuple[Floats, Floats]:
    """Errors in the last of `values` (terms, rows), and leverages, from the other groups' fit."""
    along = np.empty_like(values)
    for number in range(group.max() + 1):
        basis = _basis(values[:, group != number])
        along[:, group == number] = basis @ values[:, group == number]
    return along[-1], (along[:-1] ** 2).mean(axis=0)


def _means(values: Floats, group: Ints) -> Floats:
    """Of each group that has rows enough."""
    counts = np.bincount(group)
    means: Floats = (
        np.bincount(group, values)[counts >= LEAST_GROUP] / counts[counts >= LEAST_GROUP]
    )
    return means


def _beats_time(rows: Floats, sensor: int, terms: list[Term]) -> bool:
    """Any slow signal is a polynomial in a few others, for as long as none retraces its steps."""
    values = multiply(rows, factors_of([*terms, (sensor,)], rows.shape[1]))
    time = chebvander(np.linspace(-1, 1, len(rows)), 2 * len(terms)).T
    rival = np.vstack([time, values[[len(term) == 1 for term in terms] + [True]]])
    by_time, by_formula = (np.var(_basis(x)[-1] @ x) for x in (rival, values))
    return bool(by_time > OVER_TIME * by_formula)


def _try(sample: Sample, numbers: Ints, sensor: int, terms: list[Term]) -> Formula:
    rows, fold = sample.standard[numbers], sample.fold[numbers]
    values = multiply(rows, factors_of([*terms, (sensor,)], rows.shape[1]))
    # The straight line has an offset for each mode, as the linear model has.
    columns = [*(term[0] for term in terms if len(term) == 1), sensor]
    modes = sample.mode[numbers] == np.arange(sample.modes)[:, None]
    line = np.vstack([modes, rows[:, columns].T])
    slopes = _basis(line)[-1, sample.modes :]
    least = float(slopes**2 @ sample.noise[columns])

    def gain(group: Ints) -> float:
        straight, curved = (_means(_held_out(x, group)[0] ** 2, group) for x in (line, values))
        return float(np.median(straight / (curved + least)))

    # A polynomial can be bent through a few set points. A curve also holds at levels it never saw.
    steepest = rows[:, max(terms[-1], key=terms[-1].count)]
    low, high = np.quantile(steepest, [1 - BULK, BULK])
    band = np.digitize(steepest, np.linspace(low, high, BANDS + 1)[1:-1])
    errors, leverage = _held_out(values, fold)
    errors /= np.sqrt(1 + leverage)
    variance = (
        errors @ errors / len(errors) + least / 2 + DRIFT_ROOM**2 * _means(errors, fold).var()
    )
    return Formula(sensor, terms, float(variance), min(gain(fold), gain(band)))
