"""What refits learn, and what they never do."""

import numpy as np
import pytest

from plantwatch_agent.core.rules import Rules, RunningSignal
from plantwatch_agent.errors import UserError
from plantwatch_trainer.refit.gauge import make_gauge
from plantwatch_trainer.refit.memory import load_memory
from tests.refit.device import Device, time_of, trained
from tests.refit.plants import curved_plant, flat_plant, ramp


def exceeding(device, values):
    return (device.feed(values).monitor.index > 1).mean()


def shifted(values, column, size):
    return values + size * (np.arange(values.shape[1]) == column)


def test_drift_is_followed_and_the_drifted_sensors_stay_watched(device, tmp_path, model, healthy):
    healthy[:, 2] += ramp(len(healthy), 0, 8000)
    healthy[:, 5] -= ramp(len(healthy), 2000, 8000, 0.5)
    assert exceeding(Device(tmp_path / "fixed", model), healthy[:8000]) > 0.7
    assert (device.run(healthy[:8000], 800) > 1).mean() < 0.03
    assert not device.active("drift")
    # A monitor that had only widened to span the drift would miss a step back to the old level.
    assert exceeding(device, shifted(healthy[8000:8300], 2, -1.0)) > 0.95


def test_drift_that_outran_the_schedule_is_caught_up(device, healthy):
    healthy[:, 2] += ramp(len(healthy), 0, 6000)
    device.feed(healthy[:2000])
    assert device.active("process")
    assert device.refit(window=2000).event == "promoted"
    assert exceeding(device, healthy[2000:3500]) < 0.05


@pytest.mark.parametrize(("size", "rise"), [(0.25, 0), (0.5, 0), (5, 0), (0.5, 250), (1.5, 900)])
def test_a_standing_fault_is_never_learned(device, tmp_path, model, healthy, size, rise):
    values = healthy[:4800]
    values[:, 2] += ramp(len(values), 530, 530 + rise, size)
    fixed = Device(tmp_path / "fixed", model).feed(values).monitor.index
    index = device.run(values, 400)
    assert (index[-800:] > 1).mean() > 0.9 * (fixed[-800:] > 1).mean() > 0.3


def test_a_step_on_top_of_drift_is_not_taken_for_more_drift(device, healthy):
    values = healthy[:6000]
    values[:, 2] += ramp(len(values), 0, 3300, 0.4) + ramp(len(values), 3300, 3300, 0.5)
    assert (device.run(values, 600)[-1000:] > 1).mean() > 0.95


def test_acknowledging_and_shelving_make_no_row_healthy(device, healthy):
    device.feed(shifted(healthy[:50], 2, 1.0))
    device.panel.acknowledge("process", device.time, "me")
    device.panel.shelve("process", 3600, device.time, "me", 0.0, 0.0)
    device.feed(shifted(healthy[50:1500], 2, 1.0))
    news = device.refit()
    assert news.event == "declined"
    assert "process alarm" in news.details["message"]


@pytest.mark.parametrize("decay", ["gain", "noise"])
def test_a_sensor_that_decays_but_keeps_its_mean_raises_the_drift_alarm(tmp_path, decay):
    values = flat_plant(32_000, seed=1)
    error = -values[:, 2] if decay == "gain" else np.random.default_rng(0).normal(size=len(values))
    values[:, 2] += ramp(len(values), 2000, len(values), 0.7) * error
    device = Device(tmp_path, trained(values[:2000]))
    device.run(values[2000:14_000], 1000)
    assert not device.active("drift")
    device.run(values[14_000:31_000], 1000)
    assert device.panel.cause("drift", "drift").sensors == ("s2",)

    first = device.time
    device.feed(values[31_000:])
    device.watch.accept(first, None, device.time, "me")
    device.refit()
    assert not device.active("drift")


def test_an_endless_ramp_raises_the_drift_alarm_until_it_is_accepted(device, healthy):
    healthy[:, 2] += ramp(len(healthy), 0, 12_000, 2)
    device.run(healthy[:4800], 800, drift_bound=1.0)
    assert not device.active("drift")
    device.run(healthy[4800:9600], 800, drift_bound=1.0)
    assert device.panel.cause("drift", "drift").sensors == ("s2",)
    assert device.active("process")  # for the monitor stopped following
    device.restart()
    assert device.events("drift").count("raised") == 1

    device.watch.accept(None, None, device.time, "me")
    assert device.refit(drift_bound=1.0).event == "promoted"
    assert not device.active("drift")
    assert exceeding(device, healthy[9600:10_000]) < 0.1


@pytest.mark.parametrize("change", ["calibration", "load", "noise"])
def test_an_accepted_period_is_learned_and_what_follows_it_is_not(device, healthy, change):
    changed = {
        "calibration": shifted(healthy, 2, 3.0),
        "load": healthy + 6 * np.linalg.svd(healthy, full_matrices=False)[2][0] * 2,
        "noise": shifted(healthy, 2, np.random.default_rng(0).normal(0, 0.6, (len(healthy), 1))),
    }[change]
    device.run(healthy[:1000], 1000)
    device.feed(changed[1000:1600])
    device.watch.accept(time_of(1000), None, device.time, "me")
    device.feed(shifted(changed[1600:1900], 4, 2.0))
    assert device.refit().event == "promoted"
    assert exceeding(device, shifted(changed[1900:2000], 4, 2.0)) > 0.95
    assert (device.run(changed[2000:5000], 1000)[50:] > 1).mean() < 0.05
    assert not device.active("drift")


