"""Which readings make up which row. Files and live data follow the same rules.

With P the period:
- A reading opens a row. The row closes once every sensor has reported, or else when its period
  ends: by a later reading's time, by the next round of readings, or by the monotonic clock.
- Rows follow the source's own rhythm, so jitter loses none. A source that is plainly faster, never
  pausing for most of a period, gets one row a period. A reading too early for the next row is
  carried into it, unless a newer one comes.
- The sensors that report once a row set its phase, not one that chatters.
- A reading no newer than its sensor's last is a repeat, and is dropped.
- A row's time is that of its latest reading, so it holds nothing from its future.
- Where most sensors send on change, silence means unchanged, and rows go on through it.

Without a period, a row closes when it is complete or when the next round of readings begins.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from plantwatch_agent.core.readings import ABSENT, BAD
from plantwatch_agent.model.arrays import Floats

FULL = 0.99  # of a period; a source whose clock runs a little fast still gets every row
EARLY = 0.75  # of a period: how far ahead of its turn a row may open
HURRY = 2.0  # periods further ahead, for a reading of most sensors at once
ECHO = 0.15  # of a period: such a reading so soon after the last is no new round
UNTIMED_WAIT = 5.0  # seconds that an incomplete row stays open where there is no period


class RowFormer:
    def __init__(self, sensors: int, width: int, period: float | None, coast: float) -> None:
        """Rows have `width` cells, and wait for the first `sensors` of them.

        `coast` is the seconds of silence through which rows go on.
        """
        self.dropped: Counter[str] = Counter()
        self.deadline = math.inf  # monotonic: when `tick` next has work
        self._sensors, self._width, self._period, self._coast = sensors, width, period, coast
        self._step = FULL * period if period else 0.0
        self._early = EARLY * period if period else 0.0
        self._reach = self._early / 3 or UNTIMED_WAIT  # how long before its row a reading may be
        self._length = self._step or math.inf
        self._wait = period or UNTIMED_WAIT
        self._times: list[float] = []  # closed rows, not yet taken
        self._rows: list[Sequence[float]] = []
        self._blocks: list[tuple[Floats, Floats]] = []
        self._reported: set[int] = set()  # the sensors heard in the open row
        self._chatty: set[int] = set()  # those heard more than once for it
        self._open = False
        self.restart()

    @property
    def busy(self) -> bool:
        """Whether a row is open, or closed and not yet taken."""
        return self._open or bool(self._times or self._blocks)

    def restart(self) -> None:
        """Close the open row and forget the timeline, as after a step of the clock."""
        self.close()
        self._chatty.clear()
        self._cells = [ABSENT] * self._width
        self._stamps = [-math.inf] * self._width  # each sensor's latest reading
        self._opened = self._latest = self._heard = self._earliest = -math.inf
        self.deadline = math.inf

    def add(self, time: float, columns: Sequence[int], values: Sequence[float], now: float) -> None:
        """Take the readings of one instant. `now` is monotonic."""
        whole = len(columns) == self._width and time > self._heard
        if self._open and self._ends_row(time, columns):
            self.close()
        if (
            not self._open
            and time > self._latest
            and (time >= self._earliest or self._may_be_early(time, columns))
        ):
            self._begin(time, now)
        counts = self._open and time >= self._opened - self._reach
        if time > self._heard:
            self._heard = time
        if counts and time > self._latest:
            self._latest = time
        if whole and counts:  # the usual message, and the loop below in one step
            if replaced := self._width - self._cells.count(ABSENT):
                self.dropped["readings replaced within a period"] += replaced
            self._cells, self._stamps = list(values), [time] * self._width
            self.close()
            return
        cells, stamps = self._cells, self._stamps
        for column, value in zip(columns, values, strict=True):
            if time <= stamps[column]:
                self.dropped["repeated or late readings"] += 1
                continue
            if cells[column] is not ABSENT:
                self.dropped["readings replaced within a period"] += 1
                self._chatty.add(column)
            cells[column], stamps[column] = value, time
            if counts and column < self._sensors:
                self._reported.add(column)
        if len(self._reported) == self._sensors:
            self.close()

    def add_undated(
        self, time: float, columns: Sequence[int], values: Sequence[float], now: float
    ) -> None:
        """`add` at a guessed time. A reading that it withdraws may be renewed at an earlier one."""
        if BAD not in values:
            self.add(time, columns, values, now)
            return
        before = {c: self._stamps[c] for c, x in zip(columns, values, strict=True) if x == BAD}
        self.add(time, columns, values, now)
        for column, stamp in before.items():
            self._stamps[column] = stamp

    def add_block(self, times: Floats, values: Floats) -> None:
        """Take a file's readings: ascending times (n,), and values (n, width) with ABSENT cells."""
        self._add_each(times[:1], values[:1])
        if len(times) > 2 and self._opened == times[0] and not self._chatty:
            leads = self._leads(times)
            if self._one_row_each(times, values, leads):
                self.close()
                self._gather()
                self._blocks.append((times[1:-1], values[1:-1]))
                self._opened = self._latest = self._heard = float(times[-2])
                self._earliest = self._opened + float(leads[-2]) - self._early + self._step
                self._add_each(times[-1:], values[-1:])
                return
        self._add_each(times[1:], values[1:])

    def tick(self, now: float) -> None:
        """Close what the monotonic clock says is over."""
        while now >= self.deadline:
            if self._open:
                self.close()
            elif self._coast_one_row():
                self.deadline += self._wait
            else:
                self.deadline = math.inf

    def close(self) -> None:
        if not self._open:
            return
        self._emit(self._latest)
        self._open = False
        if self._chatty:
            self._keep_phase()
        self._reported.clear()
        self.deadline = self.deadline + self._wait if self._coast else math.inf

    def take(self) -> tuple[Floats, Floats] | None:
        """The rows closed since the last call: times (n,) and cells (n, width)."""
        self._gather()
        if len(self._blocks) <= 1:
            return self._blocks.pop() if self._blocks else None
        times, cells = zip(*self._blocks, strict=True)
        self._blocks.clear()
        return np.concatenate(times), np.concatenate(cells)

    def _ends_row(self, time: float, columns: Sequence[int]) -> bool:
        if time >= self._opened + self._length:
            return True
        if time <= self._latest or self._reported.isdisjoint(columns):
            return False
        if time < self._earliest and not self._may_be_early(time, columns):
            return False
        if 2 * len(columns) > self._sensors:
            return True
        if not self._period:
            return 2 * len(self._reported) > self._sensors
        # A chatty sensor's next reading is not the next round.
        return any(time - self._stamps[c] >= self._early for c in columns if c in self._reported)

    def _may_be_early(self, time: float, columns: Sequence[int]) -> bool:
        """Whether these readings are the source's next round, though its turn has not come."""
        pause = time - self._heard
        if self._coast or pause < ECHO * self._step:
            return False
        hurried = 2 * len(columns) > self._sensors and time >= self._earliest - HURRY * self._step
        return hurried or pause >= self._early

    def _keep_phase(self) -> None:
        """Keep chatter from opening the next row so soon that it ends before the rest report."""
        steady = [self._stamps[column] for column in self._reported - self._chatty]
        if len(steady) >= len(self._chatty):
            self._earliest = max(self._earliest, min(steady) + self._step / 2)
        self._chatty.clear()

    def _begin(self, time: float, now: float) -> None:
        start = time
        if self._coast:
            while time >= self._opened + self._wait + self._step and self._coast_one_row():
                pass
            if 0 < time - self._opened - self._wait < self._step:  # changes have no rhythm
                start = self._opened + self._wait
        elif time - self._heard >= self._early:  # not a faster source, so it owes no time
            self._earliest = -math.inf
        self._take_turn(start)
        self._open = True
        self.deadline = now + self._wait - (time - start)

    def _take_turn(self, start: float) -> None:
        self._opened = start
        self._earliest = max(self._earliest, start - self._early) + self._step

    def _coast_one_row(self) -> bool:
        start = self._opened + self._wait
        if not start - self._heard <= self._coast:  # also before the first reading
            return False
        self._take_turn(start)
        self._latest = start
        self._emit(start)
        return True

    def _emit(self, time: float) -> None:
        self._times.append(time)
        self._rows.append(self._cells)
        self._cells = [ABSENT] * self._width

    def _gather(self) -> None:
        if self._times:
            self._blocks.append((np.array(self._times), np.array(self._rows, np.float64)))
            self._times, self._rows = [], []

    def _add_each(self, times: Floats, values: Floats) -> None:
        present = ~np.isnan(values)
        columns, readings = present.nonzero()[1].tolist(), values[present].tolist()
        start = 0
        for time, end in zip(times.tolist(), present.sum(axis=1).cumsum().tolist(), strict=True):
            self.add(time, columns[start:end], readings[start:end], 0.0)
            start = end

    def _leads(self, times: Floats) -> Floats:
        """How far ahead of its turn each instant would open a row, the first having done so."""
        steps = np.diff(times)
        gains = steps - self._step
        first = self._earliest - self._step + self._early - times[0]
        if not self._coast:
            gains[steps >= self._early] = (HURRY + 1) * self._step  # makes up for any lead
        ahead = np.concatenate([[-first], gains]).cumsum()
        leads: Floats = np.maximum.accumulate(np.maximum(ahead, 0)) - ahead
        return leads

    def _one_row_each(self, times: Floats, values: Floats, leads: Floats) -> bool:
        """Whether `add` would give each of these instants a row, the first having opened one."""
        steps = np.diff(times)
        if self._coast and steps.max() > self._wait:
            return False
        hurry = 0.0 if self._coast else HURRY * self._step * (steps >= ECHO * self._step)
        if (leads[1:] > self._early + hurry).any():
            return False
        close = steps < self._length
        if not close.any():
            return True
        most = 2 * (~np.isnan(values[:, : self._sensors])).sum(axis=1) > self._sensors
        return bool((most[1:] & most[:-1])[close].all())
