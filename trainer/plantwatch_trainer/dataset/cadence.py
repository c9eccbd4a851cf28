"""How often the sensors of some tables report: the period of the rows, and each sensor's hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plantwatch_agent.core.holding import PATIENCE, SLOW
from plantwatch_agent.model.arrays import Floats
from plantwatch_trainer.tables.table import Table

KEPT_INTERVALS = 500  # for each sensor, from each chunk
SKIPPED_SHARE = 0.2  # with fewer blanks, or fewer runs of them, they are just missing values


@dataclass(frozen=True)
class Cadence:
    period: float | None  # seconds
    hold: dict[str, float]  # in periods, for each sensor that has a usable value at all


class _Reports(NamedTuple):
    intervals: Floats  # a sample of the times between one sensor's readings
    skips: bool  # it is left out of so many lines that this is how it is logged


def measure_cadence(tables: Sequence[Table], names: Sequence[str]) -> Cadence:
    found = [_reports(table, names) for table in tables]
    reports = {name: [each[name] for each in found if name in each] for name in names}
    intervals = {
        name: np.concatenate([one.intervals for one in own]) for name, own in reports.items() if own
    }
    timed = all(table.times is not None for table in tables)
    period = _period(list(intervals.values())) if timed else None
    hold = {
        name: _hold(steps / (period or 1)) if any(one.skips for one in reports[name]) else 0.0
        for name, steps in intervals.items()
    }
    return Cadence(period, hold)


def row_times(table: Table) -> Floats:
    """Epoch seconds, or row numbers from 1 where the table has no time."""
    return np.arange(1.0, len(table) + 1) if table.times is None else table.times


def _reports(table: Table, names: Sequence[str]) -> dict[str, _Reports]:
    """How each sensor that has a usable value is logged, up to the end of the table."""
    all_times, done = row_times(table), 0
    steps: list[list[Floats]] = [[] for _ in names]
    last = np.full(len(names), np.nan)
    usable = np.zeros(len(names), np.bool_)
    skipped = np.zeros(len(names), np.int64)
    for chunk in table.chunks(names):
        times, done = all_times[done : done + len(chunk)], done + len(chunk)
        finite = np.isfinite(chunk)
        usable |= finite.any(axis=0)
        regular = np.logical_and(finite.all(axis=0), len(times) > 1)
        every_row = _thinned(np.diff(times))
        for column, kept in enumerate(steps):
            heard = times if regular[column] else times[~np.isnan(chunk[:, column])]
            skipped[column] += len(times) - len(heard)
            if len(heard):
                own = every_row if regular[column] else np.diff(heard, prepend=last[column])
                kept.append(_thinned(own))
                last[column] = heard[-1]
    # In a list of readings, a tag that is not listed has not changed, however seldom that is.
    share = 0.0 if table.long else SKIPPED_SHARE
    quickest = np.median(np.diff(all_times)) if len(table) > 1 else 0.0
    found = {}
    for column in usable.nonzero()[0].tolist():
        intervals = np.concatenate([*steps[column], all_times[-1:] - last[column]])
        skips = (
            skipped[column] > share * len(table) and np.mean(intervals > SLOW * quickest) > share
        )
        found[names[column]] = _Reports(intervals[intervals > 0], bool(skips))
    return found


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


def _hold(steps: Floats) -> float:
    longest = float(np.quantile(steps, 0.99, method="higher")) if len(steps) else 0.0
    return round(PATIENCE * longest, 1) if longest > SLOW else 0.0
