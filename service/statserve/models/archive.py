"""A model as one file: a zip of `model.json` and raw float64 arrays. It holds no code and no pickle."""

import io
import zipfile
from functools import cache
from typing import Any

import msgspec
from pydantic import TypeAdapter, ValidationError

from statserve.errors import InvalidInput, Problem
from statserve.methods import METHODS
from statserve.models.model import Model
from statserve.numerics.arrays import Floats
from statserve.preprocessing.stored import require

FORMAT = "statserve-model"
VERSION = 1


class _Envelope(msgspec.Struct):
    format: str
    version: int
    kind: str = ""
    model: msgspec.Raw = msgspec.Raw(b"null")


@cache
def _adapter(kind: str) -> TypeAdapter[Model[Any]]:
    path_type = METHODS[kind].path_type
    return TypeAdapter(Model[path_type])  # type: ignore[valid-type]


def dump(model: Model[Any]) -> bytes:
    arrays: dict[str, Floats] = {}
    kind = str(model.info.method["kind"])
    document = _adapter(kind).dump_json(model, context=arrays, by_alias=True)
    envelope = _Envelope(FORMAT, VERSION, kind, msgspec.Raw(document))
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("model.json", msgspec.json.encode(envelope))
        for name, array in arrays.items():
            archive.writestr(name, array.reshape(-1).view("u1").data)
    return out.getvalue()


def load(data: bytes) -> Model[Any]:
    """The model in a file from anywhere, checked before any kernel sees it."""
    try:
        members = _members(data)
        envelope = msgspec.json.decode(members.get("model.json", b""), type=_Envelope)
        require(envelope.format == FORMAT and envelope.version >= 1, "it is of another format")
        if envelope.version > VERSION:
            detail = f"The model file has format version {envelope.version}, and this server reads up to {VERSION}."
            raise InvalidInput("newer_format", f"{detail} Upgrade statserve.")
        require(envelope.kind in METHODS, "its method is unknown")
        model = _adapter(envelope.kind).validate_json(bytes(envelope.model), context=members)
        require(model.info.method.get("kind") == envelope.kind, "its method disagrees")
        model.check()
    except ValidationError as error:
        fault = error.errors()[0]
        raise _invalid(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}") from error
    except (Problem, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise error if getattr(error, "code", None) == "newer_format" else _invalid(str(error).rstrip(".")) from None
    return model


def _members(data: bytes) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            entries = archive.infolist()
            # Stored members can be no larger than the file, so nothing can expand.
            require(all(entry.compress_type == zipfile.ZIP_STORED for entry in entries), "it is compressed")
            require(sum(entry.compress_size for entry in entries) <= len(data), "its members overlap")
            return {entry.filename: archive.read(entry) for entry in entries}
    except (zipfile.BadZipFile, EOFError, OSError, RuntimeError, OverflowError) as error:
        raise ValueError("it is truncated, damaged, or no zip file") from error


def _invalid(fault: str) -> InvalidInput:
    return InvalidInput("invalid_model_file", f"This is not a sound model file: {fault}. Export the model again.")
