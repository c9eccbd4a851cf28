"""Finds sensors that repeat one value for far longer than they ever did when healthy."""

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats, Ints
from plantwatch_agent.model.monitor import Monitor


class RepeatCounter:
    """Counts how many times in a row each value has come again. A missing value ends a run."""

    def __init__(self, sensors: int) -> None:
        self._last = np.full((1, sensors), np.nan)
        self._repeats = np.zeros((1, sensors), np.int64)

    def update(self, values: Floats) -> Ints:
        """(rows, sensors) -> (rows, sensors), for one row or more."""
        if len(values) == 1:
            repeats: Ints = (self._repeats + 1) * (values == self._last)
        else:
            changed = np.concatenate([values[:1] != self._last, values[1:] != values[:-1]])
            position = np.arange(len(values))[:, None]
            began = np.where(changed, position, -1 - self._repeats)
            repeats = position - np.maximum.accumulate(began)
        self._last, self._repeats = values[-1:].copy(), repeats[-1:].copy()
        return repeats


class FrozenWatch:
    def __init__(self, monitor: Monitor) -> None:
        self._counter = RepeatCounter(len(monitor.mean))
        self._limits = np.where(
            monitor.flat_limits > 0, monitor.flat_limits, np.iinfo(np.int64).max
        )
        self._resting = monitor.resting

    def update(self, values: Floats) -> Bools | None:
        """Where the next rows (rows, sensors) are frozen; None if nowhere."""
        if not len(values):
            return None
        frozen = self._counter.update(values) >= self._limits
        if not np.count_nonzero(frozen):
            return None
        frozen &= values != self._resting
        return frozen if frozen.any() else None
