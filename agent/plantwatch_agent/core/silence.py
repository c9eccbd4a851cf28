"""When an asset that says nothing counts as silent. All times here are monotonic."""

import math

LEAST_PATIENCE = 11.0  # seconds; a common gateway default is to send a batch every ten
PERIODS = 3.0
UNKNOWN_PERIOD = 100.0  # seconds, taken for an asset without a period until its pace has shown
ROWS_TO_LEARN = 3
BURST = 1.0  # seconds within which messages count as one arrival


class Silence:
    def __init__(self, now: float) -> None:
        self.heard_at = self._burst_at = now
        self._intervals = (0.0, 0.0)
        self._asked_at = math.inf  # first; until then the agent was loading, not listening

    def heard(self, now: float) -> None:
        self.heard_at = now
        if now - self._burst_at >= BURST:
            self._intervals, self._burst_at = (self._intervals[1], now - self._burst_at), now

    def is_silent(self, now: float, period: float | None, pause: float) -> bool:
        """A source that has twice in a row paused for longer than its period is waited for.

        So is one that is known to `pause` for some seconds, as between changes or batches.
        """
        usual = max(period or 0.0, min(self._intervals))
        self._asked_at = min(self._asked_at, now)
        quiet = now - max(self.heard_at, self._asked_at)
        return quiet > max(LEAST_PATIENCE, PERIODS * usual, pause + usual)
