"""From a file's rows to a table's: one column a sensor, one row an instant, a chunk at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from plantwatch_agent.core.readings import ABSENT
from plantwatch_agent.model.arrays import Floats, Ints


@dataclass(frozen=True)
class Wide:
    """A column for each sensor. Only rows that are out of order wait in memory."""

    names: tuple[str, ...]
    read: Callable[[Sequence[str]], Iterator[Floats]]  # blocks in the file's order
    slots: Ints | None  # as in `Timeline`
    length: int

    def blocks(self, names: Sequence[str], rows: int) -> Iterator[Floats]:
        known = set(self.names)
        present = list(dict.fromkeys(name for name in names if name in known))
        if not present:
            for start in range(0, self.length, rows):
                yield np.full((min(rows, self.length - start), len(names)), ABSENT)
            return
        read = self.read(present)
        place = {name: at for at, name in enumerate(present)}
        places = [place.get(name, -1) for name in names]
        for block in self._cut(read, rows) if self.slots is None else self._sorted(read, rows):
            if len(present) < len(names):
                block = np.c_[block, np.full(len(block), ABSENT)].take(places, axis=1)
            yield block

    def _cut(self, read: Iterator[Floats], rows: int) -> Iterator[Floats]:
        for block in read:
            yield from np.array_split(block, max(1, round(len(block) / rows))) if len(block) else ()

    def _sorted(self, read: Iterator[Floats], rows: int) -> Iterator[Floats]:
        assert self.slots is not None
        awaited = np.bincount(self.slots[self.slots >= 0] // rows)  # rows to come, by chunk
        open_chunks: dict[int, Floats] = {}
        start = done = 0
        for block in read:
            slots = self.slots[start : start + len(block)]
            start += len(block)
            chunks = slots // rows
            for chunk in np.unique(chunks[slots >= 0]).tolist():
                if chunk not in open_chunks:
                    size = min(rows, self.length - chunk * rows)
                    open_chunks[chunk] = np.full((size, block.shape[1]), ABSENT)
                mine = chunks == chunk
                _merge(open_chunks[chunk], slots[mine] % rows, block[mine])
                awaited[chunk] -= np.count_nonzero(mine)
            while done < len(awaited) and not awaited[done]:
                yield open_chunks.pop(done)
                done += 1


def _merge(chunk: Floats, at: Ints, block: Floats) -> None:
    """Write rows into a chunk. Of two readings for one cell the later stands."""
    present = ~np.isnan(block)
    if present.all():
        chunk[at] = block
    else:
        row, column = np.nonzero(present)
        chunk[at[row], column] = block[present]


@dataclass(frozen=True)
class Long:
    """Readings in slot order, kept as they came: a full grid of them could be mostly empty."""

    columns: dict[str, tuple[int, int]]  # each sensor's tag, and its column in `values`
    slots: Ints  # (readings,) ascending
    tags: Ints  # (readings,)
    values: Floats  # (readings, value columns)
    length: int
    on_change: bool  # a tag that is not listed has not changed

    def blocks(self, names: Sequence[str], rows: int) -> Iterator[Floats]:
        place = {name: at for at, name in enumerate(names)}
        places = np.full((self.tags.max() + 1, self.values.shape[1]), -1)
        for name in place.keys() & self.columns.keys():
            if self.columns[name][0] < len(places):
                places[self.columns[name]] = place[name]
        for start in range(0, self.length, rows):
            chunk = np.full((min(rows, self.length - start), len(names)), ABSENT)
            part = slice(*np.searchsorted(self.slots, [start, start + rows]))
            to, values = places[self.tags[part]], self.values[part]
            taken = (to >= 0) & ~np.isnan(values)
            chunk[self.slots[part][np.nonzero(taken)[0]] - start, to[taken]] = values[taken]
            yield chunk if len(place) == len(names) else chunk.take([place[n] for n in names], 1)
