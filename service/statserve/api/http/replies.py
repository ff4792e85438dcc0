"""JSON, pages of lists, and tables in the format that the caller accepts."""

from typing import Annotated, Any, Generic

import numpy as np
import orjson
from fastapi import Query, Request, Response
from pydantic import Field

from statserve.api.http.call import call_of
from statserve.tables.writing import ARROW_FILE, ARROW_STREAM, CSV, PARQUET
from statserve.values import T, Value

JSON = "application/json"
TABLE_TYPES = {CSV: "csv", PARQUET: "parquet", ARROW_STREAM: "arrows", ARROW_FILE: "arrow"}
AS_TABLE: dict[int | str, dict[str, Any]] = {
    200: {"content": {kind: {"schema": {"type": "string", "format": "binary"}} for kind in TABLE_TYPES}}
}

_SYNONYMS = {"application/x-parquet": PARQUET, "application/parquet": PARQUET}
_PIECE = 20_000

Limit = Annotated[int, Query(ge=1, le=10_000)]
Cursor = Annotated[int | None, Query(ge=0, le=2**62, description="`next` from the page before.")]


class Page(Value, Generic[T]):
    """Newest first."""

    items: list[T]
    next: str | None = Field(description="The `cursor` of the following page.")


def dumps(content: Any) -> bytes:
    """What is not finite becomes null."""
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


def json_reply(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(dumps(content), status, headers, JSON)


def in_pieces(values: Any) -> Any:
    """orjson holds the GIL, so a long array is written a piece at a time, which lets other requests in between."""
    if not isinstance(values, np.ndarray | list) or len(values) <= _PIECE:
        return values
    pieces = [dumps(values[start : start + _PIECE])[1:-1] for start in range(0, len(values), _PIECE)]
    return orjson.Fragment(b"[%b]" % b",".join(pieces))


def accepted_table(request: Request) -> str | None:
    """The file format that `Accept` prefers to JSON, if any."""
    accept = call_of(request).headers.get(b"accept", b"")
    if accept in (b"", b"*/*", b"application/json"):
        return None
    ranked = []
    for entry in accept.decode("latin-1").lower().replace(" ", "").split(","):
        kind, _, weight = entry.partition(";q=")
        kind = _SYNONYMS.get(kind := kind.partition(";")[0], kind)
        if kind in (*TABLE_TYPES, JSON) and (weight or "1").strip("0."):
            ranked.append((weight or "1", kind))
    best = max(ranked, key=lambda pair: pair[0], default=("", JSON))[1]
    return None if best == JSON else best


def attachment(name: str, suffix: str) -> dict[str, str]:
    """`name` is an id, never a user's text."""
    return {"content-disposition": f'attachment; filename="{name}.{suffix}"', "x-content-type-options": "nosniff"}
