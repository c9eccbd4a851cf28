import numpy as np
import pytest
from scipy.signal import lfilter

from plantwatch_agent.core.delay import Delay
from plantwatch_agent.errors import UserError
from plantwatch_trainer.api import fit
from plantwatch_trainer.delays import choose_delays, plant_memory
from plantwatch_trainer.history import History
from tests.support.plants import START, linear_plant


def healthy_index(rows, memory, seed):
    """A χ² statistic of autocorrelated noise, over its 1% limit."""
    shocks = np.random.default_rng(seed).standard_normal((rows, 4))
    return (lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks, axis=0) ** 2).sum(
        axis=1
    ) / 13.28


@pytest.mark.parametrize("memory", [0, 0.9, 0.98])
def test_at_1_hz_there_is_at_most_one_false_alarm_a_day_and_a_clear_fault_takes_seconds(memory):
    delays, _ = choose_delays(healthy_index(10_000, memory, 0), 1.0)
    days = 5
    assert len(list(Delay(delays).changes(healthy_index(days * 86_400, memory, 1)))) <= 2 * days
    assert next(Delay(delays).changes(np.full(100, 20.0))) < 5


def test_slow_data_waits_fewer_rows_and_longer_runs_wait_more():
    def on_rows(memory, period):
        return choose_delays(healthy_index(5000, memory, 0), period)[0].on_rows

    assert 3 <= on_rows(0.9, 3600) < on_rows(0.9, 0.1)
    assert on_rows(0, 1) < on_rows(0.95, 1)


@pytest.mark.parametrize(("memory", "rows"), [(0, 1), (0.9, 10), (0.99, 100)])
def test_a_plants_memory_is_found_despite_blanks_and_constants(memory, rows):
    values = linear_plant(10_000, 12, memory=memory, noise=0.05)
    values[::7, 0], values[:, 1] = np.nan, 5
    found = plant_memory(History(tuple("abcdefghijkl"), values, np.zeros(10_000, bool)))
    assert rows / 2 <= found <= 2 * rows


def test_wild_peaks_give_finite_levels_and_no_scored_rows_a_message():
    index = np.where(np.random.default_rng(0).random(200) < 0.3, 1e200, 0.5)
    delays, _ = choose_delays(index, 1.0, 64)
    assert delays.sooner
    assert all(np.isfinite(step.index) for step in delays.sooner)
    with pytest.raises(UserError, match="2 held-out rows"):
        choose_delays(np.array([0.5, np.nan, 0.5]), 1.0)


def test_at_1_hz_a_step_in_a_sensor_that_wanders_raises_the_alarm():
    def plant(seed):
        warming = 0.02 * np.random.default_rng(seed).standard_normal(4000).cumsum()
        return np.column_stack([linear_plant(4000, 6, seed), warming])

    history, later = plant(0), plant(1)[:400]
    model = fit(history, times=START + np.arange(4000))
    assert "Wandering" in repr(model)
    later[300:, -1] += 4 * history[:, -1].std()
    alarm = model.score(later)["alarm"].to_numpy()
    assert not alarm[:300].any()
    assert alarm[305]
