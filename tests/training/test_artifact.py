import json

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest

from plantwatch_agent.errors import UserError
from plantwatch_agent.model.artifact import parse_model
from plantwatch_trainer.api import load
from plantwatch_trainer.demo.reactor import SENSORS
from tests.support.plants import linear_plant, plantwatch, reactor_rows, score, write_csv


def run_graph(model, values):
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, {"x": values}), strict=True))


@pytest.mark.parametrize("method", ["kpls", "lssvm"])
def test_onnxruntime_agrees_with_score_also_for_a_sensor_near_1e7(tmp_path, method):
    def table(name, rows):
        lifted = [row | {"reactor_temp": row["reactor_temp"] + 1e7} for row in rows]
        return write_csv(tmp_path / name, lifted)

    history, model = table("history.csv", reactor_rows(600)), tmp_path / "model.onnx"
    plantwatch("train", history, "-o", model, "--target", "conversion", "--method", method)
    file = table("new.csv", reactor_rows(300, seed=1, fault=(250, 300)))
    scores = score(model, file)
    outputs = run_graph(model, pl.read_csv(file).select(SENSORS).to_numpy())
    for name in ("t2", "spe"):
        np.testing.assert_allclose(outputs[name][20:], scores[name][20:], rtol=2e-3)
    np.testing.assert_allclose(outputs["conversion"], scores["conversion"], rtol=1e-6)


def test_a_plant_of_52_sensors_fits_in_300_kib_and_the_same_input_gives_the_same_file(tmp_path):
    history = write_csv(tmp_path / "history.csv", linear_plant(500, 52))
    for name in ("a.onnx", "b.onnx"):
        plantwatch("train", history, "-o", tmp_path / name)
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()
    assert (tmp_path / "a.onnx").stat().st_size <= 300 * 1024
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.onnx", "b.onnx", "history.csv"]


def test_a_loaded_model_saves_to_the_same_bytes(reactor_model, tmp_path):
    load(reactor_model).save(tmp_path / "again.onnx")
    assert (tmp_path / "again.onnx").read_bytes() == reactor_model.read_bytes()


def test_any_cut_or_changed_byte_is_refused(reactor_model):
    data = reactor_model.read_bytes()
    places = [
        *np.random.default_rng(0).integers(0, len(data), 150),
        *range(len(data) - 99, len(data)),
    ]
    for place in [0, *places]:
        changed = bytearray(data)
        changed[place] ^= 1 << place % 8
        for damaged in (data[:place], bytes(changed)):
            with pytest.raises(UserError, match=r"model\.onnx"):
                parse_model(damaged, "model.onnx")


def test_a_newer_format_says_to_upgrade(reactor_model, tmp_path):
    proto = onnx.load(reactor_model)
    next(entry for entry in proto.metadata_props if entry.key == "plantwatch.format").value = "9"
    onnx.save(proto, tmp_path / "newer.onnx")
    assert "upgrade plantwatch" in plantwatch("inspect", tmp_path / "newer.onnx", code=2).stderr


def test_inspect_tells_what_the_model_is_and_where_it_came_from(reactor_model):
    facts = json.loads(plantwatch("inspect", reactor_model, "--json").stdout)
    assert (facts["sensors"], facts["targets"]) == (list(SENSORS), ["conversion"])
    assert (facts["version"], facts["period"]) == (1, 10)
    assert facts["origin"]["files"][0]["name"] == "history.csv"
    assert facts["limits"].keys() == {"t2", "spe", "dynamic"}
    assert "false alarms a day" in plantwatch("inspect", reactor_model).stdout
