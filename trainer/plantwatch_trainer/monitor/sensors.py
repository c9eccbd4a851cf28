"""What kind of signal each sensor gives: its resolution, its noise, and how long it stays flat."""

from dataclasses import dataclass

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats, Ints
from plantwatch_agent.model.frozen import RepeatCounter
from plantwatch_trainer.history import History

RELATIVE_NOISE = 0.01  # no relationship is trusted more finely than this share of a sensor's spread
FLAT_MARGIN = 3  # times the longest healthy run of one value, before a sensor counts as frozen
LEAST_FLAT = 15  # rows
LEAST_COUNTS = 30  # values of a signal that never turns back, for it to be a totaliser


@dataclass(frozen=True)
class Signals:
    """Each array is (sensors,)."""

    resolution: Floats  # the smallest step between values; 0 if constant
    switch: Bools  # takes two values, and both often
    totaliser: Bools  # never turns back, so that every later value is one not yet seen

    @property
    def constant(self) -> Bools:
        constant: Bools = self.resolution == 0
        return constant

    def noise(self, mean: Floats, variance: Floats) -> Floats:
        """The least variance to assume. Whitening would magnify anything finer, like rounding."""
        # A switch is exact, so it gets less than the step² / 12 of a rounded value.
        rounding = self.resolution**2 / np.where(self.switch, 100, 12)
        # A constant may pass through float32 on its way here.
        held = np.maximum(1e-6 * np.abs(mean), 1e-12) ** 2
        return np.where(self.constant, held, rounding + RELATIVE_NOISE**2 * variance)


def read_signals(values: Floats) -> Signals:
    """`values` is (rows, sensors), NaN where unknown."""
    resolution = np.zeros(values.shape[1])
    switch, totaliser = np.zeros((2, values.shape[1]), bool)
    for column, series in enumerate(np.ascontiguousarray(values.T)):
        known = series[~np.isnan(series)]
        levels, counts = np.unique(known, return_counts=True)
        steps = np.diff(levels)
        steps = steps[steps > 1e-13 * np.abs(levels[1:])]  # smaller is floating-point dust
        if len(steps):
            resolution[column] = steps.min()
            switch[column] = len(levels) == 2 and counts.min() > 0.02 * counts.sum()
        if len(steps) >= LEAST_COUNTS and known[0] in (levels[0], levels[-1]):
            totaliser[column] = (known[1:] >= known[:-1]).all() or (known[1:] <= known[:-1]).all()
    # Where nothing else moves, they are all that there is to watch.
    return Signals(resolution, switch, totaliser & (resolution[~totaliser] > 0).any())


def duplicates(deviations: Floats) -> Bools:
    """Which columns of centred (rows, sensors) repeat an earlier one, in any units."""
    lengths = np.linalg.norm(deviations, axis=0)
    directions = deviations / np.where(lengths > 0, lengths, 1)
    return np.asarray(np.triu(np.abs(directions.T @ directions) > 1 - 1e-10, 1).any(axis=0))


def flat_limits(
    history: History, used: Bools, sample: Floats, signals: Signals
) -> tuple[Ints, Floats]:
    """For each sensor, the repeats that mean it is frozen (0: never), and a value exempt from that.

    The exempt value is an end of the range at which the sensor rests, as a flow does at 0. For a
    sensor with no such value it is one that no reading takes.
    """
    low, high = np.nanmin(sample, axis=0), np.nanmax(sample, axis=0)
    held = sample[1:] == sample[:-1]
    at_low, at_high = ((held & (sample[1:] == end)).sum(axis=0) for end in (low, high))
    rests = np.maximum(at_low, at_high) > np.maximum(5, 0.3 * held.sum(axis=0))
    resting = np.where(rests, np.where(at_low >= at_high, low, high), np.finfo(float).max)
    counter, longest = RepeatCounter(len(low)), np.zeros(len(low), np.int64)
    for chunk in history.chunks():
        values = history.values[chunk]
        rows, columns, counts = counter.find(values)
        counted = used[chunk][rows] & (values[rows, columns] != resting[columns])
        np.maximum.at(longest, columns, counts * counted)
    # A sensor that seldom changes, such as a set point, may hold a value for any time.
    seldom = FLAT_MARGIN * longest > used.sum() / 2
    limits = np.maximum(FLAT_MARGIN * (longest + 1), LEAST_FLAT)
    exempt = seldom | signals.switch | signals.constant | signals.totaliser
    return np.where(exempt, 0, limits), resting
