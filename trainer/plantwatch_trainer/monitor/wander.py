"""Finds sensors whose level wanders, like a warming motor's, and how much room to leave them."""

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats

BLOCKS = 5
SLOW_SHARE = 0.3
ROOM = 10.0


def find_wander(deviations: Floats, noise: Floats) -> tuple[Bools, Floats]:
    means = np.array([block.mean(axis=0) for block in np.array_split(deviations, BLOCKS)])
    wandering = means.var(axis=0) > SLOW_SHARE * (deviations.var(axis=0) + noise)
    return wandering, np.diag(ROOM * means.std(axis=0))[wandering]
