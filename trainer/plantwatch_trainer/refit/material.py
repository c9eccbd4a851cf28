"""The rows of one refit with their values, and how they are shared out between fit and gate."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from plantwatch_agent.adapters.recording import Recording
from plantwatch_agent.model.arrays import Bools, Ints
from plantwatch_trainer.history import History
from plantwatch_trainer.refit.case import Case
from plantwatch_trainer.refit.course import LEAST_ERA, chart_course
from plantwatch_trainer.refit.gauge import Gauge
from plantwatch_trainer.refit.levelling import Leveller, make_leveller
from plantwatch_trainer.refit.memory import ACCEPTED, Memory, merged, thinned
from plantwatch_trainer.refit.window import MOST_WINDOW, Window, read_window

LEAST_RECENT = 400  # rows over which the trend is measured, or else two refit intervals
MOST_HELD_OUT = 3000
LEAST_MEMORY = 3000  # rows of it that a fit may use, or else as many as the window has
SPECIMEN_SHARE = 0.15  # of a fit's rows; a small specimen is repeated, or its modes would be lost
OLDER_PER_TAUGHT = 3  # rows, so that an accepted period is not drowned
LEAST_OLDER = 600
OVERSHOOT = 0.25  # of a refit interval: the drift may stop, or the next refit come late


@dataclass(frozen=True)
class Material:
    """Rows as they were read. The marks are of `rows`."""

    window: Window
    specimen: Recording
    remembered: Recording
    rows: Recording  # the window's healthy rows, and those of drift that outran the schedule
    healthy: Bools
    taught: Bools
    recent: Bools  # those that show the trend
    leveller: Leveller

    def hold_out(self, fitted_to: int) -> Ints:
        """Runs of the rows that the current monitor has not seen, the very last among them.

        The candidate still gets recent rows, so the monitor that is judged is the one promoted.
        """
        fresh = self.taught if self.window.teaching else self.rows.numbers >= fitted_to
        positions = np.flatnonzero(fresh & self.recent if (fresh & self.recent).any() else fresh)
        length = int(np.clip(len(positions) // 12, 10, 100))
        stride = max(3, -(-len(positions) // MOST_HELD_OUT))
        held: Ints = positions[np.arange(len(positions))[::-1] // length % stride == 0]
        return held

    def fitting_rows(self, names: tuple[str, ...], held: Ints) -> History:
        """Every other healthy row, levelled to an offset between now and the next refit."""
        fitted = self.healthy.copy()
        fitted[held] = False
        older = merged(self.remembered, self.rows.take(fitted & ~self.taught))
        specimen, taught = self.specimen, self.rows.take(fitted & self.taught)
        if self.window.teaching:
            most = max(OLDER_PER_TAUGHT * len(taught.numbers), LEAST_OLDER) // 2
            older, specimen = (part.take(thinned(part, most)) for part in (older, specimen))
        older = merged(older, taught)
        repeats = max(1, int(SPECIMEN_SHARE * len(older.numbers) / max(len(specimen.numbers), 1)))
        rows = Recording._make(map(np.concatenate, zip(*[specimen] * repeats, older, strict=True)))
        # Up and down ten times, so that every fold of the fit sees the whole range.
        wave = np.abs(np.linspace(0, 20, len(rows.numbers)) % 2 - 1)
        ahead = self.window.interval * (wave * (1 + 2 * OVERSHOOT) - OVERSHOOT)
        return History(names, self.leveller.level(rows, ahead).values, rows.rows.starts)


def gather(case: Case, window: Window, memory: Memory, gauge: Gauge, usable: Bools) -> Material:
    """`usable` marks the rows of the window to read."""
    rows = read_window(case, window, usable, MOST_WINDOW)
    recent = _recent(rows, window.interval)
    specimen = case.baseline.specimen.recording()
    remembered = memory.healthy.take(memory.healthy.numbers < rows.numbers[0])
    remembered = remembered.take(thinned(remembered, max(window.size, LEAST_MEMORY)))
    older = [specimen, *_regimes(merged(remembered, rows.take(~recent)), memory.notes.barred)]
    latest = rows.take(recent)
    course = chart_course(
        gauge, [case.completed(part) for part in older], case.completed(latest), case.rows.stop
    )
    position = np.searchsorted(window.rows.numbers, rows.numbers)
    return Material(
        window,
        specimen,
        remembered,
        rows,
        window.verdicts.healthy[position],
        window.taught[position],
        recent,
        make_leveller(course, latest.values),
    )


def _recent(rows: Recording, interval: int) -> Bools:
    first = min(rows.numbers[-1] - 2 * interval, rows.numbers[-LEAST_RECENT:][0])
    recent: Bools = rows.numbers >= first
    # An accepted period begins with a jump, which is no trend.
    accepted = rows.flag(ACCEPTED)
    for change in np.flatnonzero(np.diff(accepted, prepend=False)):
        if len(recent) - change >= (LEAST_ERA if accepted[change] else LEAST_RECENT):
            recent[:change] = False
    return recent


def _regimes(rows: Recording, barred: int) -> list[Recording]:
    """The rows, cut where the offset may have jumped: at accepted periods, and at a rollback."""
    cuts = np.flatnonzero(np.diff(rows.flag(ACCEPTED)) | np.diff(rows.numbers < barred)) + 1
    edges = [0, *cuts.tolist(), len(rows.numbers)]
    return [rows.take(slice(first, end)) for first, end in pairwise(edges) if end > first]
