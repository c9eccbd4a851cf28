import numpy as np
import pytest

from plantwatch_trainer.api import fit
from tests.support.plants import linear_plant


@pytest.mark.parametrize(("rows", "sensors"), [(500, 52), (200, 30), (100, 150)])
def test_the_training_rows_themselves_are_called_healthy(rows, sensors):
    history = linear_plant(rows, sensors)
    assert (fit(history).score(history)["index"] > 1).mean() <= 0.02


def test_one_slow_trip_to_the_end_of_a_curve_does_not_blind_the_monitor():
    random = np.random.default_rng(0)

    def on_curve(along, off=0.0):
        curve = np.column_stack([along, along**2 + off, np.sin(2 * along)])
        return curve + 0.02 * random.standard_normal(curve.shape)

    along = random.uniform(-1, 1, 2000)
    along[900:960] = np.linspace(1, 1.8, 60)
    model = fit(on_curve(along))
    healthy, faulty = (on_curve(random.uniform(-0.7, 0.7, 1000), off) for off in (0, 0.25))
    assert (model.score(healthy)["index"] > 1).mean() <= 0.02
    assert (model.score(faulty)["index"] > 1).mean() >= 0.95
