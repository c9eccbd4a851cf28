import dataclasses

import ndonnx
import numpy as np
import onnxruntime
import pytest

from plantwatch_agent.model.predictor import Predictor
from plantwatch_agent.model.soft import Fallback, soft_output
from tests.soft.plants import commissioned, fit, plant, predict, rmse

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def sensor():
    return commissioned()[0].sensor


@pytest.mark.parametrize("seed", range(4))
def test_any_split_into_blocks_gives_the_same_answers(sensor, seed):
    rng = np.random.default_rng(seed)
    x = plant(1500, seed)[0]
    estimated, starts = rng.random(x.shape) < 0.01, rng.random(len(x)) < 0.01
    whole = Predictor(sensor).predict(x, estimated, starts)
    predictor = Predictor(sensor)
    parts = [
        predictor.predict(x[rows], estimated[rows] if estimated[rows].any() else None, starts[rows])
        for rows in np.split(np.arange(len(x)), np.sort(rng.integers(len(x), size=700)))
    ]
    for expected, field in zip(whole, zip(*parts, strict=True), strict=True):
        np.testing.assert_allclose(np.concatenate(field), expected, atol=1e-8)


@pytest.mark.parametrize("settings", [{"method": "pls", "lags": 8}, {"method": "lssvm", "lags": 0}])
def test_rows_one_at_a_time_give_the_same_answers_near_the_data_and_far_from_it(settings):
    sensor = fit(*plant(300), width=4.0, **settings).sensor
    sensor = dataclasses.replace(sensor, drift=1.5, fallback=Fallback(sensor.coefficients, 0.0))
    x = plant(600, seed=1)[0] * np.linspace(0.5, 2.5, 600)[:, None]
    predictor, whole = Predictor(sensor), predict(sensor, x)
    rows = [predictor.predict(row[None], None, np.array([not i])) for i, row in enumerate(x)]
    assert 0.05 < whole.outside.mean() < 0.7
    for expected, field in zip(whole, zip(*rows, strict=True), strict=True):
        np.testing.assert_allclose(np.concatenate(field), expected, atol=1e-8)


def test_no_lag_reaches_back_past_a_start(sensor):
    x = plant(40)[0]
    broken = Predictor(sensor).predict(x, None, np.arange(40) % 20 == 0)
    np.testing.assert_allclose(broken.value[20:], soft_output(sensor, x[20:]))
    np.testing.assert_array_equal(broken.estimated, np.arange(40) % 20 < sensor.reach)


def test_an_estimate_flags_exactly_the_rows_that_read_it(sensor):
    x = plant(60)[0]
    estimated = np.zeros(x.shape, dtype=bool)
    estimated[30, 0] = True
    flagged = Predictor(sensor).predict(x, estimated, np.arange(60) == 0).estimated
    moved = predict(sensor, x + estimated).value != predict(sensor, x).value
    assert moved[36]
    np.testing.assert_array_equal(flagged[sensor.reach :], moved[sensor.reach :])


@pytest.mark.parametrize("reading", [12.0, -1e30, 1.7e308])
def test_a_far_reading_is_flagged_and_leaves_no_trace(sensor, reading):
    x = plant(300, seed=2)[0]
    usual = predict(sensor, x)
    assert usual.outside.mean() < 0.05
    x[100, 1] = reading
    odd = predict(sensor, x)
    assert odd.outside[100]
    assert odd.half_width[100] > usual.half_width[100]
    assert np.isfinite([odd.value, odd.half_width]).all()
    np.testing.assert_allclose(odd.value[101 + sensor.reach :], usual.value[101 + sensor.reach :])


def test_onnxruntime_agrees_even_for_small_changes_in_a_large_value():
    x, y = plant(300)
    x[:, 1] = 1e7 + 0.05 * x[:, 1]
    sensor = fit(x, y, method="lssvm", width=4.0).sensor
    sensor = dataclasses.replace(sensor, fallback=Fallback(sensor.coefficients / 2, 0.0))
    x[:3, 1] += 0.5  # far enough for the fallback to act
    weights, arguments = {}, {"x": ndonnx.argument(shape=("rows", 4), dtype=ndonnx.float64)}

    def traced(value):
        if isinstance(value, np.ndarray):
            name, dtype = f"w{len(weights)}", ndonnx.from_numpy_dtype(value.dtype)
            weights[name], arguments[name] = value, ndonnx.argument(shape=value.shape, dtype=dtype)
            return arguments[name]
        if dataclasses.is_dataclass(value):
            return dataclasses.replace(value, **{k: traced(v) for k, v in vars(value).items()})
        return tuple(map(traced, value)) if isinstance(value, tuple) else value

    output = soft_output(traced(sensor), arguments["x"])
    graph = ndonnx.build(arguments, {"y": output}).SerializeToString()
    (values,) = onnxruntime.InferenceSession(graph).run(None, {"x": x, **weights})
    np.testing.assert_allclose(values, predict(sensor, x).value, atol=1e-7)
    assert rmse(values[16:], y[16:]) < 0.1
