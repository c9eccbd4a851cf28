"""A model as an ONNX file. The graph is traced from the maths that the agent scores with."""

import os
import warnings
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from plantwatch_agent import __version__
from plantwatch_agent.adapters.files import write_atomically
from plantwatch_agent.model.artifact import join, seal
from plantwatch_agent.model.manifest import Model
from plantwatch_agent.model.monitor import monitor_outputs
from plantwatch_agent.model.soft import soft_output

# ndonnx loads onnxruntime where that is installed, and warns where it is not. We need neither.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
with warnings.catch_warnings(action="ignore"):
    import ndonnx

INPUT = "x"


def save_model(model: Model, path: Path) -> None:
    write_atomically(path, model_bytes(model))


def model_bytes(model: Model) -> bytes:
    arrays: dict[str, NDArray[Any]] = {}
    manifest = _describe(model, "model", arrays)
    return seal(_trace(manifest, arrays), manifest)


def _describe(value: Any, path: str, arrays: dict[str, NDArray[Any]]) -> Any:
    """The value as JSON data. Each array moves to `arrays`, and leaves its path in its place."""
    if isinstance(value, np.ndarray):
        arrays[path] = value
        return path
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, dict):
        return {key: _describe(item, f"{path}.{key}", arrays) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_describe(item, f"{path}.{i}", arrays) for i, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def _trace(manifest: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> onnx.ModelProto:
    weights = {
        name: ndonnx.argument(shape=array.shape, dtype=ndonnx.from_numpy_dtype(array.dtype))
        for name, array in arrays.items()
    }
    model = join(manifest, weights.__getitem__)
    x = ndonnx.argument(shape=("rows", len(model.sensors)), dtype=ndonnx.float64)
    outputs = monitor_outputs(model.monitor, x)
    outputs |= {_output_name(sensor.target): soft_output(sensor, x) for sensor in model.soft}
    proto = ndonnx.build({INPUT: x, **weights}, outputs)
    graph = proto.graph
    del graph.input[1:]
    graph.initializer.extend(onnx.numpy_helper.from_array(a, name) for name, a in arrays.items())
    graph.name = "plantwatch"
    graph.doc_string = "x: consecutive complete rows, in the order of the manifest's sensors."
    proto.producer_name, proto.producer_version = "plantwatch", __version__
    return proto


def _output_name(target: str) -> str:
    return f"{target}_predicted" if target == INPUT else target
