"""Each method against scikit-learn, or against its textbook form written here."""

import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

from plantwatch_agent.model.soft import Mixture
from plantwatch_trainer.soft.features import kernels_of, sum_features
from plantwatch_trainer.soft.folds import make_folds
from plantwatch_trainer.soft.pls import fit_pls
from plantwatch_trainer.soft.samples import Samples
from plantwatch_trainer.soft.swarm import fly
from plantwatch_trainer.soft.validation import Split, Validation, make_splits
from tests.soft.plants import fit, predict

MIXTURES = [
    Mixture(2.0, rbf=1.0),
    Mixture(polynomial=1.0),
    Mixture(linear=1.0),
    Mixture(0.5, rbf=0.5, polynomial=0.2, linear=0.3),
]


def data(rows=70, inputs=5):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(rows, inputs)) / 2
    y = 3 + x[:, 0] + np.sin(2 * x[:, 1]) + x[:, 2] * x[:, 3] + 0.05 * rng.normal(size=rows)
    return x, y, rng.uniform(-0.5, 0.5, (20, inputs))


def exact_kernel(mixture, a, b):
    return (
        mixture.rbf * rbf_kernel(a, b, gamma=1 / mixture.width)
        + mixture.polynomial * polynomial_kernel(a, b, degree=2, gamma=1, coef0=1)
        + mixture.linear * a @ b.T
    )


@pytest.mark.parametrize(("rows", "inputs", "components"), [(70, 5, 3), (70, 5, 5), (40, 2000, 6)])
def test_pls_agrees_with_scikit_learn(rows, inputs, components):
    x, y, _ = data(rows, inputs)
    x = x * np.geomspace(1e-3, 1e3, inputs) + 50
    ours, theirs = fit_pls(x, y, components), PLSRegression(components).fit(x, y)
    np.testing.assert_allclose(ours.coefficients, theirs.coef_[0], rtol=1e-6)
    np.testing.assert_allclose(x @ ours.coefficients + ours.intercept, theirs.predict(x), rtol=1e-7)
    signs = np.sign(theirs.y_loadings_[0])  # ours are fixed so that scores rise with the target
    scaled = ours.loadings / x.std(axis=0, ddof=1)[:, None]
    np.testing.assert_allclose(scaled, theirs.x_loadings_ * signs, atol=1e-6)
    scores = (x - ours.centre) @ ours.rotations
    np.testing.assert_allclose(scores, theirs.x_scores_ * signs, atol=1e-6)


def test_components_past_the_rank_and_constant_inputs_change_nothing():
    x, y, _ = data()
    padded = np.column_stack([x, x[:, 0], np.full(len(x), 0.1)])
    pls = fit_pls(padded, y, components=7)
    design = np.column_stack([x, np.ones(len(x))])
    least_squares = design @ np.linalg.lstsq(design, y)[0]
    np.testing.assert_allclose(padded @ pls.coefficients + pls.intercept, least_squares)
    assert pls.coefficients[-1] == 0


@pytest.mark.parametrize("settings", [{"method": "pls"}, {"method": "kpls", "kernel": "linear"}])
def test_a_linear_sensor_predicts_as_scikit_learns_pls(settings):
    x, y, new = data()
    sensor = fit(x, y, lags=0, components=2, **settings).sensor
    expected = PLSRegression(2).fit(x, y).predict(new)
    np.testing.assert_allclose(predict(sensor, new).value, expected)


@pytest.mark.parametrize("mixture", MIXTURES)
def test_kpls_with_every_row_a_landmark_is_exact_kpls(mixture):
    x, y, new = data()
    centring = np.eye(len(x)) - 1 / len(x)
    raw = exact_kernel(mixture, x, x)
    kernel = centring @ raw @ centring
    deflated, left, scores, targets = kernel, y - y.mean(), [], []
    for _ in range(4):
        score = deflated @ left
        score /= np.linalg.norm(score)
        scores.append(score)
        targets.append(left / np.linalg.norm(left))
        away = np.eye(len(x)) - np.outer(score, score)
        deflated, left = away @ deflated @ away, away @ left
    t, u = np.array(scores).T, np.array(targets).T
    dual = u @ np.linalg.solve(t.T @ kernel @ u, t.T @ (y - y.mean()))
    expected = (exact_kernel(mixture, new, x) - raw.mean(axis=0)) @ centring @ dual + y.mean()

    sums = sum_features(kernels_of(mixture), x, x, y)
    ours = sums.centred(new) @ sums.kpls(mixture, 4)[:, -1] + sums.level
    np.testing.assert_allclose(ours, expected, atol=1e-6)


@pytest.mark.parametrize("mixture", MIXTURES)
def test_lssvm_with_every_row_a_landmark_solves_the_exact_system(mixture):
    x, y, new = data()
    gamma, ones = 50.0, np.ones((len(x), 1))
    kernel = exact_kernel(mixture, x, x) + np.eye(len(x)) / gamma
    bias, *dual = np.linalg.solve(np.block([[0, ones.T], [ones, kernel]]), np.append(0, y))

    sums = sum_features(kernels_of(mixture), x, x, y)
    ours = sums.centred(new) @ sums.lssvm(mixture, gamma) + sums.level
    np.testing.assert_allclose(ours, exact_kernel(mixture, new, x) @ dual + bias, atol=1e-6)


@pytest.mark.parametrize("landmarks", [10, 70])
def test_validation_predicts_as_the_final_fit_would_with_few_features_or_many(landmarks):
    x, y, new = data()
    mixture = MIXTURES[-1]
    sums = sum_features(kernels_of(mixture), x[:landmarks], x, y)
    expected = sums.centred(new) @ sums.lssvm(mixture, 50.0) + sums.level
    found = Validation([Split(x, y, x[:landmarks], new)]).lssvm(mixture, 50.0)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_held_out_block_has_no_say_in_its_own_predictions():
    x, y, _ = data(rows=120)
    rows = np.arange(len(x))
    folds = make_folds(rows, reach=2)
    block = folds[3].test

    def held_out(x, y):
        splits = make_splits(Samples(rows, x, y), folds, (0.5, 1), landmarks=30, seed=0)
        return Validation(splits).lssvm(MIXTURES[-1], 100.0)[block.start]

    before = held_out(x, y)
    y[block] += 100
    x[block.start + 1 : block.stop + 2] *= 100  # the rest of the block, and the gap after it
    assert held_out(x, y) == pytest.approx(before)


def test_the_swarm_finds_the_deepest_of_many_dips_and_repeats_itself():
    def cost(at):
        return 1 + np.sum((at - 1) ** 2) + np.sum(1 - np.cos(5 * (at - 1)))

    box, start = np.array([[-4.0, -4.0], [4.0, 4.0]]), np.array([[-3.0, 3.0]])
    flight = fly(cost, box, start, seed=3)
    np.testing.assert_allclose(flight.best, 1, atol=0.1)
    assert list(flight.history) == sorted(flight.history, reverse=True)
    assert fly(cost, box, start, seed=3).history == flight.history
