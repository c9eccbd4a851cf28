import numpy as np
import onnxruntime
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import PolynomialFeatures

from plantwatch_agent.model.monitor import standardise
from plantwatch_agent.model.scorer import MonitorScorer
from plantwatch_trainer import api
from tests.monitor import plants
from tests.monitor.plants import exceeding, fit, names, score

SQUARE = np.arange(6) == 2  # the sensor of `bowl` that is the square of the first


@pytest.fixture(scope="module", params=[0.0, 0.95], ids=["quick", "slow"])
def bowl(request):
    values = plants.bowl(np.random.default_rng(0), 12_000, request.param)
    return fit(values[:2000]).monitor, values[2000:]


def test_a_fault_off_a_thinly_covered_curve_is_found_and_named(bowl):
    monitor, healthy = bowl
    assert exceeding(monitor, healthy) < 0.02
    assert (score(monitor, healthy[:1000] + 1.2 * SQUARE).suspect == 2).mean() > 0.9


def test_the_pull_is_the_slope_of_the_misses(bowl):
    monitor, healthy = bowl
    formulas, rows = monitor.formulas, standardise(monitor, healthy[:20] + SQUARE)
    errors, variances = formulas.work(rows)
    slopes = [(formulas.work(rows + step)[0] - errors) / 1e-7 for step in 1e-7 * np.eye(6)]
    expected = (slopes * errors / variances).sum(axis=2).T
    missed, pull = formulas.pull(rows)
    np.testing.assert_allclose(pull, expected, rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(missed, formulas.misses(rows).sum(axis=1))


def test_a_formula_holds_beyond_the_history(bowl):
    monitor, _ = bowl
    a, b = np.array([[-5.0, -4, 4, 5], [1, -1, 4, -3]])
    further = np.column_stack([a, b, a * a, np.sin(1.5 * a), a * b, a + b])
    weighted = (
        monitor.formulas.misses(standardise(monitor, further)) * monitor.formulas.weights[0, 1]
    )
    assert weighted.max() < monitor.limits.spe


def test_the_operator_is_told_the_value_on_the_curve(bowl):
    monitor, _ = bowl
    row = np.array([[1.8, 0.5, 1.8**2 - 2, np.sin(2.7), 0.9, 2.3]])
    scorer = MonitorScorer(monitor)
    first = scorer.diagnose(scorer.score(row, np.ones(1, bool)), 0, names(row)).suspects[0]
    assert (first.sensor, first.expected) == ("s2", pytest.approx(1.8**2, abs=0.25))


@pytest.mark.parametrize("dead", range(6))
def test_a_dead_sensor_follows_its_formula_and_breaks_none(bowl, dead):
    monitor, healthy = bowl[0], bowl[1][:3000]
    scores = score(monitor, np.where(np.arange(6) == dead, np.nan, healthy))
    assert (scores.index > 1).mean() < 0.025
    assert np.median(np.abs(scores.filled - healthy)[:, dead]) < 0.1


def test_a_formula_is_the_least_squares_polynomial(rng):
    volts, amps = 1 + 0.5 * rng.normal(size=(2, 3000))
    values = np.column_stack([volts, amps, volts * amps + 0.05 * rng.normal(size=3000)])
    found = fit(values)
    assert found.summary.formulas == (("s2", "s0", "s1"),)
    errors, _ = found.monitor.formulas.work(standardise(found.monitor, values))
    terms = PolynomialFeatures(interaction_only=True).fit_transform(values[:, :2])
    expected = values[:, 2] - LinearRegression().fit(terms, values[:, 2]).predict(terms)
    np.testing.assert_allclose(errors[:, 0] * found.monitor.unit[2], expected, atol=0.02)


@pytest.mark.parametrize("plant", ["linear", "modes", "wide"])
def test_a_plant_without_curves_has_no_formulas(fitted, plant):
    assert fitted(plant)[0].formulas is None


def test_a_polynomial_is_not_bent_through_a_few_set_points(rng):
    point = np.repeat(rng.permutation(60) % 4, 50)
    values = np.array([[0.0, 0], [1, 2], [2, 0.5], [3, 3]])[point]
    assert fit(values + 0.1 * rng.normal(size=values.shape)).summary.formulas == ()


@pytest.mark.parametrize("seed", range(4))
def test_slow_signals_that_are_unrelated_give_no_formula(seed):
    rng, time = np.random.default_rng(seed), np.arange(3000)
    walks = plants.drivers(rng, 3000, 5, 0.99).cumsum(axis=0)
    trends = np.c_[np.sin(time / 2500 + seed), np.sqrt(time + 100) / 30]
    for slow in (walks, trends + 0.005 * rng.normal(size=trends.shape)):
        assert fit(np.c_[slow, plants.linear(rng, 3000, 4)]).summary.formulas == ()


def test_the_graph_has_the_formulas(rng, tmp_path):
    model = api.fit(plants.bowl(rng, 600))
    assert "Learnt as a curve" in repr(model)
    model.save(tmp_path / "bowl.onnx")
    faulty = plants.bowl(rng, 200) + 1.2 * SQUARE
    (spe,) = onnxruntime.InferenceSession(tmp_path / "bowl.onnx").run(["spe"], {"x": faulty})
    np.testing.assert_allclose(spe, api.load(tmp_path / "bowl.onnx").score(faulty)["spe"], 2e-3)
    assert (spe > model.model.monitor.limits.spe).mean() > 0.9


def test_any_mix_of_far_and_missing_values_gives_finite_scores(bowl, rng):
    monitor, values = bowl[0], bowl[1][:3000].copy()
    far = rng.random(values.shape) < 0.2
    values[far] = rng.choice([-1, 1], far.sum()) * 10 ** rng.uniform(2, 12, far.sum())
    values[rng.random(values.shape) < 0.25] = np.nan
    scores, known = score(monitor, values), np.isnan(values).sum(axis=1) <= 3
    assert np.isfinite(scores.index[known]).all()
    assert (scores.index[known & (np.abs(values) > 100).any(axis=1)] > 1).all()
