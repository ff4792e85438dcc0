"""Records, arrays inside them, and the way between a record and the value that it stands for."""

from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from statserve.numerics.arrays import Floats
from statserve.values import require

TAG = "record"  # the field that tells the members of a union apart
LONGEST_AXIS = 2**31


def _write(array: Floats, info: SerializationInfo) -> dict[str, Any]:
    arrays: dict[str, Floats] = info.context  # type: ignore[assignment]
    name = f"arrays/{len(arrays)}"
    arrays[name] = np.ascontiguousarray(array, dtype="<f8")
    return {"file": name, "dtype": "<f8", "shape": array.shape}


def _read(reference: object, info: ValidationInfo) -> Floats:
    members: dict[str, bytes] = info.context  # type: ignore[assignment]
    match reference:
        case {"file": str(name), "dtype": "<f8", "shape": list(shape)} if name in members:
            require(all(type(size) is int and 0 <= size < LONGEST_AXIS for size in shape), "an array's shape is amiss")
            array: Floats = np.frombuffer(members[name], dtype="<f8").reshape(shape)
            require(np.isfinite(array).all(), "an array has a value that is not finite")
            return array
    raise ValueError("an array is missing, or is not float64")


# In the JSON, a reference to a member of the zip.
Array = Annotated[Floats, PlainValidator(_read), PlainSerializer(_write)]


class Record(BaseModel):
    """Stands for the class that it is declared `of`. If that class renames a field, give the record's an alias."""

    model_config = ConfigDict(frozen=True, serialize_by_alias=True, allow_inf_nan=False)

    stands_for: ClassVar[type]

    def __init_subclass__(cls, of: type, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.stands_for = of
        _RECORDS[of] = cls


_RECORDS: dict[type, type[Record]] = {}


def recorded(value: Any) -> Any:
    if record := _RECORDS.get(type(value)):
        return record.model_construct(**{name: recorded(getattr(value, name.rstrip("_"))) for name in _fields(record)})
    if isinstance(value, list) and value and type(value[0]) in _RECORDS:
        return list(map(recorded, value))
    return value.item() if isinstance(value, np.generic) else value


def restored(value: Any) -> Any:
    if isinstance(value, Record):
        return value.stands_for(**{name.rstrip("_"): restored(getattr(value, name)) for name in _fields(type(value))})
    if isinstance(value, list) and value and isinstance(value[0], Record):
        return list(map(restored, value))
    return value


def _fields(record: type[Record]) -> list[str]:
    return [name for name in record.__pydantic_fields__ if name != TAG]
