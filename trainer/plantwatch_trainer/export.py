"""A model as an ONNX file. The graph is traced from the maths that the agent scores with."""

import os
import warnings
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from plantwatch_agent import __version__
from plantwatch_agent.adapters.files import write_atomically
from plantwatch_agent.model.artifact import seal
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

    def set_aside(name: str, array: NDArray[Any]) -> str:
        arrays[name] = array
        return name

    manifest = _replace_arrays(model, "model", set_aside)
    return seal(_trace(model, arrays), manifest)


def _replace_arrays(value: Any, path: str, stand_in: Callable[[str, NDArray[Any]], Any]) -> Any:
    """A copy of nested dataclasses, with a stand-in for each array, which its path names."""
    if isinstance(value, np.ndarray):
        return stand_in(path, value)
    if is_dataclass(value) and not isinstance(value, type):
        inner = {
            field.name: _replace_arrays(
                getattr(value, field.name), f"{path}.{field.name}", stand_in
            )
            for field in fields(value)
        }
        return replace(value, **inner)
    if isinstance(value, tuple):
        return tuple(_replace_arrays(v, f"{path}.{i}", stand_in) for i, v in enumerate(value))
    return value.item() if isinstance(value, np.generic) else value


def _trace(model: Model, arrays: dict[str, NDArray[Any]]) -> onnx.ModelProto:
    weights = {
        name: ndonnx.argument(shape=array.shape, dtype=ndonnx.from_numpy_dtype(array.dtype))
        for name, array in arrays.items()
    }
    model = _replace_arrays(model, "model", lambda name, _: weights[name])
    x = ndonnx.argument(shape=("rows", len(model.sensors)), dtype=ndonnx.float64)
    outputs = monitor_outputs(model.monitor, x)
    outputs |= {_output_name(sensor.target): soft_output(sensor, x) for sensor in model.soft}
    proto = ndonnx.build({INPUT: x, **weights}, outputs)
    graph = proto.graph
    _unguard_products(graph)
    del graph.input[1:]
    graph.initializer.extend(onnx.numpy_helper.from_array(a, name) for name, a in arrays.items())
    graph.name = "plantwatch"
    graph.doc_string = "x: consecutive complete rows, in the order of the manifest's sensors."
    proto.producer_name, proto.producer_version = "plantwatch", __version__
    return proto


def _unguard_products(graph: onnx.GraphProto) -> None:
    """ndonnx wraps each matrix product in a 29 kB `If` for empty inputs, which we never have."""
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.name == "else_branch" and attribute.g.node[0].op_type == "MatMul":
                node.CopyFrom(
                    onnx.helper.make_node("MatMul", attribute.g.node[0].input, node.output)
                )
                break


def _output_name(target: str) -> str:
    return f"{target}_predicted" if target == INPUT else target
