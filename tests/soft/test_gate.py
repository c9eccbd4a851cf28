import numpy as np
import pytest

from plantwatch_trainer.soft.gate import gated_refit
from plantwatch_trainer.soft.refit import refit_study
from plantwatch_trainer.soft.samples import labelled
from plantwatch_trainer.soft.settings import SoftSettings
from plantwatch_trainer.soft.study import prepare
from tests.soft.plants import NOISE, commissioned, history_of, predict, rmse

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SETTINGS = SoftSettings(landmarks=60)
WINDOW, LATER = slice(500, 1500), slice(1500, None)


def decide(y, every, sensor=None):
    """The decision on the rows after commissioning, and its sensor's RMSE on still later ones."""
    result, x, _ = commissioned()
    rows = np.arange(len(x))
    history = history_of(x[WINDOW], rows[WINDOW].astype(float))
    labs = np.where(rows % every == 0, y, np.nan)[WINDOW]
    decision = gated_refit(sensor or result.sensor, history, labs, SETTINGS, np.nan_to_num)
    return decision, rmse(predict(decision.sensor, x).value[LATER], y[LATER])


@pytest.mark.parametrize(("every", "words"), [(10, "no clear gain"), (200, "too few")])
def test_a_plant_that_has_not_changed_keeps_its_sensor(every, words):
    result, _, y = commissioned()
    decision, _ = decide(y, every)
    assert decision.sensor is result.sensor
    assert not decision.promoted
    assert words in decision.reason


@pytest.mark.parametrize(("every", "share_left"), [(1, 0.25), (12, 0.6)])
def test_a_changed_gain_is_learnt_despite_a_mistyped_value(every, share_left):
    _, x, y = commissioned()
    y = y + 0.5 * np.roll(x[:, 0], 6)
    y[1200] = 400
    decision, error = decide(y, every)
    assert decision.promoted
    assert error < share_left * 0.5


def test_a_bias_alone_moves_only_the_intercept_and_only_once():
    result, _, y = commissioned()
    decision, error = decide(y + 2, every=20)
    np.testing.assert_array_equal(decision.sensor.coefficients, result.sensor.coefficients)
    assert error < 2 * NOISE
    assert "0 new lab values" in decide(y + 2, 20, decision.sensor)[0].reason


def test_a_refit_keeps_the_recipe_and_learns_the_new_plant():
    result, x, y = commissioned()
    history = history_of(x[WINDOW])
    present, left_out = labelled(history, result.sensor.target, 3 - y[WINDOW], np.nan_to_num)
    study = prepare(history, present, left_out, result.sensor.recipe.windows, np.nan_to_num)
    refit = refit_study(result.sensor, history, study, SETTINGS)
    assert (refit.inputs, refit.sensor.method) == (result.inputs, result.sensor.method)
    assert rmse(predict(refit.sensor, x).value[LATER], 3 - y[LATER]) < 2 * NOISE
