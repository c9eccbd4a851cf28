import numpy as np
import pytest

from plantwatch_agent.core.quality import SpecCheck
from plantwatch_agent.model.manifest import Delays
from plantwatch_agent.model.predictor import Predictions
from tests.soft.plants import plant


def changes(values, step):
    check = SpecCheck("y", (-1.0, 1.0), Delays(3, 4, 0.1, ()), active=False)
    for first in range(0, len(values), step):
        part = values[first : first + step]
        flags = np.zeros(len(part), bool)
        for row, cause in check.update(Predictions(part, np.full(len(part), 0.5), flags, flags)):
            yield first + row, cause


@pytest.mark.parametrize("seed", range(3))
def test_the_alarm_comes_and_goes_at_the_same_rows_live_as_in_a_file(seed):
    values = plant(1000, seed)[0][:, 0]
    values[::17] = np.nan
    whole = list(changes(values, 1000))
    assert len(whole) > 20
    assert list(changes(values, 1)) == whole
