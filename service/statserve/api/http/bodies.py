"""Bodies that carry rows or files, and how OpenAPI describes them."""

from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from fastapi import Request
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect
from starlette.types import Message
from werkzeug.http import parse_options_header

from statserve.api.http.call import call_of
from statserve.api.http.spool import SMALL_BYTES, Spool
from statserve.errors import InvalidInput
from statserve.runtime.control import hold
from statserve.storage.disk import full_disk_refused
from statserve.tables.table import ReadOptions
from statserve.values import quoted

Schema = dict[str, Any]  # a part of the OpenAPI document

MOST_PARTS = 16  # of a form, each of which may take a megabyte of memory


@dataclass(slots=True)
class Body:
    """In memory, or if large in a scratch file, until its turn comes."""

    size: int
    data: bytes = b""
    file: IO[bytes] | None = None
    filename: str | None = None
    charset: str | None = None
    path: Path | None = None  # of the file, if it has a name

    @classmethod
    def of_upload(cls, upload: UploadFile) -> Body:
        charset = _charset(upload.content_type or "")
        return cls(upload.size or 0, file=upload.file, filename=upload.filename, charset=charset)

    def read(self) -> bytes:
        if self.file is None:
            return self.data
        hold(self.size)
        self.file.seek(0)
        return self.file.read()

    def with_charset[Options: ReadOptions](self, options: Options) -> Options:
        """The charset that the body was sent with is its encoding, unless the options name one."""
        if self.charset is None or options.encoding:
            return options
        return options.model_copy(update={"encoding": self.charset})


async def receive_body(request: Request) -> Body:
    """The raw body, or the multipart field `file`. Its format is known by its content, not by any header."""
    call = call_of(request)
    content_type = call.headers.get(b"content-type", b"")
    if content_type.startswith(b"multipart/form-data"):
        return await _multipart(request)
    charset = _charset(content_type.decode("latin-1")) if b"=" in content_type else None
    message = await call.receive()
    part = _part(message)
    if len(part) <= SMALL_BYTES and not message.get("more_body"):
        return Body(len(part), part, charset=charset)
    spool = Spool()
    call.when_done.append(spool.close)
    await spool.add(part)
    while message.get("more_body"):
        message = await call.receive()
        await spool.add(_part(message))
    data = await spool.finish()
    return Body(spool.size, data, spool.file, charset=charset, path=Path(spool.file.name) if spool.file else None)


def _part(message: Message) -> bytes:
    if message["type"] != "http.request":
        raise ClientDisconnect
    part: bytes = message.get("body", b"")
    return part


async def _multipart(request: Request) -> Body:
    with full_disk_refused():
        form = await request.form(max_files=MOST_PARTS, max_fields=MOST_PARTS)
    if others := [name for name, value in form.multi_items() if name != "file" and value != ""]:
        detail = f"The form has a field {quoted(others[0])}. Send the file as `file`, and options in the query string."
        raise InvalidInput("invalid_request", detail)
    match form.getlist("file"):
        case [UploadFile() as upload]:
            return Body.of_upload(upload)
        case [str(text)] if text:
            data = text.encode()
            return Body(len(data), data)
    raise InvalidInput("no_file", "Choose one file, and send it as the multipart field `file`.")


def _charset(content_type: str) -> str | None:
    """Clients declare UTF-8 for whatever they send, and the reader tries it first anyway, so that says nothing."""
    charset = parse_options_header(content_type)[1].get("charset", "").lower()
    return None if charset in ("", "utf-8", "utf8", "us-ascii", "binary") else charset


_CELL = {"type": ["number", "string", "boolean", "null"]}
_RECORDS = {"type": "array", "items": {"type": "object", "additionalProperties": _CELL}}
_BINARY = {"type": "string", "format": "binary"}

SCHEMAS: dict[str, Schema] = {
    "Records": {"type": "object", "required": ["rows"], "properties": {"rows": _RECORDS}},
    "BareRecords": _RECORDS,
    "Split": {
        "type": "object",
        "required": ["columns", "data"],
        "properties": {
            "columns": {"type": "array", "items": {"type": "string"}},
            "data": {"type": "array", "items": {"type": "array", "items": _CELL}},
        },
    },
    "Columns": {"type": "object", "additionalProperties": {"type": "array", "items": _CELL}},
    "StoredDataset": {"type": "object", "required": ["dataset"], "properties": {"dataset": {"type": "string"}}},
}
FILE: Schema = {
    "multipart/form-data": {"schema": {"type": "object", "required": ["file"], "properties": {"file": _BINARY}}},
    "application/octet-stream": {"schema": _BINARY},
}


def documented(content: Schema) -> Schema:
    """For the `openapi_extra` of a route that reads its own body."""
    return {"requestBody": {"required": True, "content": content}}


def json_rows(examples: Schema, *, stored: bool) -> Schema:
    forms = [{"$ref": f"#/components/schemas/{name}"} for name in SCHEMAS if stored or name != "StoredDataset"]
    return {"application/json": {"schema": {"anyOf": forms}, "examples": examples}}
