import numpy as np
import pytest

from tests.monitor import plants
from tests.monitor.plants import exceeding, fit, linear, score


@pytest.mark.parametrize(
    ("rate", "plant"),
    [
        (0.01, {"sensors": 3, "hidden": 1, "memory": 0}),
        (0.01, {"sensors": 40, "hidden": 6, "noise": 0.5}),
        (0.01, {"memory": 0.95}),
        (0.01, {"tails": 4}),
        (0.05, {}),
    ],
)
def test_the_false_share_is_within_a_factor_of_two_of_the_rate(rng, rate, plant):
    draws = [np.split(linear(rng, 10_000, **plant), [2000]) for _ in range(3)]
    shares = [exceeding(fit(a, false_alarm_rate=rate, width=1.0).monitor, b) for a, b in draws]
    assert rate / 2 < np.mean(shares) < rate * 2


@pytest.mark.parametrize("method", ["quantile", "chi2"])
def test_each_limit_method_keeps_to_the_rate(rng, method):
    train, test = np.split(linear(rng, 14_000), [4000])
    monitor = fit(train, limit_method=method, false_alarm_rate=0.02, width=1.0).monitor
    assert 0.01 < exceeding(monitor, test) < 0.04


def test_healthy_rows_seldom_exceed(any_plant):
    assert exceeding(*any_plant) < 0.025


def test_a_fault_off_a_curve_and_within_every_range_is_found(rng):
    monitor = fit(plants.ring(rng, 1000)).monitor
    assert exceeding(monitor, plants.ring(rng, 3000)) < 0.02
    assert exceeding(monitor, plants.ring(rng, 300, radius=0.75)) > 0.95


def test_unrelated_sensors_do_not_hide_a_curve(rng):
    train, test = np.split(plants.sheet(rng, 2000, spare=10), [1500])
    test[:, 2] += 0.3
    assert (score(fit(train).monitor, test).suspect == 2).mean() > 0.9


def test_a_fault_between_modes_is_found(rng):
    values, mode = plants.modes(rng, 1500, stay=500)  # each mode is visited once
    result = fit(values)
    assert result.summary.modes == 3
    assert exceeding(result.monitor, (values[mode == 0][:300] + values[mode == 1][:300]) / 2) > 0.95
    assert exceeding(result.monitor, plants.modes(rng, 3000)[0]) < 0.02


@pytest.mark.parametrize("stay", [1, 40])
def test_a_rare_mode_is_kept_and_counts_as_healthy(rng, stay):
    values, mode = plants.modes(rng, 2000, (0.98, 0.02), stay)
    result = fit(values)
    assert result.used[mode == 1].all()
    assert exceeding(result.monitor, plants.modes(rng, 1000, (0, 1))[0]) < 0.05


def test_slow_shared_levels_leave_relationships_tight(rng):
    train, test = np.split(linear(rng, 2500, memory=0.999), [2000])
    test[:, 0] += 1.0
    assert exceeding(fit(train).monitor, test) > 0.95


def test_units_and_column_order_change_no_decision(rng):
    for plant in linear, plants.sheet, plants.waterworks:
        values = plant(rng, 1500)
        values[1100:, 1] += 0.3
        values[rng.random(values.shape) < 0.003] = np.nan
        count = values.shape[1]
        order = rng.permutation(count)
        changed = (values * 10 ** rng.uniform(-4, 4, count) * rng.choice([-1, 1], count))[:, order]
        changed[:, 0] += 1e3 * np.nanstd(changed[:, 0])
        first, second = (score(fit(rows[:700]).monitor, rows[700:]) for rows in (values, changed))
        np.testing.assert_allclose(first.index, second.index, rtol=1e-3)
        np.testing.assert_array_equal(first.suspect, np.append(order, -1)[second.suspect])


def test_the_same_rows_and_seed_give_the_same_model(rng):
    values = plants.sheet(rng, 300)
    first, again, other = (score(fit(values, seed=seed).monitor, values) for seed in (3, 3, 4))
    np.testing.assert_array_equal([first.t2, first.spe], [again.t2, again.spe])
    assert not np.array_equal(first.t2, other.t2)
