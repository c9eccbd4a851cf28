"""Choosing the process alarm's delays from how long healthy exceedances last.

An on-delay of k rows raises the alarm when the least index of the last k rows passes 1. So the
false-alarm rate is how often that running minimum rises through 1. Held-out rows cover hours where
the aim is one false alarm in days, so the rate is extrapolated: the minimum's peaks over a high
threshold are taken to have an exponential tail.
"""

import math
from typing import NamedTuple

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats, Ints
from plantwatch_agent.model.manifest import Delays

FALSE_ALARMS_A_DAY = 0.1  # the aim, with room for the error of extrapolating
LEAST_ROWS_BETWEEN = 1000  # the aim for slow or untimed data
LEAST_ON_ROWS = 3
LEAST_OFF_ROWS = 5
LONGEST_DELAY = 600.0  # seconds, or LONGEST_DELAY_ROWS if that is more
LONGEST_DELAY_ROWS = 24
LEAST_URGENT_INDEX = 2.0
THRESHOLD_QUANTILE = 0.9


class _Tail(NamedTuple):
    """The peaks of a series, one for each time it rose over the threshold."""

    threshold: float
    peaks: Floats
    rows: int
    crossings: int  # how often it rose through 1

    @property
    def spread(self) -> float:
        """The tail's scale, one standard error up, since it rests on few peaks."""
        excess = float(np.mean(self.peaks - self.threshold))
        return max(excess * (1 + 1 / math.sqrt(len(self.peaks))), 1e-9)

    def rate(self, level: float) -> float:
        """How often, a row, the series rises through a level of 1 or more."""
        fitted = len(self.peaks) * math.exp(min((self.threshold - level) / self.spread, 0.0))
        seen = self.crossings if level == 1 else int((self.peaks > level).sum())
        return max(fitted, seen) / self.rows

    def level(self, rate: float) -> float:
        fitted = self.threshold + self.spread * math.log(len(self.peaks) / (self.rows * rate))
        return max(fitted, float(self.peaks.max()))


def choose_delays(held_out_index: Floats, period: float | None) -> tuple[Delays, float]:
    """The delays, and the rows to expect between false alarms with them."""
    index = held_out_index[np.isfinite(held_out_index)]
    aim = min(FALSE_ALARMS_A_DAY * (period or math.inf) / 86_400, 1 / LEAST_ROWS_BETWEEN)
    longest = max(LONGEST_DELAY / (period or math.inf), LONGEST_DELAY_ROWS)
    longest = min(longest, len(index) / 8)

    on_rows = LEAST_ON_ROWS
    least = np.lib.stride_tricks.sliding_window_view(index, on_rows).min(axis=1)
    tail = quick = _tail(least)
    while tail.rate(1.0) > aim and on_rows < longest:
        step = math.ceil(on_rows / 5)
        least = np.minimum(least[:-step], least[step:])
        on_rows, tail = on_rows + step, _tail(least)

    urgent_index = max(quick.level(aim / 2), LEAST_URGENT_INDEX)
    deadband = float(np.clip(1 - np.quantile(index, THRESHOLD_QUANTILE), 0.05, 0.3))
    delays = Delays(
        on_rows=on_rows,
        off_rows=max(on_rows, LEAST_OFF_ROWS),
        deadband=round(deadband, 2),
        urgent_rows=LEAST_ON_ROWS,
        urgent_index=round(urgent_index, 2),
    )
    # However thin the fitted tail, the data cannot vouch for much better than the aim.
    return delays, 1 / max(tail.rate(1.0) + quick.rate(urgent_index), aim / 2)


def _tail(series: Floats) -> _Tail:
    threshold = min(float(np.quantile(series, THRESHOLD_QUANTILE)), 1.0)
    rises = _rises(series >= threshold)
    peaks = np.maximum.reduceat(series, rises)
    return _Tail(threshold, peaks, len(series), len(_rises(series > 1)))


def _rises(above: Bools) -> Ints:
    return np.flatnonzero(above & ~np.concatenate([[False], above[:-1]]))
