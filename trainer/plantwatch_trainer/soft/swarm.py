"""A seeded particle swarm that minimises a function over a box."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from plantwatch_agent.model.arrays import Floats

PARTICLES = 20
ROUNDS = 25
INERTIA = (0.9, 0.4)  # in the first round and the last
PULL = 1.5  # towards a particle's own best, and towards the swarm's
PATIENCE = 6  # rounds that together gain under STALLED end the search
STALLED = 0.002


class Flight(NamedTuple):
    best: Floats  # (dimensions,)
    history: tuple[float, ...]  # the least cost so far, after each round


def fly(cost: Callable[[Floats], float], box: Floats, starts: Floats, seed: int) -> Flight:
    """Search box (2, dimensions), with some particles placed at starts (few, dimensions)."""
    rng = np.random.default_rng(seed)
    low, high = box
    positions = rng.uniform(low, high, (PARTICLES, len(low)))
    positions[: len(starts)] = np.clip(starts, low, high)
    top_speed = (high - low) / 4
    velocities = rng.uniform(-top_speed, top_speed, positions.shape)
    bests, least = positions.copy(), np.full(PARTICLES, np.inf)
    history: list[float] = []
    for inertia in np.linspace(*INERTIA, ROUNDS):
        costs = np.array([cost(position) for position in positions])
        better = costs < least
        bests[better], least[better] = positions[better], costs[better]
        history.append(float(least.min()))
        if len(history) > PATIENCE and history[-1] >= (1 - STALLED) * history[-1 - PATIENCE]:
            break
        own, shared = PULL * rng.random((2, *positions.shape))
        pulls = own * (bests - positions) + shared * (bests[least.argmin()] - positions)
        velocities = np.clip(inertia * velocities + pulls, -top_speed, top_speed)
        positions = np.clip(positions + velocities, low, high)
    return Flight(bests[least.argmin()], tuple(history))
