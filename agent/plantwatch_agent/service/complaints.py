"""Counting what is dropped, and logging it at a rate that spares the SD card."""

import logging
import math
from collections import Counter

log = logging.getLogger(__name__)

QUIET_SECONDS = 60.0


class Complaints:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._logged_at: dict[str, float] = {}

    def add(self, cause: str, now: float, topic: str, detail: object = "") -> None:
        """`cause` comes from a fixed vocabulary, and is logged at most once a minute."""
        self.counts[cause] += 1
        if now - self._logged_at.get(cause, -math.inf) >= QUIET_SECONDS:
            self._logged_at[cause] = now
            count = self.counts[cause]
            log.warning(
                "Dropped a message on %.100r (%d like it): %s", topic, count, detail or cause
            )
