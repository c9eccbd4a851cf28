"""A model's arrays and manifest, packed into its file."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from plantwatch_agent.model.artifact import seal
from plantwatch_agent.model.manifest import Model

StandIn = Callable[[str, NDArray[Any]], Any]


def pack(model: Model, traced: onnx.ModelProto | None = None) -> bytes:
    """The file's bytes. The agent can run one with no graph, which is far quicker to make."""
    proto = traced or onnx.ModelProto()

    def store(name: str, array: NDArray[Any]) -> str:
        proto.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        return name

    manifest = replace_arrays(model, store)
    return seal(proto.SerializeToString(), manifest)


def replace_arrays(value: Any, stand_in: StandIn, path: str = "model") -> Any:
    """A copy of nested dataclasses, with a stand-in for each array, which its path names."""
    if isinstance(value, np.ndarray):
        return stand_in(path, value)
    if is_dataclass(value) and not isinstance(value, type):
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
        inner = {name: replace_arrays(v, stand_in, f"{path}.{name}") for name, v in parts.items()}
        return replace(value, **inner)
    if isinstance(value, tuple):
        return tuple(replace_arrays(v, stand_in, f"{path}.{i}") for i, v in enumerate(value))
    return value.item() if isinstance(value, np.generic) else value
