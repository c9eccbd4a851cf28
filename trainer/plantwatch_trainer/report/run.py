"""What a report needs of scored rows, gathered block by block in bounded memory."""

import math
from collections import Counter, deque
from collections.abc import Sequence

import numpy as np

from plantwatch_agent.core.alarms import Event
from plantwatch_agent.core.aligner import Rows
from plantwatch_agent.core.scores import Scores
from plantwatch_agent.model.arrays import Bools, Floats
from plantwatch_agent.model.estimate import estimate_missing
from plantwatch_agent.model.manifest import Model
from plantwatch_agent.model.monitor import Limits, project
from plantwatch_trainer.report.episodes import Episodes
from plantwatch_trainer.report.plots import LARGEST, Timeline
from plantwatch_trainer.report.thinning import Envelope, Scatter

SPANS = 6000  # of a control chart; the predictions' charts share as many
LEAST_SPANS = 500
TREND_SPANS = 200
POINTS = 2000
MOST_NEWS = 200

INDEX, T2, SPE, DYNAMIC, ALARM, LEFT_OUT = range(6)  # the columns of `Run.statistics`
PREDICTED, LOWER, UPPER, MEASURED, ERROR, BELOW, ABOVE = range(7)  # and of `Accuracy.course`


class Accuracy:
    """One target's predictions against its measured values."""

    def __init__(self, target: str, targets: int) -> None:
        self.target = target
        self.course = Envelope(7, max(SPANS // targets, LEAST_SPANS))
        self.pairs = Scatter(max(POINTS // targets, LEAST_SPANS))
        self.worst = np.empty((0, 2))  # the pair furthest apart, which sampling might miss
        self.covered = 0
        self._squares = 0.0

    @property
    def count(self) -> int:
        return self.pairs.seen

    @property
    def rmse(self) -> float:
        return math.sqrt(self._squares / self.count)

    def add(self, times: Floats, predicted: Floats, half: Floats, measured: Floats) -> None:
        error, half = measured - predicted, np.where(np.isnan(predicted), np.nan, half)
        columns = [predicted, predicted - half, predicted + half, measured, error, -half, half]
        self.course.add(times, np.column_stack(columns))
        self.covered += int((np.abs(error) <= half).sum())
        pairs = np.clip(np.column_stack([measured, predicted]), -LARGEST, LARGEST)
        pairs = pairs[~np.isnan(pairs).any(axis=1)]
        self._squares += float((np.diff(pairs) ** 2).sum())
        self.pairs.add(pairs[self.pairs.choose(len(pairs))])
        pairs = np.concatenate([self.worst, pairs])
        self.worst = pairs[[np.abs(np.diff(pairs)).argmax()]] if len(pairs) else pairs


class Run:
    def __init__(self, model: Model, timed: bool) -> None:
        """`model` is the first. Its components place every row, so that refits move no point."""
        self.model = model
        self.timeline = Timeline(timed, model.period if timed else 1.0)
        self.rows = self.judged = self.exceeding = self.alarmed = 0
        self.statistics = Envelope(6, SPANS)
        self.limits: list[tuple[float, Limits]] = []  # each from its time on
        self.episodes = Episodes()
        self.news: deque[Event] = deque(maxlen=MOST_NEWS)
        self.refits: Counter[str] = Counter()  # by outcome
        self.sensors = Envelope(len(model.sensors), TREND_SPANS)
        self.totals, self.missing, self.blamed = np.zeros((3, len(model.sensors)))
        self.within, self.over = Scatter(POINTS), Scatter(POINTS // 2)
        self.accuracies = [Accuracy(target, len(model.targets)) for target in model.targets]
        self._version: int | None = None

    def add(
        self,
        rows: Rows,
        scores: Scores,
        events: Sequence[Event],
        measured: Floats,
        left_out: Bools | None = None,
    ) -> None:
        """`measured` is (rows, targets), and `left_out` marks rows that a fit did not use."""
        times, monitor = rows.times, scores.monitor
        self.rows += len(times)
        self.judged += int((~np.isnan(monitor.index)).sum())
        self.exceeding += int((monitor.index > 1).sum())
        self.alarmed += int(scores.alarm.sum())
        unused = np.zeros(len(times)) if left_out is None else left_out
        columns = [monitor.index, monitor.t2, monitor.spe, monitor.dynamic, scores.alarm, unused]
        self.statistics.add(times, np.column_stack(columns))
        if scores.model.version != self._version:
            self._version = scores.model.version
            self.limits.append((float(times[0]), scores.model.monitor.limits))
        self.episodes.add(rows, scores.model, events)
        news = [event for event in events if event.kind == "model"]
        self.news += news
        self.refits.update(event.event for event in news)
        self._add_sensors(rows, scores)
        for accuracy, found, values in zip(
            self.accuracies, scores.predictions, measured.T, strict=True
        ):
            accuracy.add(times, found.value, found.half_width, values)

    def _add_sensors(self, rows: Rows, scores: Scores) -> None:
        values, suspect, index = rows.values, scores.monitor.suspect, scores.monitor.index
        self.sensors.add(rows.times, values)
        blank = np.isnan(values)
        with np.errstate(over="ignore", invalid="ignore"):
            self.totals += values.sum(axis=0, where=~blank)
        self.missing += blank.sum(axis=0)
        self.blamed += np.bincount(suspect[suspect >= 0], minlength=len(self.blamed))
        if self.model.validation.monitor.components < 2:
            return
        for scatter, among in ((self.within, index <= 1), (self.over, index > 1)):
            chosen = np.flatnonzero(among)[scatter.choose(int(among.sum()))]
            whole = estimate_missing(self.model.monitor, values[chosen])
            scatter.add(project(self.model.monitor, whole)[:, :2])
