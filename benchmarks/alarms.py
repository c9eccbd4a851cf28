"""False process alarms a day on simulated healthy plants, and the time to raise a clear fault."""

from itertools import islice

import numpy as np

from benchmarks.measure import print_table
from plantwatch_agent.core.aligner import Rows
from plantwatch_agent.core.pipeline import Pipeline
from plantwatch_agent.model.description import duration
from plantwatch_trainer.api import fit
from plantwatch_trainer.demo.reactor import SENSORS, Reactor
from tests.support.plants import START, linear_plant

HEALTHY_ROWS = 432_000  # five days at 1 Hz
FAULT_ROWS = 600
FAULT_SIZE = 6  # standard deviations of one sensor


def reactor(rows, period, seed):
    stream = islice(Reactor(period, seed).rows(), 600, 600 + rows)
    return np.array([[row[name] for name in SENSORS] for row in stream])


def linear(sensors, memory):
    return lambda rows, _, seed: linear_plant(rows, sensors, seed, memory)


CASES = [
    ("Reactor, 7 sensors", reactor, 1.0, 21_600),
    ("Reactor, 7 sensors", reactor, 1.0, 7200),
    ("52 sensors, memory 10 rows", linear(52, 0.9), 1.0, 3600),
    ("12 sensors, memory 100 rows", linear(12, 0.99), 1.0, 7200),
    ("12 sensors, memory 100 rows", linear(12, 0.99), 0.1, 36_000),
    ("20 sensors, memory 10 rows", linear(20, 0.9), 60.0, 2000),
    ("20 sensors, memory 10 rows", linear(20, 0.9), 3600.0, 2000),
]


def case(name, plant, period, training_rows):
    history = plant(training_rows, period, 0)
    model = fit(history, times=START + period * np.arange(training_rows)).model
    values = plant(HEALTHY_ROWS + FAULT_ROWS, period, 1)
    values[HEALTHY_ROWS:, 0] += FAULT_SIZE * history[:, 0].std()
    numbers = np.arange(len(values))
    pipeline = Pipeline(model)
    alarm = pipeline.process(Rows(numbers.astype(float), values, numbers == 0)).alarm
    false = int((alarm[1:HEALTHY_ROWS] > alarm[: HEALTHY_ROWS - 1]).sum())
    raised = np.flatnonzero(alarm[HEALTHY_ROWS:])
    return (
        name,
        duration(period),
        duration(training_rows * period),
        f"{model.delays.on_rows} rows",
        f"{86_400 / period / model.validation.rows_between_false_alarms:.2g}",
        f"{86_400 / period * false / HEALTHY_ROWS:.2g} ({false})",
        f"row {raised[0] + 1}" if len(raised) else "never",
    )


def main() -> None:
    print_table(
        f"False process alarms in {HEALTHY_ROWS:,} healthy rows, then one sensor biased by 6σ",
        ["Plant", "Period", "History", "On-delay", "Stated a day", "Seen a day (all)", "Raised at"],
        [case(*each) for each in CASES],
    )


if __name__ == "__main__":
    main()
