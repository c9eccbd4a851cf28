"""Made-up faults: healthy rows, spoiled in the ways that real faults spoil them."""

import numpy as np

from plantwatch_agent.model.arrays import Floats


def make_faults(values: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    """Spoiled copies of complete rows (rows, sensors), by the fault's name. Each row stands alone.

    The same seed spoils the same sensors in the same way, whatever their units and order.
    """
    count = len(values)
    mean, scale = values.mean(axis=0), values.std(axis=0)
    moving = np.flatnonzero(np.ptp(values, axis=0) > 0)
    if not len(moving):
        return {"no change": values}
    standard = (values[:, moving] - mean[moving]) / scale[moving]
    # Sensors are ordered and oriented by their own shapes, which no unit changes.
    shapes = np.cos(np.arange(count)) @ standard
    chosen = np.argsort(np.abs(shapes))[rng.integers(len(moving), size=count)]
    cells = np.arange(count), moving[chosen]
    others = values[rng.permutation(count)]

    def with_cells(readings: Floats) -> Floats:
        spoiled = values.copy()
        spoiled[cells] = readings
        return spoiled

    bias = rng.choice([-1, 1], count) * np.copysign(scale[cells[1]], shapes[chosen])
    return {
        "a sensor off by 0.3σ": with_cells(values[cells] + 0.3 * bias),
        "a sensor off by 1σ": with_cells(values[cells] + bias),
        "a sensor off by 3σ": with_cells(values[cells] + 3 * bias),
        "a sensor out of step": with_cells(others[cells]),
        "a blend of two states": (values + others) / 2,
    }
