import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.cross_decomposition import PLSRegression

from plantwatch_trainer.api import SoftSettings, UserError, fit, load
from tests.support.plants import linear_plant, reactor_rows, score, write_csv


def test_the_manuals_example_runs(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    found = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], found)
    errors = found["scores"]["conversion"].to_numpy() - found["data"]["conversion"][1000:]
    assert errors.std() < 0.3 * found["data"]["conversion"].std()
    assert len(found["components"]) == 500
    assert len(found["pls"].loadings) == len(found["pls"].inputs)


def test_a_frame_and_an_array_score_as_the_file_does(tmp_path, reactor_model):
    rows = reactor_rows(200, seed=1, fault=(150, 200))
    rows[20]["pressure"] = None
    expected = score(reactor_model, write_csv(tmp_path / "rows.csv", rows))
    model, frame = load(reactor_model), pd.DataFrame(rows)
    indexed = frame.set_index(pd.to_datetime(frame.pop("time"))).iloc[:, ::-1]
    for data in (indexed, frame[list(model.model.sensors)].to_numpy()):
        scores = model.score(data)
        assert scores.columns == expected.columns
        np.testing.assert_allclose(scores["index"], expected["index"], rtol=1e-3)
        assert scores["suspect"].to_list() == expected["suspect"].to_list()


def test_pls_coefficients_from_arrays_are_those_of_scikit_learn():
    x = linear_plant(300, 8, memory=0)
    y = x @ np.arange(8.0) + np.random.default_rng(0).standard_normal(300)
    model = fit(x, {"y": y}, soft=SoftSettings(method="pls", lags=0, components=3))
    np.testing.assert_allclose(model.pls("y").coefficients, PLSRegression(3).fit(x, y).coef_[0])
    with pytest.raises(UserError, match="7 columns"):
        model.score(x[:, :7])
    with pytest.raises(UserError, match="no PLS model of 'z'"):
        model.pls("z")


@pytest.mark.parametrize(("memory", "short"), [(0.5, False), (0.99, True)])
def test_a_history_too_short_for_its_plant_is_pointed_out(memory, short):
    assert ("short for so slow a plant" in repr(fit(linear_plant(800, 12, memory=memory)))) == short
