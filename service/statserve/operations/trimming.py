"""A stored result taken apart without parsing its bulk. A child process imports this, so it stays small."""

import msgspec
from msgspec import Raw

_OBJECT = msgspec.json.Decoder(dict[str, Raw])
_ARRAY = msgspec.json.Decoder(list[Raw])


def split(result: bytes) -> tuple[dict[str, Raw], list[Raw]]:
    """A simulation's or comparison's other fields, and its rows."""
    fields = _OBJECT.decode(result)
    rows = _ARRAY.decode(fields.pop("rows"))
    return fields, rows


def without_pointwise(result: bytes) -> bytes:
    fields, rows = split(result)
    trimmed = [{name: value for name, value in _OBJECT.decode(row).items() if name != "pointwise"} for row in rows]
    return msgspec.json.encode({"rows": trimmed, **fields})
