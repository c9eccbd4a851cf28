"""The rows that a monitor's refit may use, and what it remembers of those that it has seen."""

from dataclasses import dataclass

import numpy as np

from plantwatch_agent.adapters.recording import ALARM, Recording
from plantwatch_agent.model.arrays import Bools, Ints
from plantwatch_trainer.refit.case import Case
from plantwatch_trainer.refit.course import LEAST_ERA
from plantwatch_trainer.refit.episodes import Verdicts, accepted_rows, judge_rows
from plantwatch_trainer.refit.memory import ACCEPTED, Memory, Notes, merged, thinned

LEAST_WINDOW = 400  # rows; fewer show no trend
USUAL_WINDOW = 2000  # by default it is this or WINDOW_INTERVALS refit intervals
WINDOW_INTERVALS = 3
MOST_SURVEYED = 600_000  # rows
MARGIN = 1000  # rows surveyed before those needed, to see an alarm that they follow
MOST_WINDOW = (50_000, 2_600_000)  # rows and cells fitted on; a longer window is thinned
MOST_MEMORY = (12_000, 600_000)


@dataclass(frozen=True)
class Window:
    rows: Recording  # without values; they begin before the window does
    verdicts: Verdicts
    size: int
    first: int  # the number of the window's first row
    interval: int  # the rows to expect until the next refit
    taught: Bools  # rows that were accepted, and have not been learned yet

    @property
    def inside(self) -> Bools:
        return (self.rows.numbers >= self.first) | self.taught

    @property
    def teaching(self) -> bool:
        return bool(self.taught.sum() >= LEAST_ERA)

    def alarmed(self, episode: slice) -> Ints:
        return self.rows.numbers[episode][self.rows.flag(ALARM)[episode]]


def survey(case: Case, notes: Notes) -> Window:
    end = case.rows.stop
    pending = [period for period in case.ledger.accepted if period.number > notes.handled]
    begins = [case.history.nearest(case.asset, period.first) or 0 for period in pending]
    interval = max(end - max(notes.seen, case.rows.start), notes.interval // 2)
    size = max(case.settings.window or max(USUAL_WINDOW, WINDOW_INTERVALS * interval), LEAST_WINDOW)
    first = min(end - size, notes.seen - size, *begins) - MARGIN
    rows = case.survey(max(first, end - MOST_SURVEYED))
    # Rows that an earlier commissioned model judged may be from before the plant was changed.
    void = (rows.versions < case.ledger.commissioned) | (rows.numbers < notes.barred)
    taught = accepted_rows(rows, pending) & np.isfinite(rows.indices)
    rows = rows._replace(indices=np.where(void & ~taught, np.nan, rows.indices))
    usual = float(case.current.specimen.usual_index[0])
    verdicts = judge_rows(rows, case.current.delays, usual, case.ledger.accepted)
    rows = rows._replace(states=rows.states | verdicts.accepted * np.uint8(ACCEPTED))
    interval = min(interval, int(verdicts.running.sum()), MOST_SURVEYED // WINDOW_INTERVALS)
    return Window(rows, verdicts, size, end - size, interval, taught & verdicts.healthy)


def read_window(case: Case, window: Window, marked: Bools, most: tuple[int, int]) -> Recording:
    """The marked rows with their values, thinned to at most so many rows and cells."""
    rows = window.rows.take(marked)
    found = case.read(rows.numbers[thinned(rows, _row_limit(case, most))])
    return found._replace(states=rows.states[np.searchsorted(rows.numbers, found.numbers)])


def remember(case: Case, window: Window, memory: Memory) -> Memory:
    """Take in the healthy rows that have left the window."""
    leaving = window.verdicts.healthy & ~window.inside
    rows = merged(memory.healthy, read_window(case, window, leaving, MOST_MEMORY))
    rows = rows.take(thinned(rows, _row_limit(case, MOST_MEMORY)))
    return Memory(memory.notes, rows, memory.faulty)


def _row_limit(case: Case, most: tuple[int, int]) -> int:
    return min(most[0], most[1] // len(case.current.sensors))
