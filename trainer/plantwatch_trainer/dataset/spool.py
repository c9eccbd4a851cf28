"""Rows kept in memory while they are few, and in a temporary file once they are many."""

import tempfile
import weakref

import numpy as np

from plantwatch_agent.model.arrays import Floats

IN_MEMORY_BYTES = 128 << 20


class Spool:
    """A `RowSource` that is filled block by block. A memory map would count against memory."""

    def __init__(self, columns: int) -> None:
        self._columns, self._rows = columns, 0
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, values: Floats) -> None:
        self._file.seek(self._rows * self._columns * 8)
        self._file.write(np.ascontiguousarray(values, np.float64).data)
        self._rows += len(values)

    def __getitem__(self, rows: slice, /) -> Floats:
        start, stop, _ = rows.indices(self._rows)
        values = np.empty((max(stop - start, 0), self._columns))
        self._file.seek(start * self._columns * 8)
        self._file.readinto(values.data)
        return values[:: rows.step]
