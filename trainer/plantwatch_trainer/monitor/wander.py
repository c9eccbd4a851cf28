"""Finds levels that wander, like a warming motor's, and how much room to leave them.

History shows only part of the range of a level that moves as slowly as the history is long.
"""

from dataclasses import dataclass

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats

BLOCKS = 5
SLOW_SHARE = 0.3  # of a signal's variance lying between the means of blocks, for it to wander
# Room, in multiples of the wandering seen:
SHARED_ROOM = 2.0  # for levels that sensors share, so that their relationships stay tight
CREEP_ROOM = 2.5  # for a sensor that creeps away from what the others imply
LOOSE_ROOM = 10.0  # for a sensor that wanders on its own
LOOSE_SHARE = 0.3


@dataclass(frozen=True)
class Wander:
    room: Floats  # (directions, sensors) W, where WᵀW is added to the healthy covariance
    loose: Bools  # (sensors,) those that wander on their own


def find_wander(deviations: Floats, noise: Floats) -> Wander:
    """From centred rows (rows, sensors) in time order, and each sensor's least variance."""
    count, sensors = deviations.shape
    spread = np.sqrt(deviations.var(axis=0) + noise)
    standard = deviations / spread
    shares = _block_means(standard, BLOCKS).var(axis=0)
    # Short blocks differ by chance alone.
    least = SLOW_SHARE + 2 * BLOCKS / count
    room = [np.zeros((0, sensors))]
    loose = np.zeros(sensors, bool)
    if count > 3 * sensors:
        precision = np.linalg.inv(standard.T @ standard / count + np.diag(noise / spread**2))
        own = 1 / np.diag(precision)  # the variance that other sensors do not explain
        creep = (_block_means(standard, BLOCKS) @ precision * own).var(axis=0)
        creeping = creep > least * own
        loose = (shares > least) & (creep > LOOSE_SHARE * own) & (own > OWN)
        sizes = np.where(loose, LOOSE_ROOM * np.sqrt(shares), CREEP_ROOM * np.sqrt(creep))
        room.append(np.diag(sizes)[creeping | loose])
    if ((shares > least) & ~loose).any():
        room.append(SHARED_ROOM * _block_means(standard, 2 * BLOCKS) / np.sqrt(2 * BLOCKS))
    return Wander(np.vstack(room) * spread, loose)


OWN = 0.05


def _block_means(rows: Floats, count: int) -> Floats:
    return np.array([block.mean(axis=0) for block in np.array_split(rows, count)])
