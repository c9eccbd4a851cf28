"""Scores rows as they come. One row, any split into blocks, and a whole file get the same answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats, Floats32, Ints
from plantwatch_agent.model.blame import Blame
from plantwatch_agent.model.diagnosis import Diagnosis, Statistic, explain
from plantwatch_agent.model.dynamics import (
    SMOOTHING,
    blind_directions,
    prediction_errors,
    rows_since,
    smooth,
)
from plantwatch_agent.model.estimate import Hole, fill_hole, patterns, plan_hole
from plantwatch_agent.model.monitor import Assessment, Monitor, assess, standardise

BLOCK = 512  # rows worked on at once, so that they stay in the processor's cache
MEMORY = 12  # rows over which `dynamic` is blamed
REMEMBERED_HOLES = 8
_FADING = (1 - SMOOTHING) ** np.arange(MEMORY)


class Past(NamedTuple):
    """All that the scores of later rows depend on."""

    along: Floats32  # (lags + MEMORY, rank) the latest rows, along the ellipsoid's axes
    missing: Bools | None  # (lags + MEMORY, sensors) their holes; None if they had none
    age: int  # how many rows the latest is past a start; -1 if the next row is a start
    level: float  # `dynamic` less its typical value


@dataclass(slots=True)
class MonitorScores:
    t2: Floats  # (rows,) NaN where it cannot be computed, like the next three
    spe: Floats
    dynamic: Floats
    index: Floats  # the largest statistic as a multiple of its limit
    suspect: Ints  # the column most to blame; -1 unless index > 1
    filled: Floats  # (rows, sensors) the values, with missing cells estimated
    source: tuple[Past, Floats, Bools]  # what was scored, from which to diagnose a row


class _Block(NamedTuple):
    """The working of a few rows."""

    seen: Assessment
    missing: Bools | None  # (rows, sensors)
    along: Floats32  # (lags + MEMORY + rows, rank)
    ages: Ints | None  # (rows,) None if every row is far past a start
    dynamic: Floats
    index: Floats
    after: Past


class MonitorScorer:
    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self._limits = np.array([monitor.limits.t2, monitor.limits.spe])
        self._kept = monitor.lags + MEMORY
        rank = monitor.ellipsoid.axes.shape[1]
        self._past = Past(np.zeros((self._kept, rank), np.float32), None, -1, 0.0)
        self._blame = Blame(monitor)
        self._hole = lru_cache(REMEMBERED_HOLES)(self._plan)
        self._blind = lru_cache(REMEMBERED_HOLES)(
            lambda key: blind_directions(monitor, self._hole(key))
        )

    def score(self, values: Floats, starts: Bools) -> MonitorScores:
        """Score the next rows (rows, sensors), NaN where unknown. No lag crosses `starts` (rows,)."""
        source = (self._past, values, starts)
        if 0 < len(values) <= BLOCK:
            return MonitorScores(*self._score_block(values, starts), source)
        t2, spe, dynamic, index = np.empty((4, len(values)))
        suspect, filled = np.empty(len(values), np.int64), values
        for first in range(0, len(values), BLOCK):
            rows = slice(first, first + BLOCK)
            part = values[rows]
            t2[rows], spe[rows], dynamic[rows], index[rows], suspect[rows], whole = (
                self._score_block(part, starts[rows])
            )
            if whole is not part:
                filled = values.copy() if filled is values else filled
                filled[rows] = whole
        return MonitorScores(t2, spe, dynamic, index, suspect, filled, source)

    def diagnose(self, scores: MonitorScores, row: int, names: Sequence[str]) -> Diagnosis:
        """Explain one row of `scores`. The values that were scored must not have changed since."""
        past, values, starts = scores.source
        row = range(len(values))[row]
        # Whatever lies more than a block back has faded from every statistic.
        rows = slice(max(0, row + 1 - BLOCK), row + 1)
        block = self._work(past, values[rows], starts[rows])
        last = np.array([len(block.index) - 1])
        blame = self._blame_rows(block, last)[0]
        ratios = block.seen.statistics[-1] / self._limits
        statistic: Statistic = "t2" if ratios[0] > ratios[1] else "spe"
        if self._is_dynamic(block, last)[0]:
            statistic = "dynamic"
        usual = None
        if self._is_pattern(block, last)[0]:
            centre = block.seen.standard[-1] - block.seen.deviations[-1]
            usual = centre * self.monitor.unit + self.monitor.mean
        return explain(self.monitor, statistic, blame, values[row], usual, names)

    def _score_block(
        self, values: Floats, starts: Bools
    ) -> tuple[Floats, Floats, Floats, Floats, Ints, Floats]:
        block = self._work(self._past, values, starts)
        self._past = block.after
        suspect = np.full(len(values), -1)
        over = (block.index > 1).nonzero()[0]
        if len(over):
            suspect[over] = self._blame_rows(block, over).argmax(axis=1)
        if block.missing is not None:
            estimates = block.seen.standard * self.monitor.unit + self.monitor.mean
            values = np.where(block.missing, estimates, values)
        statistics = block.seen.statistics
        return statistics[:, 0], statistics[:, 1], block.dynamic, block.index, suspect, values

    def _work(self, past: Past, values: Floats, starts: Bools) -> _Block:
        monitor, count = self.monitor, len(values)
        standard = standardise(monitor, values)
        holes = np.isnan(standard)
        missing = holes if np.count_nonzero(holes) else None
        if missing is not None:
            for pattern, rows in patterns(missing):
                standard[rows] = fill_hole(monitor, self._hole(pattern.tobytes()), standard[rows])
        seen = assess(monitor, standard)
        ages = None
        if missing is not None or past.age < self._kept or np.count_nonzero(starts):
            unknown = np.count_nonzero(holes, axis=1) * 2 > holes.shape[1]
            seen.statistics[unknown] = np.nan
            # No lag may reach an unknown row either.
            starts = starts | unknown | np.append(past.age < 0, unknown[:-1])
            ages = rows_since(starts, past.age) - unknown
        along = np.concatenate([past.along, seen.along], dtype=np.float32)
        recent = None
        if missing is not None or past.missing is not None:
            before = (
                np.zeros((self._kept, holes.shape[1]), bool)
                if past.missing is None
                else past.missing
            )
            recent = np.concatenate([before, holes])
        excess = self._excess(along[MEMORY:], None if recent is None else recent[MEMORY:], seen)
        if ages is None and count == 1:
            levels = SMOOTHING * excess + (1 - SMOOTHING) * past.level
        else:
            if ages is not None:
                excess[ages < monitor.lags] = 0
            levels = smooth(excess, starts, past.level)
        dynamic = levels + monitor.dynamics.typical
        if ages is not None:
            dynamic[ages < monitor.lags] = np.nan
        ratios = seen.statistics / self._limits
        index = np.fmax(np.maximum(ratios[:, 0], ratios[:, 1]), dynamic / monitor.limits.dynamic)
        after = Past(
            along[count:].copy(),
            recent[count:].copy() if recent is not None and recent[count:].any() else None,
            past.age + count if ages is None else int(ages[-1]),
            levels[-1],
        )
        return _Block(seen, missing, along, ages, dynamic, index, after)

    def _excess(self, along: Floats32, missing: Bools | None, seen: Assessment) -> Floats:
        """How far each row's squared error is over the typical; both inputs start with the lags."""
        dynamics = self.monitor.dynamics
        errors = prediction_errors(dynamics.filters, along)
        sizes = np.vecdot(errors, errors).astype(np.float64)
        weights = dynamics.weights if seen.mode is None else dynamics.weights[seen.mode]
        sizes *= weights
        if missing is not None:
            touched = missing[: len(errors)].copy()
            for lag in range(1, len(dynamics.filters)):
                touched |= missing[lag : lag + len(errors)]
            for pattern, rows in patterns(touched):
                blind = self._blind(pattern.tobytes())
                lost = errors[rows] @ blind
                kept = 1 - np.vecdot(lost, lost) / (np.vecdot(errors[rows], errors[rows]) + 1e-30)
                # What cannot be seen counts as typical, so that the limit keeps its meaning.
                unseen = dynamics.typical * np.vdot(blind, blind) / len(blind)
                sizes[rows] = sizes[rows] * np.maximum(kept, 0) + unseen
        excess: Floats = np.minimum(sizes, dynamics.ceiling) - dynamics.typical
        return excess

    def _plan(self, pattern: bytes) -> Hole:
        return plan_hole(self.monitor, np.frombuffer(pattern, bool))

    def _is_dynamic(self, block: _Block, rows: Ints) -> Bools:
        """Whether `dynamic` alone speaks. When T² or SPE exceeds as well, it is the cause."""
        static = (block.seen.statistics[rows] / self._limits).max(axis=1)
        return (static <= 1) & (block.index[rows] > static)

    def _is_pattern(self, block: _Block, rows: Ints) -> Bools:
        """Whether the sensors agree with each other, and have gone too far together."""
        linear = block.seen.linear[rows] / self._limits
        pattern: Bools = (linear[:, 0] > 1) & (linear[:, 0] >= block.index[rows])
        return pattern

    def _blame_rows(self, block: _Block, rows: Ints) -> Floats:
        seen = block.seen
        blame = self._blame.linear(seen.deviations[rows])
        dynamic, pattern = self._is_dynamic(block, rows), self._is_pattern(block, rows)
        blame[pattern] = seen.deviations[rows[pattern]] ** 2
        if self.monitor.curved and (chosen := ~dynamic & ~pattern).any():
            blame[chosen] = self._blame.curved(
                seen.standard[rows[chosen]], seen.deviations[rows[chosen]]
            )
        if dynamic.any():
            blame[dynamic] = self._blame_recent(block, rows[dynamic])
        if block.missing is not None:
            blame[block.missing[rows]] = -1
        return blame

    def _blame_recent(self, block: _Block, rows: Ints) -> Floats:
        """Blame summed over the rows that `dynamic` still remembers."""
        monitor = self.monitor
        back = np.arange(MEMORY)
        needed, where = np.unique(rows[:, None] + MEMORY - back, return_inverse=True)
        errors = prediction_errors(monitor.dynamics.filters, block.along)[needed]
        levels = block.along[needed + monitor.lags] @ monitor.ellipsoid.axes.T
        blame = np.maximum(self._blame.dynamic(errors), self._blame.linear(levels))
        blame *= np.minimum(
            1, monitor.dynamics.ceiling / (blame.max(axis=1, keepdims=True) + 1e-12)
        )
        weights = np.broadcast_to(_FADING, where.shape)
        if block.ages is not None:
            weights = weights * (block.ages[rows, None] - back >= monitor.lags)
        total: Floats = (weights[:, None, :] @ blame[where])[:, 0]
        return total
