"""The healthy rows that every choice is made on, and their division into folds."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from plantwatch_agent.errors import UserError
from plantwatch_agent.model.arrays import Bools, Floats, Ints
from plantwatch_agent.model.runs import rows_since
from plantwatch_trainer.history import History
from plantwatch_trainer.monitor.filling import fill_missing
from plantwatch_trainer.monitor.modes import find_modes, leading_axes
from plantwatch_trainer.monitor.sensors import Signals, read_signals
from plantwatch_trainer.monitor.wander import Wander, find_wander

MOST_AXES = 256  # with more sensors than this, only leading axes are modelled one by one
FOLDS = 5
LONGEST_GAP = 20  # rows kept out of a fit on each side of its held-out rows
ENOUGH_COMPLETE = 300  # rows
LEAST_VALUES = 5  # of each sensor
COUNTING_ROOM = 1e5  # times its spread in the history, which a totaliser is free to move


@dataclass(frozen=True)
class Sample:
    standard: Floats  # (rows, sensors) (values − mean) / unit, with missing cells filled
    ages: Ints  # (rows,) rows since a start
    trusted: Bools  # (rows,) fit to show a curve: complete, unless too few rows are
    mode: Ints  # (rows,)
    fold: Ints  # (rows,)
    mean: Floats  # (sensors,) in the sensors' own units, like the next two
    scale: Floats
    unit: Floats
    variance: Floats  # (sensors,) within a mode; standardised, like the next two
    noise: Floats  # (sensors,) the least variance to assume
    wander: Wander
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

    def deviations(self, rows: Bools | Ints, centres: Floats) -> Floats:
        """Some rows, less their modes' `centres` (modes, sensors)."""
        deviations = self.standard[rows]
        deviations -= centres[self.mode[rows]] if len(centres) > 1 else centres
        return deviations


def thin(rows: Bools, count: int) -> Ints:
    """The numbers of at most `count` marked rows, evenly spread."""
    numbers = np.flatnonzero(rows)
    if len(numbers) <= count:
        return numbers
    # Steps of uneven length, so as not to fall in with a cycle of the plant.
    edges = np.linspace(0, len(numbers), count + 1).astype(np.int64)
    offsets = np.arange(count) * 0.618034 % 1 * np.diff(edges)
    chosen: Ints = numbers[edges[:-1] + offsets.astype(np.int64)]
    return chosen


def prepare(healthy: History, totalisers: Collection[str]) -> Sample:
    """From healthy rows in memory."""
    values = healthy.values[:]
    signals = read_signals(values)
    named = np.isin(healthy.names, [*totalisers]) & ~signals.constant
    signals = replace(signals, totaliser=signals.totaliser | named)
    known = ~np.isnan(values)
    _require_signal(healthy.names, known, signals)
    values = fill_missing(values)
    mean = np.where(signals.constant, values[0], values.mean(axis=0))
    still = signals.constant | signals.totaliser
    centred = (values - mean) * ~still
    mode = find_modes(centred, signals.resolution)
    trusted = known.all(axis=1)
    trusted |= trusted.sum() < max(ENOUGH_COMPLETE, 0.1 * len(values))
    fold, deviations = np.empty_like(mode), centred.copy()
    for number in range(mode.max() + 1):
        # Each mode is shared out, so that no fit lacks one.
        rows = np.flatnonzero(mode == number)
        fold[rows] = np.arange(len(rows)) * FOLDS // len(rows)
        deviations[rows] -= deviations[rows].mean(axis=0)
        trusted[rows] |= np.bincount(fold[rows], trusted[rows]).min() < 0.1 * len(rows) / FOLDS
    variance = deviations.var(axis=0)
    noise = signals.noise(mean, variance)
    counted = values[:, signals.totaliser].std(axis=0)
    noise[signals.totaliser] = (COUNTING_ROOM * counted) ** 2
    wander = find_wander(deviations, noise)
    unit = np.sqrt(variance + noise + (wander.room**2).sum(axis=0))
    if len(unit) > MOST_AXES:
        # Outside a few axes the model has one variance, so the sensors must be alike there.
        unit = np.sqrt(_unshared(deviations / unit) * unit**2 + noise)
    scale = np.where(signals.constant, unit, centred.std(axis=0))
    scale[signals.totaliser] = counted
    # A constant's whole tolerance is noise. A larger unit puts it among the tight relationships.
    unit = np.where(still, 10 * unit, unit)
    return Sample(
        standard=centred / unit,
        ages=rows_since(healthy.starts, -1),
        trusted=trusted,
        mode=mode,
        fold=fold,
        mean=mean,
        scale=scale,
        unit=unit,
        variance=(variance + noise) / unit**2,
        noise=noise / unit**2,
        wander=replace(wander, room=wander.room / unit),
        signals=signals,
    )


def _unshared(standard: Floats) -> Floats:
    """Each column's variance once the leading principal axes are taken out."""
    rows = standard[thin(np.ones(len(standard), bool), 2000)]
    axes = leading_axes(rows, min(32, len(rows) // 10))
    variance: Floats = (rows - rows @ axes @ axes.T).var(axis=0)
    # Few rows tell the sensors apart only roughly.
    return variance + float(np.median(variance)) * 10 / len(rows)


def _require_signal(names: tuple[str, ...], known: Bools, signals: Signals) -> None:
    counts = known.sum(axis=0)
    if counts.min() < LEAST_VALUES:
        name = names[counts.argmin()]
        raise UserError(
            f"sensor {name!r} has {counts.min()} values among the healthy rows, and needs at least "
            f"{LEAST_VALUES}: leave it out with --ignore, or export a period in which it reports"
        )
    if signals.constant.all():
        raise UserError(
            "every sensor is constant in the healthy rows, so there is nothing to learn: "
            "export a period in which the plant runs"
        )
