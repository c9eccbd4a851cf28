"""A model as an ONNX file. The graph is traced from the maths that the agent scores with."""

import os
import warnings
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray

from plantwatch_agent import __version__
from plantwatch_agent.adapters.files import write_atomically
from plantwatch_agent.model.manifest import Model
from plantwatch_agent.model.monitor import monitor_outputs
from plantwatch_agent.model.soft import soft_output
from plantwatch_trainer.packing import pack, replace_arrays

# ndonnx loads onnxruntime where that is installed, and warns where it is not. We need neither.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
with warnings.catch_warnings(action="ignore"):
    import ndonnx

INPUT = "x"


def save_model(model: Model, path: Path) -> None:
    write_atomically(path, model_bytes(model))


def model_bytes(model: Model) -> bytes:
    return pack(model, _trace(model))


def _trace(model: Model) -> onnx.ModelProto:
    """The graph. Its weights enter as arguments, which `pack` then gives values by name."""
    weights: dict[str, ndonnx.Array] = {}

    def argument(name: str, array: NDArray[Any]) -> ndonnx.Array:
        weights[name] = ndonnx.argument(
            shape=array.shape, dtype=ndonnx.from_numpy_dtype(array.dtype)
        )
        return weights[name]

    model = replace_arrays(model, argument)
    x = ndonnx.argument(shape=("rows", len(model.sensors)), dtype=ndonnx.float64)
    outputs = monitor_outputs(model.monitor, x)
    outputs |= {_output_name(sensor.target): soft_output(sensor, x) for sensor in model.soft}
    proto = ndonnx.build({INPUT: x, **weights}, outputs)
    graph = proto.graph
    _unguard_products(graph)
    del graph.input[1:]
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
