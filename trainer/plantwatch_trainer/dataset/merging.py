"""Exports that hold different tags of the same period, such as one file a tag, as one table."""

from collections.abc import Iterator, Sequence

import numpy as np

from plantwatch_agent.core.readings import ABSENT
from plantwatch_agent.model.arrays import Floats, Ints
from plantwatch_trainer.tables.table import Table


def side_by_side(tables: Sequence[Table]) -> list[Table]:
    """One table if these are timed and share no column; else the same tables, oldest first."""
    timed = [(table.times, table) for table in tables if table.times is not None and len(table)]
    if len(timed) < max(len(tables), 2):
        return list(tables)
    names = [name for table in tables for name in table.names]
    if len(set(names)) < len(names):
        return [table for _, table in sorted(timed, key=lambda pair: pair[0][0])]

    times = np.unique(np.concatenate([own for own, _ in timed]))
    columns: dict[str, tuple[Ints, Floats]] = {}
    for own, table in timed:
        rows, values = np.searchsorted(times, own), np.concatenate(list(table.chunks(table.names)))
        columns |= {name: (rows, values[:, i]) for i, name in enumerate(table.names)}

    def blocks(wanted: Sequence[str], step: int) -> Iterator[Floats]:
        for start in range(0, len(times), step):
            block = np.full((min(step, len(times) - start), len(wanted)), ABSENT)
            for position, name in enumerate(wanted):
                if name in columns:
                    rows, values = columns[name]
                    part = slice(*np.searchsorted(rows, [start, start + step]))
                    block[rows[part] - start, position] = values[part]
            yield block

    return [Table(tuple(names), times, (), len(times), blocks, long=True)]
