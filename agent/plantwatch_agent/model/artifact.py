"""The model file, format 1.

It is one ONNX model. Each array of the `Model` is an initializer, and the rest is a JSON manifest
in the metadata, where an array stands as its initializer's name. The last metadata entry, which
ends the file, is the SHA-256 of every byte before it.
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import msgspec
import onnx
from google.protobuf.message import DecodeError

from plantwatch_agent.errors import UserError
from plantwatch_agent.model.manifest import Model

FORMAT = 1
MAX_BYTES = 256 << 20

_FORMAT_KEY, _MANIFEST_KEY, _CHECKSUM_KEY = (
    f"plantwatch.{key}" for key in ("format", "manifest", "sha256")
)


def seal(graph: onnx.ModelProto, manifest: object) -> bytes:
    """The file's bytes, from a graph whose initializers the manifest names."""
    described = _metadata(
        {_FORMAT_KEY: str(FORMAT), _MANIFEST_KEY: msgspec.json.encode(manifest).decode()}
    )
    body = graph.SerializeToString() + described  # protobuf merges messages laid end to end
    return bytes(body + _checksum(body))


def load_model(path: Path, shape: type[Model] = Model) -> Model:
    return parse_model(read_artifact(path), str(path), shape)


def read_artifact(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is not a plantwatch model: it is over {MAX_BYTES >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read the model {path}: {error.strerror}") from None


def parse_model(data: bytes, name: str, shape: type[Model] = Model) -> Model:
    """The model in a file's bytes. `name` is what messages call the file.

    A subclass as `shape` also reads the parts that only the trainer needs.
    """
    try:
        proto = onnx.ModelProto.FromString(data)
    except DecodeError:
        raise UserError(f"{name} is cut off, damaged, or not an ONNX file") from None
    metadata = {entry.key: entry.value for entry in proto.metadata_props}
    if _FORMAT_KEY not in metadata:
        raise UserError(f"{name} is cut off, or is not a model made by `plantwatch train`")
    if metadata[_FORMAT_KEY] != str(FORMAT):
        raise UserError(
            f"{name} has format {metadata[_FORMAT_KEY][:20]!r}, and this plantwatch reads format "
            f"{FORMAT}: upgrade plantwatch to read a newer format"
        )
    if not data.endswith(_checksum(data[: -len(_checksum(b""))])):
        raise UserError(f"{name} was altered or damaged after training: its checksum is wrong")
    tensors = {tensor.name: tensor for tensor in proto.graph.initializer}
    try:
        return msgspec.json.decode(
            metadata[_MANIFEST_KEY],
            type=shape,
            # A copy is aligned for BLAS, which the file's bytes need not be.
            dec_hook=lambda _, key: onnx.numpy_helper.to_array(tensors[key]).copy(),
        )
    except (msgspec.MsgspecError, KeyError) as error:
        raise UserError(f"{name} has an invalid manifest: {error}") from None


def _metadata(entries: Mapping[str, str]) -> bytes:
    proto = onnx.ModelProto()
    onnx.helper.set_model_props(proto, dict(entries))
    return bytes(proto.SerializeToString())


def _checksum(body: bytes) -> bytes:
    return _metadata({_CHECKSUM_KEY: hashlib.sha256(body).hexdigest()})
