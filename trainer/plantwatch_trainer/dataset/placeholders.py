"""Numbers such as -9999, which loggers write for "no reading" and a fit would learn as a mode."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from plantwatch_agent.core.readings import BAD
from plantwatch_agent.model.arrays import Bools, Floats
from plantwatch_agent.wording import listed
from plantwatch_trainer.tables.table import Table

PLACEHOLDERS = (-999, -999.9, -999.99, -9999, -9999.9, -9999.99, -99999, -999999, -32767, -32768)


class Placeholders:
    """One counts only where no real reading in a sensor's chunk is half as low."""

    def __init__(self) -> None:
        self._found: defaultdict[float, set[str]] = defaultdict(set)  # the sensors that had each

    def without(self, table: Table) -> Table:
        def blocks(names: Sequence[str], rows: int) -> Iterator[Floats]:
            return (self._clear(block, names) for block in table.blocks(names, rows))

        return replace(table, blocks=blocks)

    def notes(self) -> list[str]:
        """Of the chunks that have been read."""
        return [
            f"Took {value:g} for no reading in {listed(sorted(names))}; "
            f"give `score` --missing={value:g} for the same."
            for value, names in sorted(self._found.items())
        ]

    def _clear(self, block: Floats, names: Sequence[str]) -> Floats:
        if not (block <= max(PLACEHOLDERS)).any():
            return block
        block = block.copy()
        for column in np.flatnonzero(_matches(np.fmin.reduce(block)).any(axis=1)).tolist():
            values = block[:, column]
            lows = np.unique(values[values < max(PLACEHOLDERS) / 2])
            matches = _matches(lows)
            least_real = lows[~matches.any(axis=1)].min(initial=0)
            for at, which in np.argwhere(matches & (lows[:, None] / 2 <= least_real)):
                values[values == lows[at]] = BAD
                self._found[PLACEHOLDERS[which]].add(names[column])
        return block


def _matches(values: Floats) -> Bools:
    """(values, PLACEHOLDERS). The tolerance is for a file of 32-bit numbers."""
    return np.isclose(values[:, None], PLACEHOLDERS, rtol=1e-7)
