"""Writing a model file, and reading one from anywhere."""

import io
import zipfile

import msgspec
from pydantic import ValidationError

from statserve.errors import InvalidInput, Problem
from statserve.models.archive.checks import check_model
from statserve.models.archive.records.base import recorded, restored
from statserve.models.archive.records.model import ModelRecord
from statserve.models.archive.version_1 import migrated
from statserve.models.model import Model
from statserve.numerics.arrays import Floats
from statserve.values import require

FORMAT = "statserve-model"
VERSION = 2
DOCUMENT = "model.json"


class _Envelope(msgspec.Struct):
    format: str
    version: int
    model: msgspec.Raw = msgspec.Raw(b"null")


def dump(model: Model) -> bytes:
    arrays: dict[str, Floats] = {}
    document = recorded(model, arrays)
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr(DOCUMENT, msgspec.json.encode(_Envelope(FORMAT, VERSION, msgspec.Raw(document))))
        for name, array in arrays.items():
            archive.writestr(name, array.reshape(-1).view("u1").data)
    return out.getvalue()


def load(data: bytes) -> Model:
    """The model in a file of any version, checked before any kernel sees it."""
    try:
        members = _members(data)
        envelope = msgspec.json.decode(members.get(DOCUMENT, b""), type=_Envelope)
        require(envelope.format == FORMAT and envelope.version >= 1, "it is of another format")
        if envelope.version <= VERSION:
            return _checked(envelope, members)
    except ValidationError as error:
        fault = error.errors()[0]
        raise _invalid(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}") from error
    except (Problem, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise _invalid(str(error).rstrip(".")) from None
    detail = f"The model file has format version {envelope.version}, and this server reads up to {VERSION}."
    raise InvalidInput("newer_format", f"{detail} Upgrade statserve.")


def _checked(envelope: _Envelope, members: dict[str, bytes]) -> Model:
    document = bytes(envelope.model)
    if envelope.version == 1:
        model = migrated(document, members)
    else:
        model = restored(ModelRecord.model_validate_json(document, context=members))
    check_model(model)
    return model.identified(model.info.id)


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
