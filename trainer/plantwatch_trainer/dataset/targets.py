"""Lab values: taken from tables, and matched to the rows that they were sampled from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plantwatch_agent.model.arrays import Floats
from plantwatch_trainer.dataset.cadence import row_times
from plantwatch_trainer.tables.table import Table

HELD_SHARE = 0.75  # of values that repeat the one before
LEAST_HELD_RESULTS = 10
LAB_SHARE = 0.25  # of the lines of the longest file of sensors


class Samples(NamedTuple):
    times: Floats
    values: Floats


def is_lab_file(
    table: Table, tables: Sequence[Table], targets: Sequence[str], aside: Sequence[str]
) -> bool:
    """Whether it holds only targets, or targets and other results of the same rare samples.

    `aside` are the columns that are no sensors: targets, and those ignored.
    """
    others = set(table.names) - set(aside)
    if not others or set(targets).isdisjoint(table.names):
        return not others
    rest = [other for other in tables if set(targets).isdisjoint(other.names)]
    shared = any(others.intersection(other.names) for other in rest)
    return not shared and len(table) <= LAB_SHARE * max(map(len, rest), default=0)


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
    sampled, values = map(np.concatenate, zip(*samples, strict=True))
    nearest = np.searchsorted(midpoints, sampled)
    distance = np.abs(times[nearest] - sampled)
    near = np.flatnonzero(distance <= (period or 0))
    near = near[np.argsort(distance[near], kind="stable")]
    rows, first = np.unique(nearest[near], return_index=True)
    matched[rows] = values[near[first]]
    return matched
