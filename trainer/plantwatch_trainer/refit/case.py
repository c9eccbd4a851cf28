"""What one asset's refit works from, and how it reads the history."""

from dataclasses import dataclass

import numpy as np

from plantwatch_agent.adapters.history import HistoryStore
from plantwatch_agent.adapters.ledger import Ledger
from plantwatch_agent.adapters.recording import Recording
from plantwatch_agent.config.keys import Refit
from plantwatch_agent.model.arrays import Floats, Ints
from plantwatch_agent.model.estimate import estimate_missing
from plantwatch_agent.model.frozen import RepeatCounter
from plantwatch_agent.model.manifest import Model
from plantwatch_trainer.refit.specimen import RefittableModel

READ_CELLS = 1 << 18
FAR_APART = 256  # rows between two wanted ones, past which those between are not read


@dataclass(frozen=True)
class Case:
    asset: str
    history: HistoryStore
    rows: range  # the numbers of the recorded rows
    ledger: Ledger
    commissioned: RefittableModel
    baseline: RefittableModel  # what drift is measured against: see accepted.py
    current: RefittableModel
    settings: Refit

    def survey(self, first: int) -> Recording:
        """The rows from a number on, without their values."""
        return self.history.read(self.asset, (), first, self.rows.stop)

    def read(self, numbers: Ints) -> Recording:
        """The rows with these ascending numbers. A frozen sensor's values are unknown."""
        sensors = self.current.sensors
        stretch = np.cumsum(np.diff(numbers, prepend=0) > FAR_APART)
        batch = numbers // max(READ_CELLS // len(sensors), FAR_APART)
        parts = []
        for wanted in np.split(numbers, np.flatnonzero(np.diff(stretch + batch)) + 1):
            first, end = (int(wanted[0]), int(wanted[-1]) + 1) if len(wanted) else (0, 0)
            found = self.history.read(self.asset, sensors, first, end)
            if len(found.values):
                _blank_frozen(self.commissioned, found.values)
            parts.append(found.take(np.isin(found.numbers, wanted)))
        return Recording._make(map(np.concatenate, zip(*parts, strict=True)))

    def completed(self, rows: Recording) -> Recording:
        values = estimate_missing(self.current.monitor, rows.values)
        return rows._replace(values=values)


def _blank_frozen(model: Model, values: Floats) -> None:
    """The whole of a flat run goes, also the part before the agent could call it frozen."""
    monitor, sensors = model.monitor, len(model.sensors)
    before = RepeatCounter(sensors).update(values)
    after = RepeatCounter(sensors).update(values[::-1])[::-1]
    frozen = (before + after >= monitor.flat_limits) & (monitor.flat_limits > 0)
    values[frozen & (values != monitor.resting)] = np.nan
