"""Corrects one target's predictions by the errors that lab results reveal."""

import numpy as np

from plantwatch_agent.model.arrays import Floats
from plantwatch_agent.model.predictor import Predictions
from plantwatch_agent.model.soft import SoftSensor

MOST_RESULTS = 400


class LabCorrection:
    """A function of the sensor and of the MOST_RESULTS results with the latest sample times."""

    def __init__(self, sensor: SoftSensor) -> None:
        self._sensor = sensor
        self._results: dict[float, tuple[float, float]] = {}

    def add(self, time: float, measured: float, predicted: float) -> None:
        """Take a result, with the current model's uncorrected prediction for its sample's row."""
        self._results[time] = measured, predicted
        if len(self._results) > MOST_RESULTS:
            del self._results[min(self._results)]

    def apply(self, times: Floats, predictions: Predictions) -> Predictions:
        """Correct the uncorrected predictions for the rows at `times` (rows,)."""
        if not self._results:
            return predictions
        recent = np.array([self._results[time] for time in sorted(self._results)[-5:]])
        return predictions._replace(value=predictions.value + np.median(recent @ [1, -1]))
