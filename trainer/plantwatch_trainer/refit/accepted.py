"""Whether an accepted period replaces the plant's old state, or is one more state beside it.

After a sensor is calibrated, its old reading would be a fault, so all older rows are moved to the
new one. After a change of grade, the old grade will be back, so both are fitted as they are. The
version that learns both becomes the *baseline*: from then on it stands in for the commissioned
model as the measure of drift, so that a change between known states is not taken for any.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from plantwatch_agent.model.arrays import Floats
from plantwatch_trainer.refit.case import Case
from plantwatch_trainer.refit.course import LEAST_ERA
from plantwatch_trainer.refit.gauge import Gauge
from plantwatch_trainer.refit.material import Material
from plantwatch_trainer.refit.memory import Notes

UNEXPLAINED = 0.05  # the share of a step's squared size that may be put down to chance


class Change(NamedTuple):
    calibration: bool  # one sensor accounts for it, or it is too small to matter
    recurs: bool  # the plant is seen to go back and forth, so it is no calibration after all
    offset: list[float]  # of the latest accepted period that is unlike the baseline


def assess_change(case: Case, notes: Notes, material: Material, gauge: Gauge) -> Change:
    """How the accepted rows differ from those that the current monitor knows."""
    zero = np.zeros(len(gauge.mean))
    old = gauge.offset(case.completed(case.current.specimen.recording()).values, zero)
    old = zero if old is None else old
    new = gauge.offset(case.completed(material.rows.take(material.taught)).values, old)
    since = material.healthy[np.flatnonzero(material.taught)[-1] + 1 :]
    returned = bool(since.sum() >= LEAST_ERA)
    if new is None:
        return Change(calibration=False, recurs=returned, offset=notes.offset)
    step = new - old

    def lies_at(offset: Floats) -> bool:
        return bool(gauge.size(new - offset) <= 1 + UNEXPLAINED * gauge.size(step))

    if lies_at(old):
        return Change(calibration=True, recurs=False, offset=notes.offset)
    again = bool(notes.offset) and lies_at(np.array(notes.offset))
    offset = notes.offset if lies_at(zero) else new.tolist()
    return Change(lies_at(old + gauge.single_move(step)), returned or again, offset)


def side_by_side(case: Case, notes: Notes, material: Material) -> Material:
    """The accepted rows and those that the current monitor knows, with none of them moved."""
    kept = material.taught | (material.healthy & (material.rows.numbers >= notes.fitted))
    course = material.leveller.course
    still = replace(course, lags=0 * course.lags, slope=0 * course.slope)
    return Material(
        material.window,
        case.current.specimen.recording(),
        material.remembered.take(slice(0)),
        material.rows.take(kept),
        material.healthy[kept],
        material.taught[kept],
        material.recent[kept],
        replace(material.leveller, course=still),
    )
