"""Stored JSON without its bulk, which is skipped and never parsed. A child process imports this, so it stays small."""

import msgspec
from msgspec import Raw

_OBJECT = msgspec.json.Decoder(dict[str, Raw])
_OBJECTS = msgspec.json.Decoder(list[dict[str, Raw]])
_PARTS = msgspec.json.Decoder(dict[str, dict[str, Raw] | None])


def without_pointwise(result: bytes) -> bytes:
    """A simulation's or comparison's result."""
    fields = _OBJECT.decode(result)
    rows = [_without("pointwise", row) for row in _OBJECTS.decode(fields["rows"])]
    return msgspec.json.encode({**fields, "rows": rows})


def without_confusion(model_record: bytes) -> bytes:
    fields = _OBJECT.decode(model_record)
    metrics = {name: part and _without("confusion", part) for name, part in _PARTS.decode(fields["metrics"]).items()}
    return msgspec.json.encode({**fields, "metrics": metrics})


def _without(unwanted: str, fields: dict[str, Raw]) -> dict[str, Raw]:
    return {name: value for name, value in fields.items() if name != unwanted}
