"""The way in: a file or a frame becomes a `Table`."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from plantwatch_agent.model.arrays import Floats
from plantwatch_trainer.tables.options import ReadOptions
from plantwatch_trainer.tables.table import Table

AUTOMATIC = ReadOptions()


def read_table(
    path: str | Path,
    options: ReadOptions = AUTOMATIC,
    wanted: Collection[str] | None = None,
    only_wanted: bool = False,
) -> Table:
    with Path(path).open() as file:
        separator = ";" if ";" in file.readline() else ","
    frame = pl.read_csv(path, separator=separator, try_parse_dates=True, infer_schema_length=None)
    return table_from_frame(frame, options)


def table_from_frame(
    data: Any,
    options: ReadOptions = AUTOMATIC,
    names: Sequence[str] | None = None,
    times: Any = None,
    wanted: Collection[str] | None = None,
) -> Table:
    frame = data if isinstance(data, pl.DataFrame) else pl.DataFrame(data, names, orient="row")
    for column in frame:
        if column.dtype == pl.Datetime:
            times = column.dt.epoch("us").to_numpy() / 1e6
    found = tuple(column.name for column in frame if column.dtype.is_numeric())

    def blocks(names: Sequence[str], rows: int) -> Iterator[Floats]:
        for part in frame.iter_slices(rows):
            block = np.full((len(part), len(names)), np.nan)
            for place, name in enumerate(names):
                if name in found:
                    block[:, place] = part[name].to_numpy()
            yield block

    return Table(found, times, (), len(frame), blocks)


def parse_time(text: str, options: ReadOptions = AUTOMATIC) -> float:
    return float(pl.Series([text]).str.to_datetime().dt.epoch("us")[0] / 1e6)
