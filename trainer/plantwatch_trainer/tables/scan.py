"""The one pass that every file needs: its stamps, labels and flags, and a count of its numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from plantwatch_agent.errors import UserError
from plantwatch_agent.model.arrays import Floats, Ints
from plantwatch_trainer.tables.numbers import NumberReader
from plantwatch_trainer.tables.options import ReadOptions
from plantwatch_trainer.tables.roles import Roles
from plantwatch_trainer.tables.source import MAX_ROWS, Source


@dataclass(frozen=True)
class Scan:
    source: Source
    numbers: NumberReader
    rows: int
    stamps: list[pl.DataFrame]  # one for each clock
    labels: dict[str, pl.Series]  # the whole of each tag, label and flag column
    usable: dict[str, int]  # by value column: how many cells are numbers, at most
    bad: dict[str, int]  # and how many are neither numbers nor empty, at least
    kept: list[Floats] | None  # the value columns, if they were small enough to keep

    def blocks(self, columns: Sequence[str]) -> Iterator[Floats]:
        """Fresh blocks (rows, columns) in the file's order."""
        if self.kept is not None:
            place = {name: at for at, name in enumerate(self.usable)}
            places = [place[name] for name in columns]
            whole = places == list(range(len(place)))
            yield from (b.copy() if whole else b.take(places, axis=1) for b in self.kept)
            return
        left = self.rows  # a logger may have added rows since
        for frame in self.source.batches(columns, ()):
            yield self.numbers.read(frame.head(left))
            if (left := left - len(frame)) <= 0:
                return
        raise UserError("the file got shorter while it was being read; read a copy of it")


def scan_source(source: Source, roles: Roles, values: Sequence[str], options: ReadOptions) -> Scan:
    labelled = [*filter(None, [roles.tag]), *roles.labels, *(flag.column for flag in roles.flags)]
    texts = {*labelled, *(name for clock in roles.clocks for name in clock.columns)}
    numbers = NumberReader(source, values, options)
    # Counting the missing cells of a large Parquet file would double the time it takes to read.
    uncounted = frozenset() if roles.tag or options.missing else source.numeric
    everything, values = values, [name for name in values if name not in uncounted]
    needed = texts.union(values)
    columns = [name for name in source.samples if name in needed] or list(source.samples)[:1]
    stamps: list[list[pl.DataFrame]] = [[] for _ in roles.clocks]
    labels: dict[str, list[pl.Series]] = {name: [] for name in labelled}
    usable, bad = np.zeros((2, len(values)), np.int64)
    kept: list[Floats] | None = [] if len(values) == len(everything) else None
    rows = 0
    for frame in source.batches(columns, texts):
        if (rows := rows + len(frame)) > MAX_ROWS:
            raise UserError(f"it has more than the limit of {MAX_ROWS:,} rows; split it")
        for clock, found in zip(roles.clocks, stamps, strict=True):
            found.append(clock.read(frame, options))
        for name, cells in labels.items():
            cells.append(frame[name].alias("label").cast(pl.String).cast(pl.Categorical))
        block = numbers.read(frame[list(values)]) if values else np.empty((len(frame), 0))
        _count(block, usable, bad)
        if kept is not None:
            kept.append(block)
            kept = kept if rows * len(values) * 8 <= source.keep_bytes or roles.tag else None
    if not rows:
        raise UserError("it has no rows of numbers; check that the export finished")
    return Scan(
        source,
        numbers,
        rows,
        [pl.concat(found) for found in stamps],
        {name: pl.concat(cells) for name, cells in labels.items()},
        dict.fromkeys(everything, rows) | dict(zip(values, usable.tolist(), strict=True)),
        dict.fromkeys(everything, 0) | dict(zip(values, bad.tolist(), strict=True)),
        kept,
    )


def _count(block: Floats, usable: Ints, bad: Ints) -> None:
    finite = np.isfinite(block)
    if finite.all():
        usable += len(block)
    else:
        usable += finite.sum(axis=0)
        bad += np.isinf(block).sum(axis=0)
