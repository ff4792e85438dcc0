"""The Open Inference Protocol's tensors, as JSON or in its binary extension."""

import struct
from dataclasses import dataclass
from math import prod
from typing import Annotated, Any

import msgspec
import numpy as np
import orjson
from numpy.typing import NDArray

from statserve.errors import InvalidInput
from statserve.runtime.control import reserve
from statserve.tables.read.documents import parse
from statserve.tables.table import match
from statserve.values import counted, listed, quoted

LENGTH_HEADER = "inference-header-content-length"
EXPANSION = 16  # bytes of Python objects, at worst, for each byte that is parsed into them

_DTYPES = {
    "BOOL": "?",
    **{f"FP{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    **{f"INT{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)},
    **{f"UINT{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)},
}
_TEXT_LENGTH = struct.Struct("<I")
# These say how a request travels, not what it asks for.
_TRANSPORT_PARAMETERS = {"binary_data", "binary_data_output", "content_type", "headers", "priority", "timeout"}

Array = NDArray[Any]
Parameters = dict[str, Any] | None


class RequestOutput(msgspec.Struct):
    """An output that is asked for: `predict`, or `predict_proba`."""

    name: str
    parameters: Parameters = None


class RequestInput(msgspec.Struct):
    """A tensor of all the rows, or of one column."""

    name: str
    shape: Annotated[list[Annotated[int, msgspec.Meta(ge=1)]], msgspec.Meta(max_length=2)]
    datatype: Annotated[str, msgspec.Meta(extra_json_schema={"enum": [*_DTYPES, "BYTES"]})]
    data: Annotated[Any, msgspec.Meta(extra_json_schema={"type": ["array", "null"], "items": {}})] = None
    parameters: Parameters = None


class InferenceRequest(msgspec.Struct):
    """The Open Inference Protocol's request."""

    inputs: Annotated[list[RequestInput], msgspec.Meta(min_length=1)]
    id: str | None = None
    parameters: Parameters = None
    outputs: list[RequestOutput] | None = None


@dataclass(slots=True)
class Inference:
    id: str | None
    rows: Array | dict[str, Array]  # one matrix in the model's order of inputs, or named columns
    outputs: dict[str, bool]  # those asked for, if any, and whether each is to be binary
    binary: bool  # whether the default outputs are
    from_codec: bool  # whether it names a content type, as MLServer's codecs do
    options: list[str]  # the parameters that would change the answer


def decode(body: bytes, json_length: int | None, names: list[str]) -> Inference:
    """`names` are the model's inputs. After `json_length` bytes come the binary tensors, in order."""
    position = len(body) if json_length is None else json_length
    try:
        request = msgspec.convert(_document(body[:position]), InferenceRequest)
    except msgspec.ValidationError as error:
        raise InvalidInput("invalid_request", f"This is not an inference request: {error}.") from error
    tensors = {}
    content = memoryview(body)
    for tensor in request.inputs:
        if tensor.name in tensors:
            raise InvalidInput("invalid_request", f"Two tensors are named {quoted(tensor.name)}.")
        tensors[tensor.name], size = _values(tensor, content, position)
        position += size
    parameters = request.parameters or {}
    binary = bool(parameters.get("binary_data_output"))
    asked = {output.name: output.parameters or {} for output in request.outputs or ()}
    return Inference(
        id=request.id,
        rows=_rows(tensors, names),
        outputs={name: bool(settings.get("binary_data", binary)) for name, settings in asked.items()},
        binary=binary,
        from_codec="content_type" in parameters or "content_type" in (request.inputs[0].parameters or ()),
        options=[name for each in (parameters, *asked.values()) for name in each if name not in _TRANSPORT_PARAMETERS],
    )


def _document(text: bytes) -> Any:
    try:
        return orjson.loads(text)  # the quickest at long arrays of floats
    except orjson.JSONDecodeError:
        return parse(text)


def _values(tensor: RequestInput, body: memoryview, position: int) -> tuple[Array, int]:
    """The tensor in its shape, and how many bytes it took from that position of the body."""
    size = (tensor.parameters or {}).get("binary_data_size")
    try:
        values = _from_json(tensor) if size is None else _from_binary(body[position:][:size], tensor.datatype)
    except (KeyError, TypeError, ValueError, OverflowError, struct.error) as error:
        detail = f"The data of the tensor {quoted(tensor.name)} cannot be read as {quoted(tensor.datatype)}."
        raise InvalidInput("invalid_request", detail) from error
    if values.size != prod(tensor.shape):
        detail = f"The tensor {quoted(tensor.name)} has shape {tensor.shape}, but {counted(values.size, 'value')}."
        raise InvalidInput("invalid_request", detail)
    return values.reshape(tensor.shape if len(tensor.shape) == 2 else -1), size or 0


def _from_json(tensor: RequestInput) -> Array:
    if tensor.datatype not in _DTYPES and tensor.datatype != "BYTES":
        raise KeyError(tensor.datatype)
    if tensor.datatype.startswith("FP"):
        try:
            return np.frombuffer(struct.pack(f"{len(tensor.data)}d", *tensor.data))
        except struct.error:  # nested, or with nulls
            pass
    return np.array(tensor.data, dtype=object)


def _from_binary(data: memoryview, datatype: str) -> Array:
    if datatype != "BYTES":
        return np.frombuffer(data, _DTYPES[datatype])
    reserve(EXPANSION * len(data))
    texts = []
    position = 0
    while position < len(data):
        (size,) = _TEXT_LENGTH.unpack_from(data, position)
        position += _TEXT_LENGTH.size
        texts.append(struct.unpack_from(f"{size}s", data, position)[0].decode())
        position += size
    return np.array(texts, dtype=object)


def _rows(tensors: dict[str, Array], names: list[str]) -> Array | dict[str, Array]:
    name, first = next(iter(tensors.items()))
    if len(tensors) == 1 and (len(names) == 1 or first.size > len(first) or not match(name, names)):
        if names and (first.shape[-1] == len(names) or first.ndim == len(names) == 1):
            return first.reshape(-1, len(names))
        detail = f"The tensor has shape {list(first.shape)}, but the model takes [n, {len(names)}]: {listed(names)}."
        raise InvalidInput("invalid_request", detail)
    if not {tensor.shape for tensor in tensors.values()} <= {(len(first),), (len(first), 1)}:
        detail = "With a tensor for each column, all must have the same shape, [n] or [n, 1]."
        raise InvalidInput("invalid_request", detail)
    return {name: tensor.ravel() for name, tensor in tensors.items()}


def datatype_of(example: object) -> str:
    return {bool: "BOOL", int: "INT64", str: "BYTES"}.get(type(example), "FP64")


def to_binary(values: Any, datatype: str) -> bytes:
    if datatype != "BYTES":
        return np.asarray(values, _DTYPES[datatype]).tobytes()
    encoded = {label: _TEXT_LENGTH.pack(len(label.encode())) + label.encode() for label in set(values)}
    return b"".join(map(encoded.__getitem__, values))
