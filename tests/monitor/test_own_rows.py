import pytest

from plantwatch_trainer.api import fit
from tests.support.plants import linear_plant


@pytest.mark.parametrize(("rows", "sensors"), [(500, 52), (200, 30), (100, 150)])
def test_the_training_rows_themselves_are_called_healthy(rows, sensors):
    history = linear_plant(rows, sensors)
    assert (fit(history).score(history)["index"] > 1).mean() <= 0.02
