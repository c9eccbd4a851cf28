import os

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"

from tests.support.broker import Broker
from tests.support.plants import plantwatch, reactor_rows, write_csv


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path) as started:
        yield started


@pytest.fixture(scope="session")
def reactor_model(tmp_path_factory):
    """The path of a monitor and a `conversion` soft sensor for `reactor_rows`."""
    folder = tmp_path_factory.mktemp("reactor")
    history, model = write_csv(folder / "history.csv", reactor_rows(2000)), folder / "reactor.onnx"
    plantwatch("train", history, "-o", model, "--target", "conversion", "--method", "pls")
    return model
