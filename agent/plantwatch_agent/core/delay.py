"""On-delay, off-delay and deadband: from a row-by-row index to a condition that does not chatter.

Delays are counted in rows. Rows come one a period on the payloads' timeline, so a backlog or a
replay alarms as it would have live, and a step of the wall clock changes nothing.
"""

from collections.abc import Iterator

from plantwatch_agent.model.arrays import Floats
from plantwatch_agent.model.manifest import Delays

# An alarm taken over from before waits this much longer to clear: smoothing has only just begun.
WARM_UP_ROWS = 20


class Delay:
    def __init__(self, delays: Delays, active: bool = False) -> None:
        self.delays = delays
        self.reset()
        if active:
            self.active, self._below = True, -WARM_UP_ROWS

    def reset(self) -> None:
        self.active = False
        self._above = self._urgent = self._below = 0

    def changes(self, index: Floats) -> Iterator[int]:
        """The rows at which `active` flips. An unknown index counts toward neither side."""
        values = index.tolist()
        if not self.active and max(values) <= 1 and values[-1] <= 1:
            self._above = self._urgent = 0
            return
        delays = self.delays
        for row, value in enumerate(values):
            if value > 1:
                self._above += 1
                self._urgent = self._urgent + 1 if value > delays.urgent_index else 0
                self._below = min(self._below + 1, 0)
                flips = not self.active and (
                    self._above >= delays.on_rows or self._urgent >= delays.urgent_rows
                )
            elif value <= 1:
                self._above = self._urgent = 0
                self._below += 1
                settled = self._below >= delays.off_rows
                flips = self.active and settled and value <= 1 - delays.deadband
            else:
                continue
            if flips:
                self.active = not self.active
                yield row
