"""Runs a soft sensor over a stream of rows, remembering the few that its lags need."""

from typing import NamedTuple

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats, Ints
from plantwatch_agent.model.soft import SoftSensor, prediction, remoteness

HUGE = 1e50  # beyond any measurement, and small enough that its square cannot overflow
BLOCK_CELLS = 1 << 15  # bounds the working memory, however many rows arrive at once
MOST_WIDENING = 10.0


class Predictions(NamedTuple):
    """One target's predictions. Each field is (rows,)."""

    value: Floats
    half_width: Floats  # the 95% interval is value ± half_width
    outside: Bools  # the row is unlike any that the model was fitted on
    estimated: Bools  # an input was estimated, or a lag reached back past a start


class Predictor:
    """Any split of the rows into blocks gives the same answers."""

    def __init__(self, sensor: SoftSensor) -> None:
        self.sensor = sensor
        self._step = max(1, BLOCK_CELLS // max(len(sensor.lags), len(sensor.landmarks)))
        self._past: Floats | None = None  # up to `reach` rows, all since the last start
        self._past_estimated: Bools | None = None  # None while none of them has an estimate

    def predict(self, filled: Floats, estimated: Bools | None, starts: Bools) -> Predictions:
        """Predict the next rows.

        `filled` (rows, sensors) is finite. `estimated` (rows, sensors) marks its cells that were
        not measured. `starts` (rows,) is true where no lag may reach further back.
        """
        if not len(filled):
            return Predictions(np.empty(0), np.empty(0), np.empty(0, bool), np.empty(0, bool))
        if len(filled) <= self._step:
            return self._predict_block(filled, estimated, starts)
        blocks = [slice(i, i + self._step) for i in range(0, len(filled), self._step)]
        parts = [
            self._predict_block(filled[b], None if estimated is None else estimated[b], starts[b])
            for b in blocks
        ]
        return Predictions(*map(np.concatenate, zip(*parts, strict=True)))

    def _predict_block(self, filled: Floats, estimated: Bools | None, starts: Bools) -> Predictions:
        sensor = self.sensor
        rows, marks = self._after_past(filled, estimated)
        positions = np.arange(len(rows) - len(filled), len(rows))
        firsts = np.maximum.accumulate(positions * starts)
        cells = self._cells(positions, firsts, rows.shape[1])
        guessed = positions - firsts < sensor.reach
        if marks is not None:
            guessed |= marks.take(cells).any(axis=1)
        self._remember(rows, marks, max(int(firsts[-1]), len(rows) - sensor.reach))

        centred = np.minimum(np.maximum(rows.take(cells), -HUGE), HUGE) - sensor.centre
        projected = centred @ sensor.projection
        remote = remoteness(sensor, projected)
        beyond = ((centred < sensor.leeway[0]) | (centred > sensor.leeway[1])).any(axis=1)
        # Held-out errors say nothing of rows far from the data, so the interval grows there.
        widening = np.sqrt(np.minimum(remote, MOST_WIDENING**2))
        value = prediction(sensor, centred, projected, remote)
        return Predictions(value, sensor.half_width * widening, beyond | (remote > 1), guessed)

    def _cells(self, positions: Ints, firsts: Ints, sensors: int) -> Ints:
        """Where in the flattened rows each tap is read: (rows, taps)."""
        sources = np.maximum(positions[:, None] - self.sensor.lags, firsts[:, None])
        cells: Ints = sources * sensors + self.sensor.columns
        return cells

    def _after_past(self, filled: Floats, estimated: Bools | None) -> tuple[Floats, Bools | None]:
        if self._past is None:
            return filled, estimated
        rows = np.concatenate((self._past, filled))
        if estimated is None and self._past_estimated is None:
            return rows, None
        marks = np.zeros(rows.shape, dtype=bool)
        if self._past_estimated is not None:
            marks[: len(self._past)] = self._past_estimated
        if estimated is not None:
            marks[len(self._past) :] = estimated
        return rows, marks

    def _remember(self, rows: Floats, marks: Bools | None, first: int) -> None:
        if self.sensor.reach:
            self._past = rows[first:].copy()
            any_estimate = marks is not None and marks[first:].any()
            self._past_estimated = (
                marks[first:].copy() if marks is not None and any_estimate else None
            )
