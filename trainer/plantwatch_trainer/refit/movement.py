"""How far the healthy plant has moved since commissioning. Past a bound, it is no longer drift."""

from collections.abc import Sequence

import numpy as np

from plantwatch_agent.model.arrays import Floats
from plantwatch_agent.model.monitor import Monitor
from plantwatch_trainer.refit.specimen import RUN

RELEASE = 0.8  # of the bound, under which a sensor that had passed it counts as back
SPELL_QUANTILE = 0.97
USUAL_BOUND = 2.0  # a tighter bound narrows the range of levels dwelt at in proportion


def moved_too_far(
    commissioned: Monitor,
    reference: Floats,
    mean: Floats,
    homes: Sequence[Sequence[float]],
    bound: float,
    flagged: Sequence[int],
) -> dict[int, float]:
    """The columns whose `mean` is past the bound, with how far, in commissioning deviations.

    Movement counts from the nearest of the commissioned mean and the accepted `homes`. A level at
    which `reference` rows (rows, sensors) dwelt, such as a rare mode's, is never past the bound.
    """
    known = np.array([commissioned.mean, *homes])
    moved = (mean - np.clip(mean, known.min(axis=0), known.max(axis=0))) / commissioned.scale
    spells = [run.mean(axis=0) for run in np.array_split(reference, len(reference) // RUN or 1)]
    low = np.quantile(spells, 1 - SPELL_QUANTILE, axis=0, method="lower")
    high = np.quantile(spells, SPELL_QUANTILE, axis=0, method="higher")
    level = commissioned.mean + (mean - commissioned.mean) * max(USUAL_BOUND / bound, 1)
    unseen = (level < low - commissioned.unit / 4) | (level > high + commissioned.unit / 4)
    bounds = np.full(len(mean), bound)
    bounds[list(flagged)] *= RELEASE
    past = np.flatnonzero(unseen & (np.abs(moved) > bounds))
    furthest = past[np.argsort(-np.abs(moved[past]))]
    return {int(column): round(float(moved[column]), 2) for column in furthest}
