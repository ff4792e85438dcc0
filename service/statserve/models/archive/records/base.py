"""Records, arrays inside them, and the way between a record and the value that it stands for."""

from functools import cache
from typing import Annotated, Any, ClassVar

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, PlainValidator, ValidationInfo

from statserve.numerics.arrays import Floats
from statserve.values import require

TAG = "record"  # the field that tells the members of a union apart
LONGEST_AXIS = 2**31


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
Array = Annotated[Floats, PlainValidator(_read)]


class Record(BaseModel):
    """Stands for the class that it is declared `of`. Renaming a field of that class needs a migration."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    stands_for: ClassVar[type]

    def __init_subclass__(cls, of: type, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.stands_for = of
        _RECORDS[of] = cls


_RECORDS: dict[type, type[Record]] = {}


def recorded(value: Any, arrays: dict[str, Floats]) -> bytes:
    """As JSON. Each array is put into `arrays`, under the name that the JSON refers to."""

    def as_json(part: Any) -> Any:
        if record := _RECORDS.get(type(part)):
            fields = _tag(record).copy()
            for name in _fields(record):
                fields[name] = getattr(part, name)
            return fields
        if isinstance(part, np.ndarray):
            name = f"arrays/{len(arrays)}"
            arrays[name] = np.ascontiguousarray(part, dtype="<f8")
            return {"file": name, "dtype": "<f8", "shape": part.shape}
        return part.item() if isinstance(part, np.generic) else orjson.Fragment(part.model_dump_json())

    return orjson.dumps(value, as_json, orjson.OPT_PASSTHROUGH_DATACLASS)


def restored(value: Any) -> Any:
    if isinstance(value, Record):
        return value.stands_for(
            **{name: restored(getattr(value, field)) for name, field in _fields(type(value)).items()}
        )
    if isinstance(value, list) and value and isinstance(value[0], Record):
        return list(map(restored, value))
    return value


@cache
def _fields(record: type[Record]) -> dict[str, str]:
    """The record's attribute for each field. It has an underscore where pydantic has taken the plain name."""
    return {name.rstrip("_"): name for name in record.model_fields if name != TAG}


@cache
def _tag(record: type[Record]) -> dict[str, Any]:
    return {TAG: record.model_fields[TAG].default} if TAG in record.model_fields else {}
