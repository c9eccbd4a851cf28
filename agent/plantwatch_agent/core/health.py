"""The data alarm's causes that rows show: sensors that are dead, and sensors that are frozen."""

import math
from collections.abc import Iterator

import numpy as np

from plantwatch_agent.core.alarms import Cause, Panel
from plantwatch_agent.model.arrays import Bools, Floats
from plantwatch_agent.model.frozen import FrozenWatch
from plantwatch_agent.model.manifest import Model
from plantwatch_agent.model.runs import rows_since
from plantwatch_agent.wording import listed

DEAD_SECONDS = 10.0
DEAD_ROWS = (5, 30)  # the least and most rows that this may be
FIRST_SECONDS = 25.0  # in which none is dead: devices that send every ten take two batches to meet
BACK_ROWS = 3  # readings in a row after which a dead sensor counts as back

_SENTENCES = {
    "missing": "No usable reading from {}. Check the sensor and its link.",
    "frozen": "{} stayed at one value for far longer than normal. Check the transmitter.",
}


class SensorHealth:
    def __init__(self, model: Model, panel: Panel) -> None:
        """It goes on from the panel's causes, so that a restart does not clear them."""
        self._names, self._panel = model.sensors, panel
        self._frozen = FrozenWatch(model.monitor)
        least, most = DEAD_ROWS
        self._dead_rows = min(max(math.ceil(DEAD_SECONDS / (model.period or 2)), least), most)
        self._named = {key: self._in_cause(key) for key in _SENTENCES}
        self._missing_for = np.zeros(len(self._names), np.int64)
        self._present_for = np.zeros(len(self._names), np.int64)
        self._stuck = self._named["frozen"].copy()  # frozen before we started, and not moved since
        self._stuck_at = np.full(len(self._names), np.nan)
        first_rows = FIRST_SECONDS / model.period if model.period else 0
        self._rows, self._due = 0, np.maximum(model.hold, first_rows)  # a slow sensor takes longer
        self._troubled = any(panel.cause("data", key) for key in _SENTENCES)
        self._idle: tuple[bytes, bytes] | None = None  # flags of a row that would change nothing

    def update(self, values: Floats, missing: Bools | None) -> list[tuple[int, str, Cause | None]]:
        """The rows at which a cause changes, each with its key and the new cause."""
        frozen = self._frozen.update(values)
        self._rows += len(values)
        if missing is None and frozen is None and not self._troubled:
            return []
        if len(values) > 1:
            self._idle = None
            return list(self._changes(values, missing, frozen))
        # A sensor can stay dead or frozen for months, and that should cost little.
        flags = _packed(missing), _packed(frozen)
        if flags == self._idle:
            return []
        changes = list(self._changes(values, missing, frozen))
        settled = flags[0] == _packed(self._named["missing"]) and not self._stuck.any()
        self._idle = flags if settled else None
        return changes

    def _changes(
        self, values: Floats, missing: Bools | None, frozen: Bools | None
    ) -> Iterator[tuple[int, str, Cause | None]]:
        nothing = np.zeros(values.shape, np.bool_)
        dead = self._dead(nothing if missing is None else missing)
        frozen = (nothing if frozen is None else frozen) | self._still_stuck(values)
        for key, flags in (("missing", dead), ("frozen", frozen)):
            changed = (flags != np.vstack([self._named[key], flags[:-1]])).any(axis=1)
            changed[0] |= self._cause(key, self._named[key]) != self._panel.cause("data", key)
            self._named[key] = flags[-1].copy()
            for row in changed.nonzero()[0].tolist():
                yield row, key, self._cause(key, flags[row])
        self._troubled = bool(dead[-1].any() or frozen[-1].any() or self._missing_for.any())

    def _dead(self, missing: Bools) -> Bools:
        dead = np.zeros(missing.shape, np.bool_)
        watched = missing.any(axis=0) | self._named["missing"]
        self._missing_for[~watched] = 0
        missing_for = rows_since(~missing[:, watched], self._missing_for[watched])
        present_for = rows_since(missing[:, watched], self._present_for[watched])
        self._missing_for[watched], self._present_for[watched] = missing_for[-1], present_for[-1]
        row = np.arange(2, len(missing) + 2)[:, None]
        before = self._named["missing"][watched]
        overdue = (row - 1 + self._rows - len(missing)) > self._due[watched]
        dies = overdue & (missing_for >= self._dead_rows)
        died = np.maximum.accumulate(np.where(dies, row, before))
        dead[:, watched] = died > np.maximum.accumulate(row * (present_for >= BACK_ROWS))
        return dead

    def _still_stuck(self, values: Floats) -> Bools:
        if not self._stuck.any():
            return self._stuck
        first_known = values[np.isfinite(values).argmax(axis=0), np.arange(len(self._names))]
        self._stuck_at = np.where(np.isnan(self._stuck_at), first_known, self._stuck_at)
        moved = np.logical_or.accumulate(np.isfinite(values) & (values != self._stuck_at))
        stuck: Bools = self._stuck & ~moved
        self._stuck = stuck[-1].copy()
        return stuck

    def _in_cause(self, key: str) -> Bools:
        cause = self._panel.cause("data", key)
        return np.isin(self._names, cause.sensors if cause else ())

    def _cause(self, key: str, flags: Bools) -> Cause | None:
        names = tuple(self._names[column] for column in flags.nonzero()[0])
        return Cause(_SENTENCES[key].format(listed(names)), names) if names else None


def _packed(flags: Bools | None) -> bytes:
    return b"" if flags is None else flags.tobytes().rstrip(b"\0")
