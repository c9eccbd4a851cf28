"""What `train` fits on: several tables as one history, without the periods the user left out."""

import difflib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from plantwatch_agent.core.aligner import Rows
from plantwatch_agent.core.health import listed
from plantwatch_agent.core.scores import output_names
from plantwatch_agent.errors import UserError
from plantwatch_agent.model.arrays import Bools, Floats
from plantwatch_trainer.dataset.aligning import aligned
from plantwatch_trainer.dataset.cadence import measure_cadence
from plantwatch_trainer.dataset.merging import side_by_side
from plantwatch_trainer.dataset.spool import Spool
from plantwatch_trainer.dataset.targets import match, samples_in
from plantwatch_trainer.history import History
from plantwatch_trainer.tables.table import Table

Period: TypeAlias = tuple[float, float]  # first and last time, or row number


@dataclass(frozen=True)
class Selection:
    """What the user says about the data."""

    targets: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    exclude: tuple[Period, ...] = ()
    faults: tuple[Period, ...] = ()
    period: float | None = None  # seconds; by default found from the data


@dataclass(frozen=True)
class Dataset:
    history: History
    hold: tuple[float, ...]
    targets: dict[str, Floats]  # one value for each row of the history; NaN where there is none
    faults: History | None
    notes: tuple[str, ...]


def assemble(tables: Sequence[Table], selection: Selection) -> Dataset:
    """A table with only targets is a lab file. The others follow on, or lie side by side."""
    candidates = _sensor_names(tables, selection)
    labs = [table for table in tables if not set(table.names) & set(candidates)]
    if any(table.times is None for table in tables) and labs:
        raise UserError("a lab file is matched by sample time, so every file needs a time column")
    tables = side_by_side([table for table in tables if set(table.names) & set(candidates)])
    cadence = measure_cadence(tables, candidates)
    names = tuple(cadence.hold)
    if not names:
        raise UserError(f"the data has no usable value of {listed(candidates)}")
    period = cadence.period and (selection.period or cadence.period)
    stretch = (cadence.period or 1) / (period or 1)
    hold = tuple(periods * stretch for periods in cadence.hold.values())

    healthy, faulty = _Collector(names), _Collector(names)
    targets: dict[str, list[Floats]] = {target: [] for target in selection.targets}
    dropped: Counter[str] = Counter()
    for table in tables:
        for rows in aligned(table, names, period, hold, dropped):
            in_fault = _within(rows.times, selection.faults)
            excluded = _within(rows.times, selection.exclude)
            dropped["rows in excluded periods"] += int(excluded.sum())
            dropped["rows in known fault periods"] += int(in_fault.sum())
            faulty.add(rows, in_fault)
            healthy.add(rows, ~(in_fault | excluded))
        times = healthy.end_table()
        for target, found in targets.items():
            found.append(match(times, [samples_in(t, target) for t in (table, *labs)], period))
    _check_periods(selection, dropped)

    notes = [f"Left out {count:,} {what}." for what, count in dropped.items() if count]
    if empty := [name for name in candidates if name not in names]:
        notes.append(f"Dropped for having no usable value: {listed(empty)}.")
    if slow := [name for name, periods in zip(names, hold, strict=True) if periods]:
        notes.append(f"Logged less often than the rest, and held between readings: {listed(slow)}.")
    return Dataset(
        healthy.history(period),
        hold,
        {target: np.concatenate(found) for target, found in targets.items()},
        faulty.history(period) if selection.faults else None,
        tuple(notes),
    )


class _Collector:
    """Gathers chosen rows. No lag reaches across those left out."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._names, self._values = names, Spool(len(names))
        self._times = [np.empty(0)]
        self._starts = [np.empty(0, np.bool_)]
        self._took_last = False
        self._table_begins = 0

    def add(self, rows: Rows, chosen: Bools) -> None:
        after_break = ~np.concatenate([[self._took_last], chosen[:-1]])
        self._took_last = bool(chosen[-1])
        self._values.append(rows.values if chosen.all() else rows.values[chosen])
        self._times.append(rows.times[chosen])
        self._starts.append((rows.starts | after_break)[chosen])

    def end_table(self) -> Floats:
        """The times of the rows taken since the last call."""
        first, self._table_begins = self._table_begins, len(self._times)
        return np.concatenate([np.empty(0), *self._times[first:]])

    def history(self, period: float | None) -> History:
        times = np.concatenate(self._times) if period else None
        return History(self._names, self._values, np.concatenate(self._starts), times, period)


def _sensor_names(tables: Sequence[Table], selection: Selection) -> list[str]:
    columns = list(dict.fromkeys(name for table in tables for name in table.names))
    others = [name for table in tables for name in table.columns]
    _check_known("--target", selection.targets, columns, "a numeric column")
    _check_known("--ignore", selection.ignore, list(dict.fromkeys(columns + others)), "a column")
    if clash := [name for name, n in Counter(output_names(selection.targets)).items() if n > 1]:
        raise UserError(f"the scores would have two columns named {clash[0]!r}; rename the target")
    sensors = [name for name in columns if name not in selection.targets + selection.ignore]
    if not sensors:
        raise UserError("no sensor column is left once targets and ignored columns are set aside")
    return sensors


def _check_known(option: str, names: Sequence[str], known: list[str], what: str) -> None:
    for name in names:
        if name not in known:
            near = difflib.get_close_matches(name, known, n=1)
            hint = f"did you mean {near[0]!r}?" if near else f"there are {listed(known)}"
            raise UserError(f"{option} {name!r} is not {what} of the data; {hint}")


def _within(times: Floats, periods: Sequence[Period]) -> Bools:
    inside = np.zeros(len(times), np.bool_)
    for first, last in periods:
        inside |= (times >= first) & (times <= last)
    return inside


def _check_periods(selection: Selection, dropped: Counter[str]) -> None:
    for option, periods, what in (
        ("--exclude", selection.exclude, "rows in excluded periods"),
        ("--fault", selection.faults, "rows in known fault periods"),
    ):
        if periods and not dropped[what]:
            raise UserError(f"no row lies in the periods given with {option}; check their dates")
