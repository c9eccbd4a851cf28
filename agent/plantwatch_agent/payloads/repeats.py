"""Readings that a message repeats from long ago, beside newer ones.

An OPC UA key frame, or a gateway's snapshot, dates each value by its last change. Taken at that
time again and again, one steady sensor would keep its asset's clock in the past.
"""

from collections import Counter
from collections.abc import Container

from plantwatch_agent.payloads.readers import Instants

REPEATED = "repeated time"
_MOST_REMEMBERED = 20_000  # fields


class Repeats:
    def __init__(
        self, on_change: bool, fields: Container[str] | None, problems: Counter[str]
    ) -> None:
        """`fields` are the names wanted; None for all."""
        self._on_change, self._fields, self._problems = on_change, fields, problems
        self._times: dict[str, float] = {}

    def settled(self, instants: Instants) -> Instants:
        """Leave them out; or, where silence means unchanged, move them to the newest instant."""
        if len(instants) < 2:
            return instants
        times = sorted(time for time in instants if time is not None)
        latest = {
            field: time
            for time in times
            for field in instants[time]
            if self._fields is None or field in self._fields
        }
        for field, time in latest.items():
            # A sensor's first reading may be as old as any repeat.
            before = self._times.get(field, time if self._on_change else None)
            if before == time < times[-1]:
                value = instants[time].pop(field)
                if self._on_change:
                    instants[times[-1]][field] = value
                else:
                    self._problems[REPEATED] += 1
        if len(self._times) > _MOST_REMEMBERED:
            self._times.clear()
        self._times |= latest
        return instants

    def forget(self) -> None:
        self._times.clear()
