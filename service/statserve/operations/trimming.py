"""Stored JSON without its bulk, which is skipped and never parsed. A child process imports this, so it stays small."""

import msgspec
from msgspec import Raw

_OBJECT = msgspec.json.Decoder(dict[str, Raw])
_OBJECTS = msgspec.json.Decoder(list[dict[str, Raw]])


def without_pointwise(result: bytes) -> bytes:
    """A simulation's or comparison's result."""
    fields = _OBJECT.decode(result)
    rows = [_without("pointwise", row) for row in _OBJECTS.decode(fields["rows"])]
    return msgspec.json.encode({**fields, "rows": rows})


def _without(unwanted: str, fields: dict[str, Raw]) -> dict[str, Raw]:
    return {name: value for name, value in fields.items() if name != unwanted}
