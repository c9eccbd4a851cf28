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
    # Ordered by their own shapes, which no unit changes.
    order = np.argsort(np.cos(np.arange(count)) @ np.abs(standard))
    cells = np.arange(count), moving[order][rng.integers(len(moving), size=count)]
    others = values[rng.permutation(count)]

    def with_cells(readings: Floats) -> Floats:
        spoiled = values.copy()
        spoiled[cells] = readings
        return spoiled

    bias = rng.choice([-1.0, 1.0], count) * scale[cells[1]]
    return {
        "a sensor off by 0.3σ": with_cells(values[cells] + 0.3 * bias),
        "a sensor off by 1σ": with_cells(values[cells] + bias),
        "a sensor off by 3σ": with_cells(values[cells] + 3 * bias),
        "a sensor out of step": with_cells(others[cells]),
        "a blend of two states": (values + others) / 2,
    }
