"""Short rests between reads, while many assets would each wake the loop for a single row.

A wake-up runs on cold caches, and costs about as much as the row that it brings. After a rest,
several rows share one. A rest counts from the last read, so a message after a lull never waits.
"""

import math
from collections.abc import Sequence

from paho.mqtt.client import MQTTMessage

CROWD = 50  # assets heard within a tick, from which the loop rests
LONGEST_REST = 0.05  # seconds
REST_SHARE = 0.1  # of the shortest period, so that arrival times still tell rows apart
HURRY_SECONDS = 1.0  # without rests, after a sign of a backlog


class Pace:
    """It belongs to one connection. All times are monotonic."""

    def __init__(self) -> None:
        self.read_at = -math.inf  # the broker is not listened to before this
        self._rest = 0.0
        self._hurry_until = -math.inf
        self._window = 1  # the most messages that the broker was seen to send unacknowledged

    def follow(self, periods: Sequence[float | None]) -> None:
        """Take the periods of the assets that were heard since the last tick."""
        rests = [REST_SHARE * period for period in periods if period]
        self._rest = min([LONGEST_REST, *rests]) if len(periods) >= CROWD else 0.0

    def after(self, messages: Sequence[MQTTMessage], backlog: bool, now: float) -> None:
        """Take what one read brought. A `backlog` may be of readings, or of our own results."""
        if not (self._rest and messages):
            return
        # A broker whose window is full sends nothing during a rest, and its queue would grow.
        unacknowledged = sum(message.qos for message in messages)
        if backlog or unacknowledged >= self._window:
            self._window = max(self._window, unacknowledged)
            self._hurry_until = now + HURRY_SECONDS
        if now >= self._hurry_until:
            self.read_at = now + self._rest
