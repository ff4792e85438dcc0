"""Arrays inside a model's JSON: each is written as a reference to a member of the model file."""

from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from statserve.numerics.arrays import Floats


def require(condition: object, fault: str) -> None:
    """For checks of an imported model, which run before any kernel sees its arrays."""
    if not condition:
        raise ValueError(fault)


def _write(array: Floats, info: SerializationInfo) -> dict[str, Any]:
    arrays: dict[str, Floats] = info.context  # type: ignore[assignment]
    name = f"arrays/{len(arrays)}"
    arrays[name] = np.ascontiguousarray(array, dtype="<f8")
    return {"file": name, "dtype": "<f8", "shape": array.shape}


def _read(reference: Any, info: ValidationInfo) -> Floats:
    members: dict[str, bytes] = info.context  # type: ignore[assignment]
    match reference:
        case {"file": str(name), "dtype": "<f8", "shape": list(shape)} if name in members:
            require(all(type(size) is int and 0 <= size < 2**31 for size in shape), "an array has an impossible shape")
            array: Floats = np.frombuffer(members[name], dtype="<f8").reshape(shape)
            require(np.isfinite(array).all(), "an array has a value that is not finite")
            return array
    raise ValueError("an array is missing, or is not float64")


Stored = Annotated[Floats, PlainValidator(_read), PlainSerializer(_write)]
