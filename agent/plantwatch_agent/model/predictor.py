"""Runs a soft sensor over a stream of rows, remembering the few that its lags need."""

from typing import NamedTuple

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats
from plantwatch_agent.model.kernels import squared_lengths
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
        # Up to `reach` rows, all since the last start, and which of their cells were estimated.
        self._past: tuple[Floats, Bools] | None = None
        self._settled = False  # there are `reach` such rows, with no estimate among them

        # For `_if_usual`.
        self._cells = np.empty(0, np.int64)
        self._least, self._most = sensor.leeway
        self._half_lengths = squared_lengths(sensor.landmarks) / 2
        self._usual = np.array([sensor.unaided_half_width]), np.zeros(1, bool), np.zeros(1, bool)

    def predict(self, filled: Floats, estimated: Bools | None, starts: Bools) -> Predictions:
        """Predict the next rows.

        `filled` (rows, sensors) is finite. `estimated` (rows, sensors) marks its cells that were
        not measured. `starts` (rows,) is true where no lag may reach further back.
        """
        lone = len(filled) == 1 and estimated is None and not starts[0]
        if lone and self._settled and self._past:
            rows = np.concatenate((self._past[0], filled))
            if (value := self._if_usual(rows.take(self._cells))) is not None:
                self._past = rows[1:], self._past[1]
                return Predictions(np.array([value]), *self._usual)
        if not len(filled):
            return Predictions(np.empty(0), np.empty(0), np.empty(0, bool), np.empty(0, bool))
        marks = np.zeros(filled.shape, bool) if estimated is None else estimated
        if len(filled) <= self._step:
            return self._predict_block(filled, marks, starts)
        blocks = [slice(i, i + self._step) for i in range(0, len(filled), self._step)]
        parts = [self._predict_block(filled[b], marks[b], starts[b]) for b in blocks]
        return Predictions(*map(np.concatenate, zip(*parts, strict=True)))

    def _if_usual(self, taps: Floats) -> float | None:
        """The prediction from one row's taps (taps,), if the row is like the training rows.

        Nearly every live row is, and what it costs is the number of NumPy calls. No bound or
        fallback acts on it, so one product with the landmarks serves for everything.
        """
        sensor = self.sensor
        centred = taps - sensor.centre
        if _strays(centred, self._least, self._most):
            return None
        projected = centred.dot(sensor.projection)
        products = sensor.landmarks.dot(projected)
        closeness = products - self._half_lengths  # becomes minus half the squared distances
        closeness -= projected.dot(projected) / 2
        if -2 * closeness.item(closeness.argmax()) > sensor.far:
            return None
        if sensor.terms and _strays(projected, sensor.low, sensor.high):
            return None
        value = float(centred.dot(sensor.coefficients)) + sensor.intercept
        for term in sensor.terms:
            value += term.kernel.given(products, closeness).dot(term.weights)
        return value

    def _predict_block(self, filled: Floats, marks: Bools, starts: Bools) -> Predictions:
        sensor = self.sensor
        taps, guessed = self._read_taps(filled, marks, starts)
        centred = np.minimum(np.maximum(taps, -HUGE), HUGE) - sensor.centre
        projected = centred @ sensor.projection
        remote = remoteness(sensor, projected)
        beyond = ((centred < self._least) | (centred > self._most)).any(axis=1)
        # Held-out errors say nothing of rows far from the data, so the interval grows there.
        half_width = sensor.unaided_half_width * np.sqrt(np.minimum(remote, MOST_WIDENING**2))
        value = prediction(sensor, centred, projected, remote)
        return Predictions(value, half_width, beyond | (remote > 1), guessed)

    def _read_taps(self, rows: Floats, marks: Bools, starts: Bools) -> tuple[Floats, Bools]:
        """The taps (rows, taps) of the next rows, and which rows have a tap that is a guess."""
        sensor, count = self.sensor, len(rows)
        if self._past:
            rows = np.concatenate((self._past[0], rows))
            marks = np.concatenate((self._past[1], marks))
        else:
            self._cells = (sensor.reach - sensor.lags) * rows.shape[1] + sensor.columns
        positions = np.arange(len(rows) - count, len(rows))
        firsts = np.maximum.accumulate(positions * starts)
        sources = np.maximum(positions[:, None] - sensor.lags, firsts[:, None])
        cells = sources * rows.shape[1] + sensor.columns
        guessed = positions - firsts < sensor.reach
        if np.count_nonzero(marks):
            guessed |= marks.take(cells).any(axis=1)
        kept = max(int(firsts[-1]), len(rows) - sensor.reach)
        self._past = rows[kept:].copy(), marks[kept:].copy()
        self._settled = len(rows) - kept == sensor.reach and not np.count_nonzero(marks[kept:])
        return rows.take(cells), guessed


def _strays(values: Floats, low: Floats, high: Floats) -> bool:
    """Searching the bytes takes a fraction of the time of `any`."""
    return True in (values < low).tobytes() or True in (values > high).tobytes()
