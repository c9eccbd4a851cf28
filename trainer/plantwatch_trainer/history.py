"""Aligned rows to fit on, which may be too many to hold in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from plantwatch_agent.model.arrays import Bools, Floats

Progress: TypeAlias = Callable[[str], None]  # told of each step of a fit, in plain words

CHUNK_CELLS = 1 << 20


class RowSource(Protocol):
    """Rows that can be read a slice at a time: an array, or a file on disk."""

    def __getitem__(self, rows: slice, /) -> Floats: ...


@dataclass(frozen=True)
class History:
    """Rows in time order, in the sensors' own units."""

    names: tuple[str, ...]
    values: RowSource  # (rows, sensors); NaN where unknown
    starts: Bools  # (rows,) true where a row does not follow the one before: no lag reaches back
    times: Floats | None = None  # (rows,) epoch seconds
    period: float | None = None  # seconds between rows

    def __len__(self) -> int:
        return len(self.starts)

    def chunks(self) -> Iterator[slice]:
        """Consecutive slices that cover every row, each small enough to work on at once."""
        step = max(256, CHUNK_CELLS // len(self.names))
        for start in range(0, len(self), step):
            yield slice(start, min(start + step, len(self)))
