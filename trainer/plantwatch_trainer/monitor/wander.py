"""Finds levels that wander, like a warming motor's, and how much room to leave them.

History shows only part of the range of a level that moves about as slowly as the history is long.
"""

from dataclasses import dataclass

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats

BLOCKS = 5
SLOW_SHARE = 0.3  # of a signal's variance lying between the means of blocks, for it to wander
LOOSE_SHARE = 0.25  # the same, if no other sensor accounts for it
STEADY_SHARE = 0.6  # of the variance between short blocks that long ones keep, in a trend
TIED = 0.5  # a sensor is tied to the others if they leave less than this share of it unexplained
LEAST_OWN = 0.02  # and it has no life of its own if they leave less than this
SMOOTH = 0.75  # correlation from one row to the next, in a signal with inertia
# Room, in multiples of the wandering seen:
LOOSE_ROOM = 10.0  # for a smooth signal that wanders on its own
CREEP_ROOM = 3.0  # for a sensor that creeps away from what the others imply
SHARED_ROOM = 2.0  # for levels that sensors share; their relationships stay tight
NEIGHBOUR_ROWS = 500


@dataclass(frozen=True)
class Wander:
    room: Floats  # (directions, sensors) W, where WᵀW is added to the healthy covariance
    loose: Bools  # (sensors,) those that wander on their own


def find_wander(deviations: Floats, noise: Floats) -> Wander:
    """From centred rows (rows, sensors) in time order, and each sensor's least variance."""
    count, sensors = deviations.shape
    spread = np.sqrt(deviations.var(axis=0) + noise)
    standard = deviations / spread
    share = _block_means(standard, BLOCKS).var(axis=0)
    smooth = _memory(standard) > SMOOTH
    slow = smooth & (share > SLOW_SHARE)
    sizes, loose = np.zeros(sensors), np.zeros(sensors, bool)
    if count > 3 * sensors:  # else any sensor can be made from the others
        precision = np.linalg.inv(standard.T @ standard / count + np.diag(noise / spread**2))
        own = 1 / np.diag(precision)
        unexplained = standard @ (precision * own)
        short = _block_means(unexplained, BLOCKS**2)
        creep = _block_means(short, BLOCKS).var(axis=0)
        shifts = creep > (SLOW_SHARE + 2 * BLOCKS / count) * own  # short blocks differ by chance
        trends = creep > STEADY_SHARE * short.var(axis=0)
        creeps = (own < TIED) & (shifts | trends)
        loose = smooth & (share > LOOSE_SHARE) & (own > LEAST_OWN) & (_memory(unexplained) > 0.5)
        sizes = np.where(loose, LOOSE_ROOM * np.sqrt(share), CREEP_ROOM * np.sqrt(creep) * creeps)
        sizes[_on_a_curve(standard, smooth, own, smooth & (sizes > 0))] = 0
        loose &= sizes > 0
    room = np.diag(sizes)[sizes > 0] if sizes.any() else np.zeros((0, sensors))
    if (slow & ~loose).any():
        shared = _block_means(standard, 2 * BLOCKS) * ~loose
        room = np.vstack([room, SHARED_ROOM * shared / np.sqrt(len(shared))])
    return Wander(room * spread, loose)


def _block_means(rows: Floats, count: int) -> Floats:
    return np.array([block.mean(axis=0) for block in np.array_split(rows, count)])


def _memory(rows: Floats) -> Floats:
    """Each centred column's correlation with itself one row later."""
    memory: Floats = np.einsum("ij,ij->j", rows[1:], rows[:-1])
    memory /= np.einsum("ij,ij->j", rows, rows) + 1e-12
    return memory


def _on_a_curve(standard: Floats, smooth: Bools, own: Floats, asked: Bools) -> Bools:
    """Which `asked` sensors read alike whenever the other smooth ones do, at distant times.

    They seem to wander only because a linear model cannot follow them.
    """
    found = np.zeros_like(asked)
    if not asked.any() or smooth.sum() < 2:
        return found
    rows = standard[:: 1 + len(standard) // NEIGHBOUR_ROWS]
    lengths = np.vecdot(rows[:, smooth], rows[:, smooth])
    distances = lengths[:, None] + lengths - 2 * rows[:, smooth] @ rows[:, smooth].T
    position = np.arange(len(rows))
    distances[np.abs(position[:, None] - position) < len(rows) / (2 * BLOCKS)] = np.inf
    for sensor in np.flatnonzero(asked):
        gaps = (rows[:, sensor, None] - rows[:, sensor]) ** 2
        misses = gaps[position, (distances - gaps).argmin(axis=1)]
        found[sensor] = np.median(misses) < 0.25 * own[sensor]
    return found
