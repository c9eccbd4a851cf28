"""Moving rows by an offset without spoiling what a fit reads from their exact values."""

from dataclasses import dataclass

import numpy as np

from plantwatch_agent.adapters.recording import Recording
from plantwatch_agent.model.arrays import Floats
from plantwatch_trainer.monitor.sensors import read_signals
from plantwatch_trainer.refit.course import Course

OFF_GRID = 0.02  # of a step; the specimen's own rounding is finer


@dataclass(frozen=True)
class Leveller:
    """A rounded sensor moves in whole steps, and a constant one not at all."""

    course: Course
    origin: Floats  # (sensors,) a value that each has taken
    step: Floats  # (sensors,) its resolution; 0 if it is constant

    def level(self, rows: Recording, ahead: Floats | float = 0.0) -> Recording:
        """The rows as they would read `ahead` (rows,) rows from now."""
        return self.move(rows, self.course.shifts(rows.numbers, ahead))

    def move(self, rows: Recording, shifts: Floats) -> Recording:
        values = rows.values.copy()
        for column in np.flatnonzero(self.step):
            origin, step = self.origin[column], self.step[column]
            steps = (values[:, column] - origin) / step
            steps = np.where(np.abs(steps - np.rint(steps)) < OFF_GRID, np.rint(steps), steps)
            values[:, column] = origin + (steps + np.rint(shifts[..., column] / step)) * step
        return rows._replace(values=values)


def make_leveller(course: Course, recent: Floats) -> Leveller:
    """`recent` (rows, sensors) is as it was read."""
    sample = recent[-4000:]
    return Leveller(course, np.fmin.reduce(sample), read_signals(sample).resolution)
