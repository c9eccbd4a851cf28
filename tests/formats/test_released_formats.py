"""What a release stored opens, whole, in this one.

Each folder was written by the release that it names, and is never made again. It has a model, the
scores that it gave, and the state folder of an agent that had recorded 260 rows and five lab
results, declined a refit, and was stopped in an acknowledged alarm with that event still unsent.
From 0.2 on, the model has a formula.
"""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.support.agent import Agent, asset_config
from tests.support.plants import plantwatch, score

RELEASES = sorted(Path(__file__).parent.glob("release-*"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def test_its_model_gives_the_scores_that_it_gave(release):
    now, then = (
        score(release / "reactor.onnx", release / "rows.csv"),
        pl.read_csv(release / "scores.csv"),
    )
    for name in ("t2", "spe", "dynamic", "index", "alarm", "conversion", "conversion_high"):
        np.testing.assert_allclose(now[name].to_numpy(), then[name].to_numpy(), rtol=2e-3)


def test_the_agent_goes_on_from_its_state_folder(release, tmp_path, broker):
    folder, client = shutil.copytree(release, tmp_path / "device"), broker.client("plantwatch/#")
    with Agent(folder, broker.port, asset_config("reactor.onnx")) as agent:
        status = agent.wait()
        reactor = status["assets"]["reactor"]
        assert not status["problems"]
        assert reactor["alarms"]["process"]["state"] == "acknowledged"
        assert [news["event"] for news in reactor["model"]["news"]] == ["declined"]
        unsent = client.wait("plantwatch/reactor/events")[0]
        assert (unsent["seq"], unsent["event"]) == (3, "acked")

        plantwatch("export", "--config", agent.config, "-o", tmp_path / "history.csv")
        assert len(pl.read_csv(tmp_path / "history.csv")) == 260
        assert len(pl.read_csv(tmp_path / "history.lab.csv")) == 5
        plantwatch("refit", "--config", agent.config)
    assert not list(folder.rglob("*damaged*"))
