"""The quality alarm's causes: predictions outside their specification."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from plantwatch_agent.core.alarms import Cause
from plantwatch_agent.core.delay import Delay
from plantwatch_agent.model.manifest import Delays
from plantwatch_agent.model.predictor import Predictions

DEADBAND = 0.1  # of the interval's half width, or of the specification's if that is less


class SpecCheck:
    def __init__(
        self, target: str, spec: tuple[float, float], delays: Delays, active: bool
    ) -> None:
        self.target = target
        self._low, self._high = spec
        # The index is 1 at the limit, and 2 once the whole interval is past it.
        sooner = tuple(replace(step, index=2.0) for step in delays.sooner[:1])
        self.delay = Delay(replace(delays, deadband=DEADBAND, sooner=sooner), active)
        self._calm = False  # no alarm stands, and the last row was within the specification

    def update(self, predictions: Predictions) -> Iterator[tuple[int, Cause | None]]:
        """The rows at which the cause comes or goes."""
        value = predictions.value
        if self._calm and len(value) == 1 and self._low <= value.item() <= self._high:
            return
        unit = np.clip(predictions.half_width, 1e-100, (self._high - self._low) / 2)
        index = 1 + np.maximum(self._low - value, value - self._high) / unit
        for row in self.delay.changes(index):
            yield row, self._cause(float(value[row])) if self.delay.active else None
        self._calm = not self.delay.active and index.item(-1) <= 1

    def _cause(self, value: float) -> Cause:
        side, limit = ("above", self._high) if value > self._high else ("below", self._low)
        message = f"{self.target} is predicted at {value:.5g}, {side} its limit of {limit:g}."
        return Cause(message, (self.target,))
