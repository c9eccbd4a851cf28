"""How often the sensors of some tables report: the period of the rows, and each sensor's hold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plantwatch_agent.core.holding import PATIENCE, SLOW
from plantwatch_agent.model.arrays import Floats
from plantwatch_trainer.tables.table import Table

KEPT_INTERVALS = 500  # for each sensor, from each chunk
SLOW_SHARE = 0.2  # of a sensor's intervals; with fewer long ones, its blanks are just missing


@dataclass(frozen=True)
class Cadence:
    period: float | None  # seconds
    hold: dict[str, float]  # in periods, for each sensor that has a usable value at all


def measure_cadence(tables: Sequence[Table], names: Sequence[str]) -> Cadence:
    found = [_intervals(table, names) for table in tables]
    intervals = {
        name: np.concatenate([each[name] for each in found if name in each])
        for name in names
        if any(name in each for each in found)
    }
    timed = all(table.times is not None for table in tables)
    period = _period(list(intervals.values())) if timed else None
    on_change = False
    hold = {name: _hold(steps / (period or 1), on_change) for name, steps in intervals.items()}
    return Cadence(period, hold)


def row_times(table: Table) -> Floats:
    """Epoch seconds, or row numbers from 1 where the table has no time."""
    return np.arange(1.0, len(table) + 1) if table.times is None else table.times


def _intervals(table: Table, names: Sequence[str]) -> dict[str, Floats]:
    """A sample of the times between each sensor's readings, up to the end of the table."""
    all_times, done = row_times(table), 0
    steps: list[list[Floats]] = [[] for _ in names]
    last = np.full(len(names), np.nan)
    usable = np.zeros(len(names), np.bool_)
    for chunk in table.chunks(names):
        times, done = all_times[done : done + len(chunk)], done + len(chunk)
        finite = np.isfinite(chunk)
        usable |= finite.any(axis=0)
        regular = np.logical_and(finite.all(axis=0), len(times) > 1)
        every_row = _thinned(np.diff(times))
        for column, kept in enumerate(steps):
            heard = times if regular[column] else times[~np.isnan(chunk[:, column])]
            if len(heard):
                own = every_row if regular[column] else np.diff(heard, prepend=last[column])
                kept.append(_thinned(own))
                last[column] = heard[-1]
    joined = {
        names[column]: np.concatenate([*steps[column], all_times[-1:] - last[column]])
        for column in usable.nonzero()[0].tolist()
    }
    return {name: found[found > 0] for name, found in joined.items()}


def _thinned(steps: Floats) -> Floats:
    if len(steps) <= KEPT_INTERVALS:
        return steps
    return np.sort(steps)[np.linspace(0, len(steps) - 1, KEPT_INTERVALS + 2, dtype=int)[1:-1]]


def _period(intervals: Sequence[Floats]) -> float | None:
    """The usual interval of the quicker sensors; one that chatters does not set the pace."""
    usual = sorted(_usual(steps) for steps in intervals if len(steps))
    if not usual:
        return None
    period = usual[(len(usual) - 1) // 4]
    return float(round(period)) if period >= 100 else float(f"{period:.3g}")


def _usual(steps: Floats) -> float:
    """The step of the scan. On change, or with rows missing, many intervals are multiples of it."""
    short = np.quantile(steps, 0.3, method="lower")
    return float(np.median(steps[(steps >= short / 2) & (steps < 1.75 * short)]))


def _hold(steps: Floats, on_change: bool) -> float:
    """In a long table a tag that is not listed has not changed, however seldom that happens."""
    slow = steps > SLOW
    if not slow.any() or (slow.mean() <= SLOW_SHARE and not on_change):
        return 0.0
    return round(PATIENCE * float(np.quantile(steps, 0.99, method="higher")), 1)
