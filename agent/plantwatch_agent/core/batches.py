"""Putting samples back in order, where an asset's devices each send a batch now and then.

The first device's batch would close rows that the second's is yet to fill. So once a device is
seen to deliver a batch behind the others, their samples wait until it has caught up with them, or
is overdue. Until then nothing waits.
"""

import heapq
import math
from dataclasses import dataclass

from plantwatch_agent.core.clock import MAX_DEVICES, MAX_HELD, Clock
from plantwatch_agent.core.readings import Sample

LONGEST_LAG = 120.0  # seconds
LAG_PERIODS = 12  # or this many periods, if that is longer
PATIENCE = 2.5  # of a device's lag: the wait for its next batch
MEMORY = 3  # of the longest lag: how long a device is awaited after its last late batch
NEXT_DUE = 0.9  # periods after a device's sample, before which it has no other


@dataclass(slots=True)
class _Laggard:
    seen: float  # the time of its latest sample
    lag: float  # seconds by which that was behind the rest
    patience: float = 0.0
    until: float = -math.inf  # monotonic: the end of its being awaited


class Batches:
    """Give samples to `add`, and call `release` before taking rows."""

    def __init__(self, clock: Clock, period: float | None) -> None:
        self._clock = clock
        self._step = NEXT_DUE * period if period else math.inf  # without one, nothing is late
        self._reach = max(LONGEST_LAG, LAG_PERIODS * (period or 0))
        self._late: dict[str, _Laggard] = {}  # every device that has been behind
        self._awaited: dict[str, _Laggard] = {}
        self._held: list[tuple[float, int, str, Sample]] = []  # a heap, by time and arrival
        self._count = 0
        self._newest = self._newest_at = -math.inf  # the latest time held, and when it came

    @property
    def waiting(self) -> int:
        return len(self._held)

    @property
    def patience(self) -> float:
        """The seconds for which the slowest device's next batch is awaited."""
        return max(each.patience for each in self._awaited.values()) if self._awaited else 0.0

    def add(self, name: str, sample: Sample, now: float, wall: float) -> None:
        time, clock = sample.time, self._clock
        if time is not None and name in clock.offsets:
            time += clock.offsets[name]
        if not self._awaited and (
            time is None or time > clock.latest or clock.present(now, wall) - time <= self._step
        ):
            clock.add(name, sample, now, wall)
            return
        if not self._held:
            self._newest, self._newest_at = clock.latest, clock.latest_at
        newest, present = self._newest, self._newest + (now - self._newest_at)
        if time is None:  # it keeps its place in the line, or it would close the rows before it
            time, clock.fresh_at = present, now
        elif abs(time - newest) > self._reach:  # a gap or a wrong clock: not ours to judge
            self._pass(math.inf, now, wall)
            clock.add(name, sample, now, wall)
            return
        elif time > newest:
            self._note(name, time, 0.0, now)
            self._newest, self._newest_at, clock.fresh_at = time, now, now
        else:
            self._note(name, time, present - time, now)
        self._count += 1
        heapq.heappush(self._held, (time, self._count, name, sample))
        if not self._awaited or len(self._held) > MAX_HELD:
            self._pass(self._held[0][0], now, wall)

    def release(self, now: float, wall: float) -> None:
        """Pass on the samples that no awaited device can still precede."""
        if not self._awaited:
            return
        self._awaited = {name: each for name, each in self._awaited.items() if now < each.until}
        present = self._newest + now - self._newest_at
        due = [e.seen for e in self._awaited.values() if present - e.seen <= e.patience]
        self._pass(min(due, default=math.inf) + self._step, now, wall)

    def _note(self, name: str, time: float, lag: float, now: float) -> None:
        known = self._late.get(name)
        if known is None:
            if lag > self._step and len(self._late) < MAX_DEVICES:
                self._late[name] = _Laggard(time, lag)
            return
        # In a batch a device gains on the rest. One with a slow clock stays as far behind.
        if known.lag > self._step and 0 < time - known.seen < 2 * (known.lag - lag):
            earlier = known.patience if now < known.until else 0.0
            known.patience = max(earlier, PATIENCE * min(known.lag, self._reach))
            known.until, self._awaited[name] = now + MEMORY * self._reach, known
        known.seen, known.lag = time, lag

    def _pass(self, last: float, now: float, wall: float) -> None:
        while self._held and self._held[0][0] <= last:
            time, _, name, sample = heapq.heappop(self._held)
            if sample.time is None:
                self._clock.add_undated(time, sample, now)
            else:
                self._clock.add(name, sample, now, wall)
