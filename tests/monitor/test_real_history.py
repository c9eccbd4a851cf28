import argparse
import json
from dataclasses import asdict

import numpy as np
import pytest

from plantwatch_agent.errors import UserError
from plantwatch_agent.model.frozen import FrozenWatch
from plantwatch_agent.model.monitor_summary import describe
from plantwatch_trainer.history import History
from plantwatch_trainer.monitor import fit as fitting
from plantwatch_trainer.monitor import options
from plantwatch_trainer.monitor.settings import MonitorSettings
from tests.monitor.plants import exceeding, fit, linear, modes, names, score, unbroken

pytestmark = pytest.mark.filterwarnings("error")


def left_out(result):
    return {tally.what: tally.rows for tally in result.summary.left_out}


def assert_sound(monitor, healthy):
    assert exceeding(monitor, healthy) < 0.025
    assert exceeding(monitor, healthy + 0.8 * (np.arange(healthy.shape[1]) == 0)) > 0.95


@pytest.mark.parametrize("size", [12, 999, 1e300])
def test_spikes_are_left_out(rng, size):
    train, test = np.split(linear(rng, 3000), [1500])
    rows = rng.choice(1500, 20, replace=False)
    train[rows, rng.integers(3, size=20)] = size
    result = fit(train)
    assert not result.used[rows].any()
    assert left_out(result) == {"spike": 20}
    assert_sound(result.monitor, test)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_totaliser_may_run_on_stand_still_and_be_reset(rng, direction):
    total = direction * (1e6 + rng.integers(3, size=30_000).cumsum())
    total[20_000:] = 0
    train, test = np.split(np.c_[linear(rng, 30_000), total], [1500])
    train[100:110, -1] = np.nan
    result = fit(train)
    assert_sound(result.monitor, test)
    assert result.monitor.flat_limits[-1] == 0
    assert f"not watched: {names(train)[-1]}." in " ".join(describe(result.summary))


def test_glitches_within_range_do_not_blunt_the_monitor(rng):
    train, test = np.split(linear(rng, 3000, noise=0.03), [1500])
    train[rng.choice(1500, 30, replace=False), 0] += 2.5 * rng.choice([-1, 1], 30)
    monitor = fit(train).monitor
    assert exceeding(monitor, test) < 0.025
    assert exceeding(monitor, test + 0.25 * (np.arange(10) == 0)) > 0.95


@pytest.mark.parametrize("noise", [0, 0.001])
def test_a_shutdown_is_left_out(rng, noise):
    train, test = np.split(50 + linear(rng, 3000), [1500])
    train[600:800] = noise * rng.normal(size=(200, 10))
    result = fit(train)
    assert (~result.used).nonzero()[0].tolist() == list(range(600, 800))
    assert_sound(result.monitor, test)
    assert "200 rows during a shutdown" in " ".join(describe(result.summary))


def test_routine_stops_are_a_healthy_mode(rng):
    values = 50 + linear(rng, 4000)
    values[np.arange(4000) % 200 > 120] = 0
    result = fit(values[:2000])
    assert result.used.all()
    assert exceeding(result.monitor, values[2000:]) < 0.025


@pytest.mark.parametrize("share", [0.02, 0.25])
def test_missing_cells_are_filled(rng, share):
    train, test = np.split(linear(rng, 3500), [1500])
    train[rng.random(train.shape) < share] = np.nan
    train[100:120] = np.nan
    result = fit(train)
    assert 20 <= left_out(result)["missing"] < 70
    assert_sound(result.monitor, test)


def test_no_lag_crosses_a_gap(rng):
    values = linear(rng, 4000, memory=0.97, noise=0.02)
    shuffled = rng.permutation(values[:3000].reshape(-1, 20, 10)).reshape(-1, 10)
    broken = fit(shuffled, starts=np.arange(3000) % 20 == 0).monitor
    sizes = [np.nanmean(score(m, values[3000:]).dynamic) for m in (broken, fit(shuffled).monitor)]
    # Jumps taken for real ones would make true errors look small.
    assert sizes[0] == pytest.approx(broken.dynamics.typical, rel=0.1)
    assert sizes[1] < 0.9 * sizes[0]


def test_odd_sensors_are_noted_and_still_watched(rng):
    values = linear(rng, 3000)
    switch = np.arange(3000) % 60 < 20
    odd = [np.full(3000, 7.3), switch, 1.8 * values[:, 1] + 32, values[:, 2].round()]
    values = np.column_stack([values, *odd, 1e7 + 0.05 * rng.normal(size=3000)])
    result = fit(values[:1500])
    notes = {note.kind: note.sensors for note in result.summary.notes}
    assert notes == {
        "constant": ("s10",),
        "on/off": ("s11",),
        "duplicate": ("s12",),
        "rounded": ("s13",),
    }
    assert_sound(result.monitor, values[1500:])
    for column in 10, 12, 14:
        assert exceeding(result.monitor, values[1500:] + 0.5 * (np.arange(15) == column)) > 0.95


def test_rounding_that_begins_after_training_is_no_fault(rng):
    values = linear(rng, 3000)
    values[:, 1] = 30 + values[:, 0]
    assert exceeding(fit(values[:1500]).monitor, values[1500:].round(2)) < 0.025


