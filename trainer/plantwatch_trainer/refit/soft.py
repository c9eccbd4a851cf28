"""Refits of the soft sensors. Lab values are ground truth, so alarms do not hold these back."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from plantwatch_agent.adapters.recording import STOPPED, Recording
from plantwatch_agent.model.arrays import Floats, Ints
from plantwatch_agent.model.estimate import estimate_missing
from plantwatch_agent.model.runs import rows_since
from plantwatch_trainer.history import History
from plantwatch_trainer.refit.case import Case
from plantwatch_trainer.soft.gate import Decision, gated_refit
from plantwatch_trainer.soft.settings import SoftSettings

MOST_SAMPLES = 6000
MOST_CELLS = 2_000_000  # of the rows that the samples' lags reach
SURVEY_ROWS = 200_000


def refit_soft(case: Case, barred: int) -> Iterator[Decision]:
    """One for each target, from samples of the rows numbered `barred` and later."""
    settings = SoftSettings(**case.commissioned.settings["soft"])
    fill = partial(estimate_missing, case.current.monitor)
    for position, sensor in enumerate(case.current.soft):
        results = case.history.labs(case.asset, sensor.target, MOST_SAMPLES)
        times, values = np.array(results).reshape(-1, 2).T
        numbers = _sampled_rows(case, times, barred)
        numbers, which = np.unique(numbers, return_index=True)
        numbers, values = numbers[numbers >= 0], values[which][numbers >= 0]
        rows = case.read(
            _reached(numbers, sensor.reach)[-MOST_CELLS // len(case.current.sensors) :]
        )
        y = np.full(len(rows.numbers), np.nan)
        y[np.isin(rows.numbers, numbers)] = values[np.isin(numbers, rows.numbers)]
        yield gated_refit(sensor, *_after_specimen(case, position, rows, y), settings, fill)


def _sampled_rows(case: Case, times: Floats, barred: int) -> Ints:
    """The number of each sample's row; -1 if none is near in time, or the equipment was stopped."""
    numbers, least = np.full(len(times), -1), np.full(len(times), np.inf)
    for first in case.rows[max(barred - case.rows.start, 0) :: SURVEY_ROWS] if len(times) else ():
        rows = case.history.read(case.asset, (), first, min(first + SURVEY_ROWS, case.rows.stop))
        if len(rows.times) < 2:
            continue
        rows = rows.take(np.argsort(rows.times, kind="stable"))
        nearest = rows.take(np.searchsorted((rows.times[:-1] + rows.times[1:]) / 2, times))
        distances = np.abs(nearest.times - times)
        period = case.current.period or np.median(np.diff(rows.times))
        # A sample past the last row belongs to a row that is still to come.
        better = (distances <= np.minimum(least, period)) & (times < rows.times[-1] + period / 2)
        numbers[better] = np.where(nearest.flag(STOPPED), -1, nearest.numbers)[better]
        least[better] = distances[better]
    return numbers


def _reached(numbers: Ints, reach: int) -> Ints:
    return np.unique(numbers[:, None] - np.arange(reach + 1))


def _after_specimen(
    case: Case, position: int, rows: Recording, y: Floats
) -> tuple[History, Floats]:
    """The rows and their lab values, after those that the commissioned model carries."""
    sensor, specimen = case.commissioned.soft[position], case.commissioned.specimen
    old = specimen.recording().rows
    old_y = np.where(
        rows_since(old.starts, -1) >= sensor.reach, specimen.targets[:, position], np.nan
    )
    history = History(
        case.current.sensors,
        np.concatenate([old.values, rows.values]),
        np.concatenate([old.starts, rows.rows.starts]),
        np.concatenate([np.full(len(old_y), sensor.learnt[0]), rows.times]),
        case.current.period,
    )
    return history, np.concatenate([old_y, y])
