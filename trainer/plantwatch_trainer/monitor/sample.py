"""The healthy rows that every choice is made on, and their division into folds."""

from dataclasses import dataclass

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats, Ints
from plantwatch_agent.model.dynamics import rows_since
from plantwatch_trainer.history import History
from plantwatch_trainer.monitor.filling import fill_missing
from plantwatch_trainer.monitor.modes import find_modes
from plantwatch_trainer.monitor.sensors import Signals, read_signals
from plantwatch_trainer.monitor.wander import find_wander

FOLDS = 5
LONGEST_GAP = 20  # rows kept out of a fit on each side of its held-out rows
ENOUGH_COMPLETE = 300  # rows


@dataclass(frozen=True)
class Sample:
    standard: Floats  # (rows, sensors) (values − mean) / unit, with missing cells filled
    ages: Ints  # (rows,) rows since a start
    trusted: Bools  # (rows,) fit to show a curve: complete, unless too few rows are
    mode: Ints  # (rows,)
    fold: Ints  # (rows,)
    mean: Floats  # (sensors,) like the next two, in the sensors' own units
    scale: Floats
    unit: Floats
    noise: Floats  # (sensors,) the least variance of standardised values
    wander: Floats  # (directions, sensors) W: WᵀW is the extra covariance allowed to slow levels
    wandering: Bools  # (sensors,)
    signals: Signals

    @property
    def modes(self) -> int:
        return int(self.mode.max()) + 1

    def split(self, fold: int) -> tuple[Bools, Bools]:
        """The rows to fit on, and those held out, with a gap between them."""
        held = self.fold == fold
        gap = min(LONGEST_GAP, len(held) // 100)
        fitted = np.convolve(held, np.ones(2 * gap + 1), "same") == 0
        for mode in range(self.modes):
            rows = self.mode == mode
            if fitted[rows].mean() < 0.5:  # a brief mode cannot spare the gap
                fitted[rows] = ~held[rows]
        return fitted, held

    def centres(self, rows: Bools) -> Floats:
        """(modes, sensors) by the marked rows."""
        members = (self.mode == np.arange(self.modes)[:, None]) & rows
        centres: Floats = members @ self.standard / members.sum(axis=1, keepdims=True)
        return centres

    def deviations(self, rows: Bools) -> Floats:
        """Every row, less its mode's centre by the marked rows."""
        centres = self.centres(rows)
        return self.standard - (centres[self.mode] if len(centres) > 1 else centres)


def prepare(healthy: History) -> Sample:
    """From healthy rows in memory."""
    values = healthy.values[:]
    signals = read_signals(values)
    complete = ~np.isnan(values).any(axis=1)
    values = fill_missing(values)
    mean = np.where(signals.constant, values[0], values.mean(axis=0))
    centred = np.where(signals.constant, 0, values - mean)
    trusted = complete | (complete.sum() < max(ENOUGH_COMPLETE, 0.1 * len(values)))
    mode = find_modes(centred, signals.resolution)
    fold = np.empty_like(mode)
    deviations = centred.copy()
    for number in range(mode.max() + 1):
        # Each mode is shared out, so that no fit lacks one.
        rows = np.flatnonzero(mode == number)
        fold[rows] = np.arange(len(rows)) * FOLDS // len(rows)
        deviations[rows] -= deviations[rows].mean(axis=0)
        trusted[rows] |= np.bincount(fold[rows], trusted[rows]).min() < 0.1 * len(rows) / FOLDS
    spread = deviations.std(axis=0)
    noise = signals.noise(mean, spread)
    wandering, wander = find_wander(deviations, noise)
    unit = np.sqrt(spread**2 + noise + (wander**2).sum(axis=0))
    scale = np.where(signals.constant, unit, centred.std(axis=0))
    # A constant's whole tolerance is noise. A larger unit puts it among the tight relationships.
    unit = np.where(signals.constant, 10 * unit, unit)
    ages = rows_since(healthy.starts, -1)
    return Sample(
        centred / unit,
        ages,
        trusted,
        mode,
        fold,
        mean,
        scale,
        unit,
        noise / unit**2,
        wander / unit,
        wandering,
        signals,
    )
