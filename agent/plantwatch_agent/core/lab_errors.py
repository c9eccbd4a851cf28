"""Tells a mistyped lab value from a real change, in a series of errors ordered by sample time.

One result alone cannot say which it is. So a lone result far from its neighbours counts only for
a little, two in a row that agree are believed, and three are a step.
"""

import numpy as np

from plantwatch_agent.model.arrays import Floats
from plantwatch_agent.model.soft import SoftSensor

NORMAL_95 = 1.96
ENOUGH = 10  # results from which their own scatter is a better guide than the model's validation
STRAY = 3.5  # times the noise: how far beyond its neighbours a result is believed
GROSS = 12.0  # times the noise: beyond this, a result between two others is not believed at all
STEP = 5.0  # times the noise
VAST_STEP = 25.0


def noise_of(errors: Floats, sensor: SoftSensor) -> float:
    """The errors' standard deviation from one result to the next, unmoved by a few mistakes."""
    validated = sensor.half_width / NORMAL_95
    if len(errors) < ENOUGH:
        return validated
    changes = np.sort(np.abs(np.diff(errors)))
    # Three quarters of the differences between normal values are within 1.63 deviations.
    return max(validated / 2, float(changes[3 * len(changes) // 4]) / 1.63)


def believable(errors: Floats, noise: float, spread: float) -> Floats:
    """Errors (n,) with lone strays pulled in. `spread` is the target's standard deviation."""
    if len(errors) == 1:
        # With nothing to compare it with, any value that the target could well take is believed.
        limit = STRAY * noise
        return errors if abs(errors[0]) <= STRAY * spread else np.clip(errors, -limit, limit)
    # The model's own claim, no error, stands before the first.
    series = np.append(0.0, errors)
    between = np.clip(series[1:-1], *np.sort([series[:-2], series[2:]], axis=0))
    excess = series[1:-1] - between
    stray = np.clip(excess, -STRAY * noise, STRAY * noise)
    held = np.concatenate([[0.0], between + np.where(abs(excess) > GROSS * noise, 0, stray)])
    # The last has only the past to go by. The one before counts as it was given, to confirm a step.
    low, high = sorted([series[-2], held[-2]])
    return np.append(held[1:], np.clip(series[-1], low - STRAY * noise, high + STRAY * noise))


def since_steps(errors: Floats, noise: float) -> Floats:
    """Errors (n,) with those before each step moved to the level after it.

    A forecast then follows a step at once, and what it had learnt before still holds.
    """
    padded = np.concatenate([np.zeros(2), errors])
    older, old, new, newer = padded[:-3], padded[1:-2], padded[2:-1], padded[3:]
    sizes = (new + newer - older - old) / 2
    # The change must be sharp, or each stretch of a steep ramp would count as one more step.
    sharp = abs(sizes) > 1.5 * (abs(old - older) + abs(newer - new))
    # Plants make brief excursions too, so all but a vast step waits for a third result.
    lasting = np.append(abs(newer[1:] - newer[:-1]) < abs(sizes[:-1]) / 2, False)[: len(sizes)]
    sizes = sizes * (sharp & (abs(sizes) > np.where(lasting, STEP, VAST_STEP) * noise))
    later = np.cumsum(sizes[::-1])[::-1]
    moved: Floats = errors + np.concatenate([later[1:], np.zeros(2)])[: len(errors)]
    return moved
