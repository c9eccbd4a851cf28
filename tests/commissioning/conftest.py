"""A small trained plant, and devices that keep sending its readings."""

import json
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import pytest

from plantwatch_agent.cli import main

NAMES = ["flow rate", "kg/h", "C4+", "温度"]
MEANS = [12.0, 300.0, 0.5, 80.0]
START = 1_700_000_000


def write_csv(path, rows):
    lines = [",".join(["time", *NAMES])]
    for i, row in enumerate(rows):
        lines.append(",".join([datetime.fromtimestamp(START + i, UTC).isoformat(), *map(str, row)]))
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def plant(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("plant"), np.random.default_rng(0)
    noise = random.normal(size=(600, 1)) + 0.5 * random.normal(size=(600, len(NAMES)))
    rows = (MEANS * (1 + 0.01 * noise)).round(5).tolist()
    model = folder / "unit.onnx"
    assert main(["train", str(write_csv(folder / "healthy.csv", rows)), "-o", str(model)]) == 0
    usual = dict(zip(NAMES, MEANS, strict=True))
    return SimpleNamespace(model=model, rows=rows, usual=usual, write_csv=write_csv)


@pytest.fixture
def write_config(tmp_path, plant):
    def write(port, asset='topic = "p/unit"', login="", model=plant.model):
        path = tmp_path / "plantwatch.toml"
        named = f"model = {json.dumps(str(model))}" if model else ""
        text = f'[broker]\nport = {port}\n{login}\n[[asset]]\nname = "unit"\n{named}\n{asset}\n'
        path.write_text(text, encoding="utf-8")
        return str(path)

    return write


@pytest.fixture
def sending():
    """While open, publishes what `messages()` gives, many times a second."""

    @contextmanager
    def send(client, messages):
        stop = threading.Event()

        def repeat():
            while not stop.wait(0.02):
                for topic, payload in messages():
                    client.publish(topic, payload)

        thread = threading.Thread(target=repeat)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    return send
