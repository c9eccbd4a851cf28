"""What the live page shows of an asset's past. It is kept only while the page is on."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from plantwatch_agent.core.scores import Scores
from plantwatch_agent.model.arrays import Floats

ROWS = 1200
SPARE_ROWS = 100  # so that trimming is rare


class Recent:
    """Appending bytes is the cheapest way to keep a lone row; all other work waits for a viewer."""

    def __init__(self, sensors: int) -> None:
        self._heard_at = [-math.inf] * sensors  # monotonic
        self._all_heard_at = -math.inf
        self._times, self._index, self._alarm = bytearray(), bytearray(), bytearray()
        self._predictions: dict[str, tuple[bytearray, bytearray]] = {}  # values, half widths

    def heard(self, columns: Sequence[int], now: float) -> None:
        if len(columns) == len(self._heard_at):
            self._all_heard_at = now
            return
        for column in columns:
            self._heard_at[column] = now

    def add(self, times: Floats, scores: Scores) -> None:
        if self._times and times[0] < memoryview(self._times)[-8:].cast("d")[0]:
            self._keep(0)  # the source's clock went back, and a chart's time cannot
        targets = scores.model.targets
        if targets != tuple(self._predictions):
            self._keep(0)
            self._predictions = {target: (bytearray(), bytearray()) for target in targets}
        self._times += times.tobytes()
        self._index += scores.monitor.index.tobytes()
        self._alarm += scores.alarm.tobytes()
        for (values, widths), found in zip(
            self._predictions.values(), scores.predictions, strict=True
        ):
            values += found.value.tobytes()
            widths += found.half_width.tobytes()
        if len(self._alarm) > ROWS + SPARE_ROWS:
            self._keep(ROWS)

    def ages(self, now: float) -> list[float]:
        """Seconds since each sensor's last reading; infinite if there was none."""
        return [round(now - max(at, self._all_heard_at), 1) for at in self._heard_at]

    def series(self) -> dict[str, Any]:
        return {
            "times": _last(self._times),
            "index": _last(self._index),
            "alarm": list(self._alarm[-ROWS:]),
            "predictions": [
                {"target": target, "value": _last(values), "half_width": _last(widths)}
                for target, (values, widths) in self._predictions.items()
            ],
        }

    def _keep(self, rows: int) -> None:
        excess = len(self._alarm) - rows
        del self._alarm[:excess]
        predicted = (column for pair in self._predictions.values() for column in pair)
        for column in (self._times, self._index, *predicted):
            del column[: 8 * excess]


def _last(column: bytearray) -> list[float]:
    values: list[float] = np.frombuffer(column[-8 * ROWS :]).tolist()
    return values
