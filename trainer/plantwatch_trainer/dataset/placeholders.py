"""Numbers such as -9999, which loggers write for "no reading" and a fit would learn as a mode."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from plantwatch_agent.core.readings import BAD
from plantwatch_agent.model.arrays import Floats
from plantwatch_agent.wording import listed
from plantwatch_trainer.tables.table import Table

PLACEHOLDERS = (-999, -999.9, -999.99, -9999, -9999.9, -9999.99, -99999, -999999, -32767, -32768)


class Placeholders:
    """One counts only where nothing else in a sensor's chunk of readings is half as low."""

    def __init__(self) -> None:
        self._found: dict[str, float] = {}  # by sensor

    def without(self, table: Table) -> Table:
        def blocks(names: Sequence[str], rows: int) -> Iterator[Floats]:
            return (self._clear(block, names) for block in table.blocks(names, rows))

        return replace(table, blocks=blocks)

    def notes(self) -> list[str]:
        """Of the chunks that have been read."""
        return [
            f"Took {value:g} for no reading in "
            f"{listed([name for name, own in self._found.items() if own == value])}; "
            f"give `score` --missing={value:g} for the same."
            for value in sorted(set(self._found.values()))
        ]

    def _clear(self, block: Floats, names: Sequence[str]) -> Floats:
        if not (block <= max(PLACEHOLDERS)).any():
            return block
        block, lows = block.copy(), np.fmin.reduce(block)
        # The tolerance is for a file of 32-bit numbers.
        for column, which in np.argwhere(np.isclose(lows[:, None], PLACEHOLDERS, rtol=1e-7)):
            values, low = block[:, column], lows[column]
            if not ((values > low) & (values < low / 2)).any():
                values[values == low] = BAD
                self._found[names[column]] = PLACEHOLDERS[which]
        return block
