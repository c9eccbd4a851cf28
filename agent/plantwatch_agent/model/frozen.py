"""Finds sensors that repeat one value for far longer than they ever did when healthy."""

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats, Ints
from plantwatch_agent.model.monitor import Monitor

NEVER = np.iinfo(np.int64).max


class RepeatCounter:
    """Counts how many times in a row each value has come again. A missing value ends a run."""

    def __init__(self, sensors: int) -> None:
        self._last = np.full(sensors, np.nan)
        self._row = 0  # the number of the latest row
        self._began = np.zeros(sensors, np.int64)  # and of that in which each value first came

    @property
    def latest(self) -> Ints:
        """(sensors,) the counts in the latest row."""
        return self._row - self._began

    def step(self, row: Floats) -> None:
        """Take one row (sensors,)."""
        self._row += 1
        self._began[row != self._last] = self._row
        self._last = row.copy()

    def find(self, values: Floats) -> tuple[Ints, Ints, Ints]:
        """Take rows (rows, sensors). Gives the row, column and count of each cell that repeats."""
        same = np.concatenate([values[:1] == self._last, values[1:] == values[:-1]])
        rows, columns = np.divmod(np.flatnonzero(same), values.shape[1])
        cells = np.sort(columns * len(values) + rows)  # down each column in turn
        columns, rows = np.divmod(cells, len(values))
        firsts = np.flatnonzero((np.diff(cells, prepend=-2) > 1) | (rows == 0))
        before = np.where(rows[firsts] == 0, self.latest[columns[firsts]], 0)
        counts = np.arange(1, len(cells) + 1)
        counts += np.repeat(before - firsts, np.diff(firsts, append=len(cells)))
        self._row += len(values)
        self._began[:] = self._row
        self._began[same[-1]] -= counts[rows == len(values) - 1]
        self._last = values[-1].copy()
        return rows, columns, counts

    def update(self, values: Floats) -> Ints:
        """Take rows (rows, sensors), and give the count in every cell."""
        repeats = np.zeros(values.shape, np.int64)
        rows, columns, counts = self.find(values)
        repeats[rows, columns] = counts
        return repeats


class FrozenWatch:
    def __init__(self, monitor: Monitor) -> None:
        self._counter = RepeatCounter(len(monitor.mean))
        self._limits = np.where(monitor.flat_limits > 0, monitor.flat_limits, NEVER)
        self._resting = monitor.resting
        self._safe_rows = 0  # no sensor can reach its limit in so many more

    def update(self, values: Floats) -> Bools | None:
        """Where the next rows (rows, sensors) are frozen; None if nowhere."""
        if len(values) == 1:
            return self._step(values[0])
        self._safe_rows = 0
        rows, columns, counts = self._counter.find(values)
        long = counts >= self._limits[columns]
        if not long.any():
            return None
        frozen = np.zeros(values.shape, np.bool_)
        frozen[rows[long], columns[long]] = True
        frozen &= values != self._resting
        return frozen if frozen.any() else None

    def _step(self, row: Floats) -> Bools | None:
        self._counter.step(row)
        if self._safe_rows > 0:
            self._safe_rows -= 1
            return None
        left: Ints = self._limits - self._counter.latest * (row != self._resting)
        self._safe_rows = int(left.min()) - 1
        return None if self._safe_rows >= 0 else left[None] <= 0
