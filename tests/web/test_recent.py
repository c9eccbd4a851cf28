import math

import numpy as np

from plantwatch_agent.core.aligner import Rows
from plantwatch_agent.core.pipeline import Pipeline
from plantwatch_agent.model.artifact import load_model
from plantwatch_agent.service.recent import ROWS, Recent
from tests.support.plants import reactor_rows


def test_it_holds_the_last_rows_however_they_came(reactor_model):
    model = load_model(reactor_model)
    values = np.array([[row[name] for name in model.sensors] for row in reactor_rows(3 * ROWS)])
    pipeline, recent, index, predicted = Pipeline(model), Recent(7), [], []
    cuts = np.unique(np.random.default_rng(0).integers(1, len(values), 40))
    for block in np.split(np.arange(len(values)), cuts):
        scores = pipeline.process(Rows(10.0 * block, values[block], block == 0))
        recent.add(10.0 * block, scores)
        index += scores.monitor.index.tolist()
        predicted += scores.predictions[0].value.tolist()
        assert recent.series()["index"] == index[-ROWS:]
        assert recent.series()["predictions"][0]["value"] == predicted[-ROWS:]

    recent.add(1.0 * block, scores)  # a clock that steps back starts the charts anew
    assert recent.series()["times"] == block.tolist()


def test_each_sensor_has_its_own_age():
    recent = Recent(3)
    recent.heard([1], 10.0)
    assert recent.ages(12.0) == [math.inf, 2.0, math.inf]
    recent.heard([0, 1, 2], 20.0)
    recent.heard([2], 25.0)
    assert recent.ages(30.0) == [10.0, 10.0, 5.0]
