"""A run's alarms, each from raised to cleared: all of them counted, and a bounded few kept."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from plantwatch_agent.core.alarms import Alarm, Event
from plantwatch_agent.core.aligner import Rows
from plantwatch_agent.model.arrays import Floats
from plantwatch_agent.model.estimate import estimate_missing
from plantwatch_agent.model.manifest import Model

FIRST_KEPT = LONGEST_KEPT = 100
MOST_CLOSE_UPS = 40
CLOSE_UP_ROWS = 80  # on either side of the raising, beside the on-delay
LONGEST_DELAY_SHOWN = 300  # rows
MOST_MESSAGES = 4


class CloseUp(NamedTuple):
    """The first suspect about the time that its alarm was raised. Each field is (rows,)."""

    times: Floats
    seen: Floats
    implied: Floats  # by the other sensors


@dataclass(eq=False)
class Episode:
    kind: str
    raised: float
    sensors: tuple[str, ...]
    suspects: list[dict[str, Any]]
    messages: list[str] = field(default_factory=list)
    cleared: float | None = None
    close_up: CloseUp | None = None

    @property
    def length(self) -> float:
        return np.inf if self.cleared is None else self.cleared - self.raised


class Episodes:
    def __init__(self) -> None:
        self.kept: list[Episode] = []  # in time order: the first, and the longest of the rest
        self.counts: Counter[str] = Counter()  # by kind
        self._active: dict[str, Episode] = {}
        self._waiting: list[tuple[Episode, Model]] = []  # for the rows after their raising
        self._recent: Rows | None = None

    def add(self, rows: Rows, model: Model, events: Iterable[Event]) -> None:
        for event in events:
            if event.alarm:
                self._follow(event, event.alarm, model)
        if len(self.kept) > FIRST_KEPT + LONGEST_KEPT:
            later = self.kept[FIRST_KEPT:]
            longest = set(sorted(later, key=lambda episode: -episode.length)[:LONGEST_KEPT])
            self.kept[FIRST_KEPT:] = [episode for episode in later if episode in longest]
        if self._waiting or self.counts["process"] < MOST_CLOSE_UPS:
            self._take_close_ups(rows)

    def longest(self, end: float) -> dict[str, Episode]:
        """Of each kind, among those kept. One that never cleared lasts until `end`."""
        ranked = sorted(self.kept, key=lambda each: min(each.length, end - each.raised))
        return {episode.kind: episode for episode in ranked}

    def finish(self) -> None:
        """Make the close-ups for which no more rows will come."""
        for episode, model in self._waiting:
            episode.close_up = self._recent and _close_up(episode, model, self._recent)
        self._waiting = []

    def _follow(self, event: Event, alarm: Alarm, model: Model) -> None:
        if event.event == "raised":
            cause = next(iter(alarm.causes.values()))
            new = Episode(event.kind, event.time, cause.sensors, cause.details.get("suspects", []))
            self._active[event.kind] = new
            self.kept.append(new)
            self.counts[event.kind] += 1
            if new.suspects and self.counts["process"] <= MOST_CLOSE_UPS:
                self._waiting.append((new, model))
        episode = self._active.get(event.kind)
        if episode and not alarm.active:
            self._active.pop(event.kind).cleared = event.time
        elif episode:
            told = (cause.message for cause in alarm.causes.values())
            episode.messages = [*dict.fromkeys([*episode.messages, *told])][:MOST_MESSAGES]

    def _take_close_ups(self, rows: Rows) -> None:
        if self._recent:
            rows = Rows._make(map(np.concatenate, zip(self._recent, rows, strict=True)))
        ready = rows.times[-CLOSE_UP_ROWS] if len(rows.times) >= CLOSE_UP_ROWS else -np.inf
        while self._waiting and self._waiting[0][0].raised <= ready:
            episode, model = self._waiting.pop(0)
            episode.close_up = _close_up(episode, model, rows)
        reach = 2 * CLOSE_UP_ROWS + LONGEST_DELAY_SHOWN
        self._recent = Rows._make(array[-reach:].copy() for array in rows)


def _close_up(episode: Episode, model: Model, rows: Rows) -> CloseUp:
    row = int(np.abs(rows.times - episode.raised).argmin())
    before = CLOSE_UP_ROWS + min(model.delays.on_rows, LONGEST_DELAY_SHOWN)
    breaks = np.flatnonzero(rows.starts)  # a close-up stays within one stretch of rows
    first = breaks[breaks <= row].max(initial=max(row - before, 0))
    around = slice(first, breaks[breaks > row].min(initial=row + CLOSE_UP_ROWS))
    column, values = model.sensors.index(episode.sensors[0]), rows.values[around].copy()
    seen, values[:, column] = values[:, column].copy(), np.nan
    implied = estimate_missing(model.monitor, values)[:, column].copy()
    return CloseUp(rows.times[around].copy(), seen, implied)
