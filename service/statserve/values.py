"""The bases of specifications and replies, and the wording that their messages share."""

from collections.abc import Iterable
from math import isfinite
from typing import Annotated, SupportsFloat

from pydantic import BaseModel, ConfigDict, Field, GetCoreSchemaHandler
from pydantic_core import CoreSchema

LONGEST_QUOTE = 80

Label = bool | int | float | str
Seed = Annotated[int, Field(ge=0, lt=2**63, description="The same seed gives the same result.")]


class Value(BaseModel):
    """An immutable reply or stored record."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)


def _stop_at_first_fault(schema: object) -> None:
    """In every list and mapping. An error for each of a million items would take gigabytes to describe."""
    if isinstance(schema, dict):
        if schema.get("type") in ("list", "dict"):
            schema["fail_fast"] = True
        _stop_at_first_fault([part for name, part in schema.items() if name != "default"])
    elif isinstance(schema, list | tuple):
        for part in schema:
            _stop_at_first_fault(part)


class Spec(Value):
    """What a user asks for. An unknown field or a number that is not finite is refused."""

    # Measuring a string also refuses half a surrogate pair, which JSON can spell but nothing can store.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, validate_by_name=False, str_max_length=10**6)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: type[BaseModel], handler: GetCoreSchemaHandler) -> CoreSchema:
        schema = handler(source)
        _stop_at_first_fault(schema)
        return schema


class Note(Value):
    """Something the service decided on the user's behalf."""

    code: str
    message: str


def defined(value: SupportsFloat) -> float | None:
    """A figure as replies give it: null unless it is finite."""
    return float(value) if isfinite(value) else None


def require(condition: object, fault: str) -> None:
    """For checks of an imported model, which run before any kernel sees its arrays."""
    if not condition:
        raise ValueError(fault)


def as_list[T](value: T | list[T]) -> list[T]:
    return value if isinstance(value, list) else [value]


def quoted(value: object) -> str:
    """A user's name or value, short enough for a message."""
    text = str(value)
    if len(text) > LONGEST_QUOTE:
        text = text[: LONGEST_QUOTE - len("...")] + "..."
    return repr(text)


def listed(values: Iterable[object], most: int = 12) -> str:
    items = list(values)
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(quoted, items[:most])) + rest


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"
