"""Choosing the process alarm's delays from how long healthy exceedances last.

An on-delay of k rows raises the alarm when the least index of the last k rows passes 1. So the
false-alarm rate is how often that running minimum rises through 1. Held-out rows cover hours where
the aim is one false alarm in days, so the rate is extrapolated from the minimum's peaks.

As in an overcurrent relay, the further the index is over its limit the sooner the alarm comes:
each shorter delay gets the level that healthy rows reach just as seldom.
"""

import math
from typing import NamedTuple

import numpy as np

from plantwatch_agent.errors import UserError
from plantwatch_agent.model.arrays import Bools, Floats, Ints
from plantwatch_agent.model.manifest import Delays, Step
from plantwatch_trainer.history import History

AIM = 0.1  # false alarms a day, with room for the error of extrapolating
TOLERATED = 0.7  # a day, where a longer delay would be a long wait
LONG_WAIT = 600.0  # seconds
LONG_WAIT_ROWS = 5  # the same, for slow data
MOST_SLOW_ROWS = 30
UNTIMED_PERIOD = 60.0  # seconds: taken for rows that have no time
LEAST_ON_ROWS = 3
LEAST_OFF_ROWS = 5
MOST_OFF_SECONDS = 60.0
MEMORY_SECONDS = 200.0  # the most that a plant's slowness adds
THRESHOLD_QUANTILE = 0.9
MEMORY_SAMPLE = 20_000
MOST_INDEX = 1e15  # keeps the powers of a wild peak finite


class _Tail(NamedTuple):
    """The peaks of a series, one for each time it rose over the threshold."""

    threshold: float
    peaks: Floats
    rows: int
    crossings: int  # how often it rose through 1

    def rate(self) -> float:
        """How often, a row, the series rises through 1, if peaks have an exponential tail."""
        spread = _upper_mean(self.peaks - self.threshold)
        fitted = len(self.peaks) * math.exp((self.threshold - 1) / spread)
        return max(fitted, self.crossings) / self.rows

    def level(self, rate: float) -> float:
        """The level passed at this rate. Far over the limit, tails are heavy: a power law."""
        base = max(self.threshold, 0.01)
        spread = _upper_mean(np.log(np.maximum(self.peaks / base, 1)))
        rarer = math.log(max(len(self.peaks) / (self.rows * rate), 1))
        fitted = base * math.exp(min(rarer * spread, math.log(MOST_INDEX)))
        # A lone high peak barely moves the fit, yet one seen in hours will be outdone in days.
        return max(fitted, float(self.peaks.max()) ** 2)


def choose_delays(
    held_out_index: Floats, period: float | None, memory: int = 0
) -> tuple[Delays, float]:
    """The delays, and the rows to expect between false alarms. `memory` is `plant_memory`'s."""
    index = np.minimum(held_out_index[np.isfinite(held_out_index)], MOST_INDEX)
    if len(index) < LEAST_ON_ROWS:
        raise UserError(
            f"too little data: {len(index)} held-out rows could be scored, and the alarm's delays "
            "rest on them; export a longer period, with fewer blanks"
        )
    period = period or UNTIMED_PERIOD
    day = 86_400 / period  # rows
    long_wait = max(LONG_WAIT / period, LONG_WAIT_ROWS)
    longest = min(max(long_wait, MOST_SLOW_ROWS), len(index) / 8)
    # A healthy plant now and then strays past all that it did in training, for a time that its own
    # slowness sets. No held-out row can show that.
    shortest = min(0.75 * memory, MEMORY_SECONDS / period)

    rows = LEAST_ON_ROWS
    least = np.lib.stride_tricks.sliding_window_view(index, rows).min(axis=1)
    tails = {rows: _tail(least)}
    while rows < longest and (rows < shortest or tails[rows].rate() > _aim(rows < long_wait, day)):
        step = math.ceil(rows / 5)
        rows, least = rows + step, np.minimum(least[:-step], least[step:])
        tails[rows] = _tail(least)

    deadband = float(np.clip(1 - np.quantile(index, THRESHOLD_QUANTILE), 0.05, 0.3))
    delays = Delays(
        on_rows=rows,
        off_rows=max(min(rows, math.ceil(MOST_OFF_SECONDS / period)), LEAST_OFF_ROWS),
        deadband=round(deadband, 2),
        sooner=_steps(tails, _aim(True, day)),
    )
    # However thin the fitted tail, the data cannot vouch for better than the aim.
    return delays, 1 / max(tails[rows].rate(), _aim(True, day))


def plant_memory(history: History) -> int:
    """Roughly the rows over which the typical sensor forgets its value."""
    values = np.ma.masked_invalid(history.values[:MEMORY_SAMPLE][:, :100])
    variances, lag = values.var(axis=0), 1
    while lag < len(values) / 8:
        change = ((values[lag:] - values[:-lag]) ** 2).mean(axis=0) / (2 * variances)
        if not change.count() or np.median(change.compressed()) >= 1 - 1 / math.e:
            break
        lag *= 2
    return lag


def _aim(strict: bool, rows_a_day: float) -> float:
    """False alarms a row. For hourly data, one in ten days would be one in every 240 rows."""
    return min(AIM / rows_a_day, 1 / 2000) * (1 if strict else TOLERATED / AIM)


def _steps(tails: dict[int, _Tail], rate: float) -> tuple[Step, ...]:
    on_rows = max(tails)
    steps: list[Step] = []
    for rows, tail in tails.items():
        if rows < on_rows and (not steps or rows >= 2 * steps[-1].rows):
            level = max(tail.level(rate), 1 + math.sqrt(on_rows / rows) / 2)
            level = max(level, math.sqrt(steps[-1].index)) if steps else level
            if not steps or level < steps[-1].index:
                steps.append(Step(rows, float(f"{level:.3g}")))
    return tuple(steps)


def _tail(series: Floats) -> _Tail:
    threshold = min(float(np.quantile(series, THRESHOLD_QUANTILE)), 1.0)
    peaks = np.maximum.reduceat(series, _rises(series >= threshold))
    return _Tail(threshold, peaks, len(series), len(_rises(series > 1)))


def _rises(above: Bools) -> Ints:
    return np.flatnonzero(above & ~np.concatenate([[False], above[:-1]]))


def _upper_mean(excesses: Floats) -> float:
    """One standard error up, since it rests on few peaks."""
    return max(float(excesses.mean()) * (1 + 1 / math.sqrt(len(excesses))), 1e-9)
