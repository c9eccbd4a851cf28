"""Scores rows as they come. One row, any split into blocks, and a whole file score the same."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats, Ints
from plantwatch_agent.model.blame import Judge, Working
from plantwatch_agent.model.diagnosis import Diagnosis, Statistic, explain
from plantwatch_agent.model.dynamics import Follower, Past
from plantwatch_agent.model.estimate import Holes
from plantwatch_agent.model.monitor import Monitor, assess, standardise

BLOCK = 512  # rows worked on at once, so that they stay in the processor's cache
_NOBODY = np.full(BLOCK, -1)


@dataclass(slots=True)
class MonitorScores:
    t2: Floats  # (rows,) NaN where it cannot be computed, like the next three
    spe: Floats
    dynamic: Floats
    index: Floats  # the largest statistic as a multiple of its limit
    suspect: Ints  # the column most to blame; -1 unless index > 1
    filled: Floats  # (rows, sensors) the values, with missing cells estimated
    source: tuple[Past, Floats, Bools]  # what was scored, from which to diagnose a row


class MonitorScorer:
    """A row with over half of its sensors missing is unknown: it has no scores."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self._holes = Holes(monitor)
        self._follower = Follower(monitor, self._holes)
        self._judge = Judge(monitor)
        self._past = self._follower.beginning()

    def score(self, values: Floats, starts: Bools) -> MonitorScores:
        """The next rows (rows, sensors), NaN where unknown. No lag reaches back over `starts`."""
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
        work = self._work(past, values[rows], starts[rows])
        verdict = self._judge(work, np.array([len(work.indices) - 1]))
        statistic: Statistic = "dynamic" if verdict.dynamic[0] else "spe"
        usual = None
        if verdict.pattern[0]:
            modes, mode = self.monitor.modes, work.seen.mode
            centre = modes.centres[mode[-1]] if modes and mode is not None else 0.0
            statistic, usual = "t2", centre * self.monitor.unit + self.monitor.mean
        elif scores.t2[row] > self.monitor.limits.t2 and scores.spe[row] <= self.monitor.limits.spe:
            statistic = "t2"
        return explain(self.monitor, statistic, verdict.blame[0], values[row], usual, names)

    def _score_block(
        self, values: Floats, starts: Bools
    ) -> tuple[Floats, Floats, Floats, Floats, Ints, Floats]:
        work = self._work(self._past, values, starts)
        self._past = work.motion.after
        suspect = _NOBODY[: len(values)].copy()
        over = (work.indices > 1).nonzero()[0]
        if len(over):
            suspect[over] = self._judge(work, over).blame.argmax(axis=1)
        if work.missing is not None:
            estimates = work.seen.standard * self.monitor.unit + self.monitor.mean
            values = np.where(work.missing, estimates, values)
        statistics = work.seen.statistics
        return (
            statistics[:, 0],
            statistics[:, 1],
            work.motion.dynamic,
            work.indices,
            suspect,
            values,
        )

    def _work(self, past: Past, values: Floats, starts: Bools) -> Working:
        monitor = self.monitor
        standard = standardise(monitor, values)
        holes = np.isnan(standard)
        missing = holes if np.count_nonzero(holes) else None
        if missing is not None:
            self._holes.fill(standard, missing)
        seen = assess(monitor, standard)
        if missing is not None:
            seen.statistics[missing.sum(axis=1) * 2 > missing.shape[1]] = np.nan
        static = monitor.static_index(seen.statistics)
        motion = self._follower.follow(past, seen, static, missing, starts)
        index = np.fmax(static, motion.dynamic / monitor.limits.dynamic)
        return Working(seen, missing, static, motion, index)
