"""Bodies that carry rows or files, and how OpenAPI describes them."""

import asyncio
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO, Any

from fastapi import Request
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect

from statserve.api.http.call import call_of
from statserve.errors import InvalidInput
from statserve.runtime.control import reserve
from statserve.storage.store import full_disk_refused

SPOOLED_ABOVE = 4 * 2**20


@dataclass(slots=True)
class Body:
    """In memory, or if large in a nameless file in the data directory, until its turn comes."""

    size: int
    data: bytes = b""
    file: IO[bytes] | None = None
    filename: str | None = None

    def read(self) -> bytes:
        if self.file is None:
            return self.data
        with self.file as file:
            reserve(self.size)
            file.seek(0)
            return file.read()


async def receive_body(request: Request) -> Body:
    """The raw body, or the multipart field `file`. Its format is known by its content, not by any header."""
    if call_of(request).headers.get(b"content-type", b"").startswith(b"multipart/form-data"):
        return await _multipart(request)
    chunks: list[bytes] = []
    size = spooled = 0
    file, more = None, True
    while more:
        message = await request.receive()
        if message["type"] != "http.request":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        size, more = size + len(chunks[-1]), message.get("more_body", False)
        if size - spooled > SPOOLED_ABOVE or (file and not more):
            with full_disk_refused():
                file = file or TemporaryFile()  # noqa: SIM115 - Body.read closes it
                await asyncio.to_thread(_spool, file, chunks)
            chunks, spooled = [], size
    return Body(size, b"".join(chunks), file)


def _spool(file: IO[bytes], chunks: list[bytes]) -> None:
    file.writelines(chunks)
    file.flush()


async def _multipart(request: Request) -> Body:
    with full_disk_refused():
        form = await request.form()
    if others := [name for name, value in form.multi_items() if name != "file" and value != ""]:
        detail = f"The form has a field {others[0][:80]!r}. Send the file as `file`, and options in the query string."
        raise InvalidInput("invalid_request", detail)
    match form.getlist("file"):
        case [UploadFile() as upload]:
            return Body(upload.size or 0, file=upload.file, filename=upload.filename)
        case [str(text)] if text:
            return Body(len(text), text.encode())
    raise InvalidInput("no_file", "Choose one file, and send it as the multipart field `file`.")


_CELL = {"type": ["number", "string", "boolean", "null"]}
_RECORDS = {"type": "array", "items": {"type": "object", "additionalProperties": _CELL}}
_BINARY = {"type": "string", "format": "binary"}

SCHEMAS = {
    "Records": {"type": "object", "required": ["rows"], "properties": {"rows": _RECORDS}},
    "Split": {
        "type": "object",
        "required": ["columns", "data"],
        "properties": {
            "columns": {"type": "array", "items": {"type": "string"}},
            "data": {"type": "array", "items": {"type": "array", "items": _CELL}},
        },
    },
    "StoredDataset": {"type": "object", "required": ["dataset"], "properties": {"dataset": {"type": "string"}}},
}
FILE = {
    "multipart/form-data": {"schema": {"type": "object", "required": ["file"], "properties": {"file": _BINARY}}},
    "application/octet-stream": {"schema": _BINARY},
}


def documented(content: dict[str, Any]) -> dict[str, Any]:
    """For the `openapi_extra` of a route that reads its own body."""
    return {"requestBody": {"required": True, "content": content}}


def json_rows(examples: dict[str, Any], stored: bool) -> dict[str, Any]:
    forms = [{"$ref": f"#/components/schemas/{name}"} for name in SCHEMAS if stored or name != "StoredDataset"]
    return {"application/json": {"schema": {"anyOf": forms}, "examples": examples}}
