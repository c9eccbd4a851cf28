"""The built wheel, away from the checkout."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_the_wheel_has_every_file_of_both_packages(unpacked):
    for folder in (ROOT / "agent", ROOT / "trainer"):
        files = [p for p in folder.rglob("*") if p.is_file() and "__pycache__" not in p.parts]
        assert [p for p in files if not (unpacked / p.relative_to(folder)).exists()] == []


def test_without_extras_it_brings_only_what_the_agent_needs(unpacked):
    metadata = next(unpacked.glob("*.dist-info/METADATA")).read_text(encoding="utf-8")
    always = set(re.findall(r"^Requires-Dist: ([\w-]+)[^;\n]*$", metadata, re.MULTILINE))
    assert {"numpy", "paho-mqtt", "pydantic-settings"} <= always
    assert always.isdisjoint({"scipy", "onnx", "polars", "amqtt", "onnxruntime", "scikit-learn"})


def test_the_agent_loads_from_the_wheel_without_the_trainers_libraries(unpacked, reactor_model):
    program = f"""
import sys
sys.modules.update(dict.fromkeys(["scipy", "polars", "onnx", "onnxruntime", "amqtt"]))
from plantwatch_agent import cli
from plantwatch_agent.commands import check, init, rollback, run
assert cli.__file__.startswith({str(unpacked)!r})
sys.exit(cli.main(["inspect", {str(reactor_model)!r}]))
"""
    env = os.environ | {"PYTHONPATH": str(unpacked)}
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=unpacked, env=env, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    assert b"Process alarm" in done.stdout