@pytest.mark.parametrize(("rows", "sensors"), [(80, 120), (100, 1000), (240, 1)])
def test_odd_shapes_give_a_sound_monitor(rng, rows, sensors):
    train, test = np.split(linear(rng, rows + 1000, sensors, memory=0), [rows])
    monitor = fit(train).monitor
    assert exceeding(monitor, test) < 0.04
    assert (score(monitor, test + 8 * (np.arange(sensors) == 0)).suspect == 0).mean() > 0.95


def test_small_and_ragged_histories_train_or_are_refused_clearly():
    trained = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        values = linear(rng, rng.integers(30, 130), rng.integers(1, 7))
        for series in values.T:
            ways = [
                series,
                series.round(),
                series > 1,
                0 * series,
                series.cumsum(),
                np.exp(5 * series),
            ]
            series[:] = ways[rng.integers(len(ways))]
        values[rng.random(values.shape) < rng.choice([0, 0.2])] = np.nan
        try:
            result = fit(values, starts=rng.random(len(values)) < rng.choice([0, 0.3, 1]))
        except UserError:
            continue
        trained += 1
        json.dumps([asdict(result.summary), asdict(result.monitor.limits)], allow_nan=False)
        assert np.isfinite(score(result.monitor, values).index[result.used]).all()
        assert exceeding(result.monitor, np.full((1, values.shape[1]), 1e200)) == 1
    assert trained > 45


def test_unusable_history_is_refused_with_the_reason(rng):
    with pytest.raises(UserError, match=r"12 usable rows.*at least 30"):
        fit(linear(rng, 12))
    with pytest.raises(UserError, match="every sensor is constant"):
        fit(np.ones((100, 3)))
    with pytest.raises(UserError, match="'s1' has 0 values"):
        fit(linear(rng, 100) + np.where(np.arange(10) == 1, np.nan, 0))
    with pytest.raises(UserError, match="lags"):
        fit(linear(rng, 100), starts=np.ones(100, bool), lags=2)


def test_a_long_history_is_read_in_slices_and_its_rare_mode_is_seen(rng, monkeypatch):
    monkeypatch.setattr(fitting, "SAMPLE_ROWS", 8000)
    values, _ = modes(rng, 400_000, (0.96, 0.04), stay=16_000)
    longest = []

    class OnDisk:
        def __getitem__(self, rows):
            longest.append(rows.stop - rows.start)
            return values[rows].copy()

    history = History(names(values), OnDisk(), unbroken(values))
    result = fitting.fit_monitor(history, MonitorSettings(width=1.0), lambda _: None)
    assert max(longest) < len(values) / 2
    assert result.summary.rows_used > 0.999 * len(values)
    assert exceeding(result.monitor, modes(rng, 2000, (0, 1))[0]) < 0.03


def test_known_faults_are_tried(rng):
    train, faults = np.split(linear(rng, 1200), [1000])
    faults[5:100, 4] += 2
    known = History(names(faults), faults, np.arange(200) % 100 == 0)
    caught, healthy = fit(train, faults=known).summary.known_faults
    assert (caught.rows, caught.delay, caught.suspect) == (100, 5, "s4")
    assert healthy.detected < 0.3


def test_settings_by_hand_are_used(rng):
    parser = argparse.ArgumentParser()
    options.add_arguments(parser)
    assert options.settings_from(parser.parse_args([])) == MonitorSettings()
    given = ["--width", "0.5", "--landmarks", "40", "--components", "7", "--lags", "4"]
    summary = fit(
        linear(rng, 400), **asdict(options.settings_from(parser.parse_args(given)))
    ).summary
    assert (summary.width, summary.landmarks, summary.components, summary.lags) == (0.5, 40, 7, 4)


@pytest.mark.parametrize(
    "wrong",
    [
        {"false_alarm_rate": 0},
        {"false_alarm_rate": float("nan")},
        {"seed": -1},
        {"kernel": "cubic"},
        {"lags": 1.5},
        {"components": 9, "landmarks": 8},
        {"components": 2, "explained_variance": 0.9},
    ],
)
def test_a_wrong_setting_is_named(wrong):
    with pytest.raises(UserError, match=next(iter(wrong))):
        MonitorSettings(**wrong)


def test_a_sensor_is_frozen_by_how_long_it_normally_stays_flat(rng):
    values = linear(rng, 2000)
    values[:, 1] = np.repeat(values[::20, 1], 20)  # a slow analyser
    values[:, 2] = np.where(np.arange(2000) % 200 < 100, 0, 9 + values[:, 2])  # a pump's flow
    values[:, 3] = 5.0
    monitor, later = fit(values[:1000]).monitor, values[1000:]
    assert FrozenWatch(monitor).update(later) is None
    later[300:, :2] = later[300, :2]
    later[:500, 2], later[500:, 2] = 0, 9
    frozen = FrozenWatch(monitor).update(later)
    assert frozen.any(axis=0).nonzero()[0].tolist() == [0, 1, 2]
    assert frozen[:, :3].argmax(axis=0).tolist() == [315, 360, 515]
    watch = FrozenWatch(monitor)
    one_by_one = [watch.update(row[None]) for row in later]
    np.testing.assert_array_equal([np.zeros(10) if f is None else f[0] for f in one_by_one], frozen)