def test_accept_needs_a_period(device, healthy):
    device.feed(healthy[:100])
    with pytest.raises(UserError, match="no process or drift alarm"):
        device.watch.accept(None, None, device.time, "me")
    with pytest.raises(UserError, match="after its end"):
        device.watch.accept(device.time + 100, device.time + 200, device.time, "me")


def test_the_commissioned_monitor_returns_when_a_sensor_is_calibrated(device, model, healthy):
    device.run(shifted(healthy[:4000], 2, ramp(4000, 0, 4000, 0.6)[:, None]), 800)
    device.feed(shifted(healthy[7000:7400], 2, 0.22))  # part of the way back is still a fault
    assert device.refit().event == "declined"
    assert exceeding(device, healthy[4000:4800]) > 0.9
    device.refit()
    assert device.watch.model.monitor.limits == model.monitor.limits
    assert (device.run(healthy[4800:6400], 800)[50:] > 1).mean() < 0.03


def test_a_short_window_forgets_no_season(tmp_path):
    values = flat_plant(8000, season=4000, seed=4)
    device = Device(tmp_path, trained(values[:4000]))
    values[4000:, 2] += ramp(4000, 0, 1200, 0.2)
    device.run(values[4000:5500], 300, window=300)
    assert device.watch.model.version > 1
    opposite_season = values[6500:7500]
    forgetful = Device(tmp_path / "window alone", trained(values[5100:5500]))
    assert exceeding(device, opposite_season) < 0.15 < 0.4 < exceeding(forgetful, opposite_season)


def test_rounded_constant_and_missing_sensors_survive_a_refit(tmp_path, healthy):
    values = np.column_stack([healthy, np.full(len(healthy), 7.3), healthy[:, 0] > 0])
    values[:, 2] += ramp(len(values), 2000, 8000, 0.8)
    values[:, 1:3] = np.round(values[:, 1:3] * 5) / 5 + 1e6
    device = Device(tmp_path, trained(values[:2000]))
    values[3000:4500, 6] = np.nan
    assert (device.run(values[2000:7000], 1000) > 1).mean() < 0.03
    assert device.watch.model.version > 1
    assert exceeding(device, shifted(values[7000:7100], 8, 0.1)) > 0.95


def test_stopped_and_frozen_rows_are_not_learned(tmp_path, model, healthy):
    rules = Rules(running=RunningSignal(column=8, above=0.5))
    device = Device(tmp_path, model, lambda _: rules)
    values = np.column_stack([healthy[:4000], np.ones(4000)])
    values[300:900] = 0
    values[1000:1200, 3] = values[1000, 3]
    device.run(values, 1000, window=500)
    memory = load_memory(device.versions, device.versions.read().digest, model.sensors).healthy
    assert len(memory.numbers) > 1500
    assert not np.isin(memory.numbers, range(300, 900)).any()
    assert not (memory.values[:, 3] == values[1000, 3]).any()


def test_a_totaliser_stays_unwatched_and_no_input_through_refits(tmp_path):
    values = flat_plant(9000)
    target = values[:, 0] + 0.5 * np.sin(np.arange(9000) / 1500)  # it drifts as the total grows
    values[:, 2] += ramp(9000, 2000, 10_000)
    values = np.column_stack([values, np.arange(9000.0) % 8500])
    device = Device(tmp_path, trained(values[:2000], target[:2000]))
    assert 8 not in device.watch.model.soft[0].columns
    assert (device.run(values[2000:8000], 1000) > 1).mean() < 0.04
    assert device.watch.model.version > 2
    assert not device.active("drift")
    assert exceeding(device, values[8000:] + 1e5 * np.eye(9)[8]) < 0.05


def test_a_sensor_with_a_formula_is_followed_as_closely_as_it_is_watched(tmp_path):
    values = flat_plant(8200, noise=0.3)
    product = values[:, 0] * values[:, 1] + 0.01 * np.random.default_rng(0).normal(size=8200)
    values = np.column_stack([values, product + ramp(8200, 2000, 8000, 0.3)])
    device = Device(tmp_path, trained(values[:2000]))
    assert device.watch.model.monitor.formulas
    assert (device.run(values[2000:8000], 750)[1500:] > 1).mean() < 0.04
    assert exceeding(device, shifted(values[8000:], 8, -0.2)) > 0.9


def test_limits_do_not_tighten_on_a_steady_plant(device, healthy):
    assert (device.run(healthy[:7000], 700, window=700)[-3000:] > 1).mean() < 0.02


@pytest.mark.parametrize("plant", [flat_plant, curved_plant])
def test_the_gauge_tells_a_shift_from_a_change_of_load(plant):
    values = plant(6000, noise=0.05)
    gauge, zero = (
        make_gauge(trained(values[:3000]).monitor, values[:3000]),
        np.zeros(values.shape[1]),
    )
    later = values[3000:]
    assert np.abs(gauge.offset(later[later[:, 0] > 0.5], zero)).max() < 0.15
    found = gauge.culprit_move(gauge.offset(shifted(later, 2, 0.5), zero))
    assert found[2] == pytest.approx(0.5, abs=0.05)
