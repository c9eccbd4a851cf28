"""How far the healthy plant has moved since commissioning. Past a bound, it is no longer drift."""

from collections.abc import Sequence

import numpy as np

from plantwatch_agent.model.arrays import Floats
from plantwatch_agent.model.monitor import Monitor, locate, standardise
from plantwatch_trainer.refit.specimen import RUN

RELEASE = 0.8  # of the bound, under which a sensor that had passed it counts as back
SPELL_QUANTILE = 0.97
USUAL_BOUND = 2.0  # a tighter bound narrows the range of levels dwelt at in proportion
SPAN = 4.0  # an error that varies ranges over this many of its standard deviations
RELATED = 1 / 3  # of a sensor's deviation: the most that the others may leave unexplained
LOOSENED = 3.0  # times its scatter at commissioning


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


def scatter_of(monitor: Monitor, values: Floats) -> Floats:
    """How far each sensor (sensors,) strays from what the others imply, in complete rows."""
    ellipsoid = monitor.ellipsoid
    _, deviations = locate(monitor.modes, standardise(monitor, values))
    errors = ellipsoid.pull(deviations, deviations @ ellipsoid.axes) * ellipsoid.play
    scatter: Floats = np.maximum(despiked(errors).std(axis=0), np.sqrt(ellipsoid.play))
    return scatter * monitor.unit


def loosened_too_far(
    scale: Floats, then: Floats, now: Floats, bound: float, flagged: Sequence[int]
) -> dict[int, float]:
    """The column whose scatter has grown past the bound, if any, with the span of its new error.

    A sensor that loses its gain or grows noisy keeps its mean. Its error spills into the scatter
    of related sensors, so only the one that has loosened most is named.
    """
    related = then < RELATED * scale
    column = int((related * now / then).argmax())
    span = SPAN * np.sqrt(max(now[column] ** 2 - then[column] ** 2, 0)) / scale[column]
    share = RELEASE if column in flagged else 1.0
    past = span > share * bound and now[column] > share * LOOSENED * then[column]
    return {column: round(float(span), 2)} if related[column] and past else {}


def despiked(values: Floats) -> Floats:
    return np.clip(values, *np.quantile(values, [0.01, 0.99], axis=0))
