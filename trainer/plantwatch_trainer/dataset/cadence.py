"""How often the sensors of some tables report: the period of the rows, and each sensor's hold."""

from collections.abc import Sequence
from dataclasses import dataclass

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


@dataclass(frozen=True, eq=False)
class _Reports:
    """How a table logs one sensor. The sensors that are on every line share one of these."""

    steps: list[Floats]  # samples of the times between readings
    skips: bool  # it is left out of so many lines that this is how it is logged


def measure_cadence(tables: Sequence[Table], names: Sequence[str]) -> Cadence:
    found = [_reports(table, names) for table in tables]
    reports = {name: tuple(each[name] for each in found if name in each) for name in names}
    reports = {name: own for name, own in reports.items() if own}
    timed = all(table.times is not None for table in tables)
    period = _period(list(reports.values())) if timed else None
    return Cadence(period, {name: _hold(own, period or 1) for name, own in reports.items()})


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
        usable |= np.isfinite(chunk).any(axis=0)
        absent = np.isnan(chunk)
        regular = np.logical_and(~absent.any(axis=0), len(times) > 1)
        every_row = _thinned(np.diff(times))
        for column, kept in enumerate(steps):
            heard = times if regular[column] else times[~absent[:, column]]
            skipped[column] += len(times) - len(heard)
            if len(heard):
                own = every_row if regular[column] else np.diff(heard, prepend=last[column])
                kept.append(_thinned(own))
                last[column] = heard[-1]
    # In a list of readings, a tag that is not listed has not changed, however seldom that is.
    share = 0.0 if table.long else SKIPPED_SHARE
    quickest = np.median(np.diff(all_times)) if len(table) > 1 else 0.0
    shared = _Reports(steps[skipped.argmin()], skips=False)
    found = {}
    for column in usable.nonzero()[0].tolist():
        own_steps = [*steps[column], all_times[-1:] - last[column]]
        often = skipped[column] > share * len(table)
        skips = often and np.mean(np.concatenate(own_steps) > SLOW * quickest) > share
        found[names[column]] = _Reports(own_steps, bool(skips)) if skipped[column] else shared
    return found


def _intervals(reports: Sequence[_Reports]) -> Floats:
    steps = np.concatenate([part for one in reports for part in one.steps])
    return steps[steps > 0]


def _thinned(steps: Floats) -> Floats:
    if len(steps) <= KEPT_INTERVALS:
        return steps
    return np.sort(steps)[np.linspace(0, len(steps) - 1, KEPT_INTERVALS + 2, dtype=int)[1:-1]]


def _period(sensors: Sequence[tuple[_Reports, ...]]) -> float | None:
    """The usual interval of the quicker sensors; one that chatters does not set the pace."""
    found = {own: _usual(steps) for own in set(sensors) if len(steps := _intervals(own))}
    usual = sorted(found[own] for own in sensors if own in found)
    if not usual:
        return None
    period = usual[(len(usual) - 1) // 4]
    return float(round(period)) if period >= 100 else float(f"{period:.3g}")


def _usual(steps: Floats) -> float:
    """The step of the scan. On change, or with rows missing, many intervals are multiples of it."""
    short = np.quantile(steps, 0.3, method="lower")
    return float(np.median(steps[(steps >= short / 2) & (steps < 1.75 * short)]))


def _hold(reports: Sequence[_Reports], period: float) -> float:
    if not any(one.skips for one in reports):
        return 0.0
    steps = _intervals(reports) / period
    longest = float(np.quantile(steps, 0.99, method="higher")) if len(steps) else 0.0
    return round(PATIENCE * longest, 1) if longest > SLOW else 0.0
