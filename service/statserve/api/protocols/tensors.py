"""The Open Inference Protocol's tensors, as JSON or in its binary extension."""

import struct
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from typing import Annotated, Any

import msgspec
import numpy as np
import orjson
from numpy.typing import NDArray

from statserve.errors import InvalidInput
from statserve.tables.read.documents import parse
from statserve.values import counted, listed, quoted

LENGTH_HEADER = "inference-header-content-length"

_DTYPES = {"BOOL": "?", "FP16": "<f2", "FP32": "<f4", "FP64": "<f8"} | {
    f"{prefix}INT{8 * size}": f"<{code}{size}" for prefix, code in (("", "i"), ("U", "u")) for size in (1, 2, 4, 8)
}


class _Named(msgspec.Struct):
    name: str
    parameters: dict[str, Any] | None = None


class _Input(_Named, kw_only=True):
    shape: Annotated[list[Annotated[int, msgspec.Meta(ge=1)]], msgspec.Meta(max_length=2)]
    datatype: str
    data: Any = None


class _Request(msgspec.Struct):
    inputs: Annotated[list[_Input], msgspec.Meta(min_length=1)]
    id: str | None = None
    parameters: dict[str, Any] | None = None
    outputs: list[_Named] | None = None


@dataclass(frozen=True)
class Inference:
    """The rows are one matrix in the model's order of inputs, or named columns. Each output is binary or not."""

    id: str | None
    rows: NDArray[Any] | dict[str, NDArray[Any]]
    outputs: dict[str, bool] | None
    binary: bool


def decode(body: bytes, json_length: int | None, names: list[str]) -> Inference:
    position = len(body) if json_length is None else json_length
    try:
        request = msgspec.convert(_document(body[:position]), _Request)
    except msgspec.ValidationError as error:
        raise InvalidInput("invalid_request", f"This is not an inference request: {error}.") from error
    tensors = {}
    for tensor in request.inputs:
        size = (tensor.parameters or {}).get("binary_data_size")
        try:
            if size is None:
                values = _from_json(tensor)
            else:
                values, position = (
                    _from_binary(memoryview(body)[position : position + size], tensor.datatype),
                    position + size,
                )
        except (KeyError, TypeError, ValueError, OverflowError, struct.error) as error:
            detail = f"The data of the tensor {quoted(tensor.name)} cannot be read as {quoted(tensor.datatype)}."
            raise InvalidInput("invalid_request", detail) from error
        if values.size != prod(tensor.shape):
            detail = f"The tensor {quoted(tensor.name)} has shape {tensor.shape}, but {counted(values.size, 'value')}."
            raise InvalidInput("invalid_request", detail)
        tensors[tensor.name] = values.reshape(tensor.shape or [1])
    binary = bool((request.parameters or {}).get("binary_data_output"))
    outputs = {each.name: bool((each.parameters or {}).get("binary_data", binary)) for each in request.outputs or ()}
    return Inference(request.id, _rows(tensors, names), outputs or None, binary)


def _document(text: bytes) -> Any:
    try:
        return orjson.loads(text)  # the quickest at long arrays of floats
    except orjson.JSONDecodeError:
        return parse(text)


def _from_json(tensor: _Input) -> NDArray[Any]:
    if tensor.datatype not in (*_DTYPES, "BYTES"):
        raise KeyError(tensor.datatype)
    if tensor.datatype.startswith("FP"):
        with suppress(struct.error):  # nested, or with nulls
            return np.frombuffer(struct.Struct(f"{len(tensor.data)}d").pack(*tensor.data))
    return np.array(tensor.data, dtype=object)


def _from_binary(data: memoryview, datatype: str) -> NDArray[Any]:
    if datatype != "BYTES":
        return np.frombuffer(data, _DTYPES[datatype])
    texts, position = [], 0
    while position < len(data):
        (size,) = struct.unpack_from("<I", data, position)
        texts.append(struct.unpack_from(f"{size}s", data, position + 4)[0].decode())
        position += 4 + size
    return np.array(texts, dtype=object)


def _rows(tensors: dict[str, NDArray[Any]], names: list[str]) -> NDArray[Any] | dict[str, NDArray[Any]]:
    (name, first), *others = tensors.items()
    if not others:
        if first.shape[-1] == len(names) or (first.ndim == 1 and len(names) == 1):
            return first.reshape(-1, len(names))
        if name not in names:
            detail = (
                f"The tensor has shape {list(first.shape)}, but the model takes [n, {len(names)}]: {listed(names)}."
            )
            raise InvalidInput("invalid_request", detail)
    if any(tensor.size != len(first) or len(tensor) != len(first) for tensor in tensors.values()):
        raise InvalidInput(
            "invalid_request", "With a tensor for each column, all must have the same shape, [n] or [n, 1]."
        )
    return {name: tensor.reshape(-1) for name, tensor in tensors.items()}


def datatype_of(example: object) -> str:
    return {bool: "BOOL", int: "INT64", str: "BYTES"}.get(type(example), "FP64")


def to_binary(values: Any, datatype: str) -> bytes:
    if datatype != "BYTES":
        return np.asarray(values, _DTYPES[datatype]).tobytes()
    return b"".join(struct.pack("<I", len(text)) + text for text in map(str.encode, values))
