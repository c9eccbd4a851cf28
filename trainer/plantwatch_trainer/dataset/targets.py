"""Lab values: taken from tables, and matched to the rows that they were sampled from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plantwatch_agent.model.arrays import Floats
from plantwatch_trainer.dataset.cadence import row_times
from plantwatch_trainer.tables.table import Table

HELD_SHARE = 0.75  # of values that repeat the one before
LEAST_HELD_RESULTS = 10


class Samples(NamedTuple):
    times: Floats
    values: Floats


def samples_in(table: Table, target: str) -> Samples:
    """The target's usable values. One that a historian repeats until the next counts once."""
    values = np.concatenate([np.empty(0), *(chunk[:, 0] for chunk in table.chunks([target]))])
    usable = np.isfinite(values)
    times, values = row_times(table)[usable], values[usable]
    new = np.diff(values, prepend=np.nan) != 0
    results = len(np.unique(values[new]))  # few of them would be a coarse or on/off measurement
    if results >= max(new.sum() / 2, LEAST_HELD_RESULTS) and new.mean() <= 1 - HELD_SHARE:
        return Samples(times[new], values[new])
    return Samples(times, values)


def match(times: Floats, samples: Sequence[Samples], period: float | None) -> Floats:
    """For each row, the value sampled within a period of it and nearest to it, or NaN."""
    matched = np.full(len(times), np.nan)
    if not len(times):
        return matched
    midpoints = (times[:-1] + times[1:]) / 2
    for sampled, values in samples:
        nearest = np.searchsorted(midpoints, sampled)
        near = np.abs(times[nearest] - sampled) <= (period or 0)
        matched[nearest[near]] = values[near]
    return matched
