"""JSON, pages of lists, and tables in the format that the caller accepts."""

from functools import lru_cache
from typing import Annotated, Any

import numpy as np
import orjson
from fastapi import Query, Request, Response
from pydantic import Field
from werkzeug.datastructures import MIMEAccept
from werkzeug.http import parse_accept_header

from statserve.api.http.call import call_of
from statserve.api.http.problems import Responses
from statserve.tables.writing import ARROW_FILE, ARROW_STREAM, CSV, PARQUET
from statserve.values import Value

JSON = "application/json"
TABLE_TYPES = {CSV: "csv", PARQUET: "parquet", ARROW_STREAM: "arrows", ARROW_FILE: "arrow"}
AS_TABLE: Responses = {
    200: {"content": {kind: {"schema": {"type": "string", "format": "binary"}} for kind in TABLE_TYPES}}
}
PIECE_VALUES = 20_000
REMEMBERED_ACCEPTS = 64

# What a caller may ask for, and the table format that it gets. JSON is first, so it wins a tie.
_OFFERS = {
    JSON: None,
    **{kind: kind for kind in TABLE_TYPES},
    f"{CSV}; charset=utf-8": CSV,
    "application/x-parquet": PARQUET,
    "application/parquet": PARQUET,
}

Limit = Annotated[int, Query(ge=1, le=10_000)]
Search = Annotated[str, Query(max_length=200, description="Words that must all occur, in any letter case.")]
Cursor = Annotated[int | None, Query(ge=0, le=2**62, description="`next` from the page before.")]


class Page[T](Value):
    """Newest first."""

    items: list[T]
    next: str | None = Field(description="The `cursor` of the following page.")


class _PlainJson(Response):
    """With no headers of its own to work out, which a prediction would notice."""

    def __init__(self, body: bytes, status: int) -> None:
        self.status_code = status
        self.background = None
        self.body = body
        self.raw_headers = [(b"content-length", b"%d" % len(body)), (b"content-type", b"application/json")]


def dumps(content: Any) -> bytes:
    """What is not finite becomes null."""
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


def json_reply(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(dumps(content), status, headers, JSON) if headers else _PlainJson(dumps(content), status)


def in_pieces(values: Any) -> Any:
    """orjson holds the GIL, so a long array is written a piece at a time, which lets other requests in between."""
    if not isinstance(values, np.ndarray | list) or len(values) <= PIECE_VALUES:
        return values
    pieces = [dumps(values[start : start + PIECE_VALUES])[1:-1] for start in range(0, len(values), PIECE_VALUES)]
    return orjson.Fragment(b"[%b]" % b",".join(pieces))


def accepted_table(request: Request) -> str | None:
    """The file format that `Accept` prefers to JSON, if any."""
    return _preferred_table(call_of(request).headers.get(b"accept", b""))


@lru_cache(REMEMBERED_ACCEPTS)
def _preferred_table(accept: bytes) -> str | None:
    return _OFFERS[parse_accept_header(accept.decode("latin-1"), MIMEAccept).best_match(_OFFERS, default=JSON)]


def attachment(name: str, suffix: str) -> dict[str, str]:
    """`name` is an id, never a user's text."""
    return {"content-disposition": f'attachment; filename="{name}.{suffix}"', "x-content-type-options": "nosniff"}
