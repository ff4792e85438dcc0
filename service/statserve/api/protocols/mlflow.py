"""MLflow's scoring protocol, as an adapter over the one prediction path."""

from typing import Any

import msgspec
from fastapi import Request, Response

from statserve.api import examples
from statserve.api.http.bodies import documented
from statserve.api.http.policy import Policy, Role, Section, prediction_route
from statserve.api.http.problems import foreign_problems, mlflow_error
from statserve.api.http.replies import JSON, in_pieces, json_reply
from statserve.api.protocols.serving import serve
from statserve.api.routes.models import Ref
from statserve.errors import InvalidInput
from statserve.models.model import Model
from statserve.models.predicting import PredictOptions
from statserve.numerics.arrays import Floats
from statserve.operations import rows
from statserve.operations.service import Service
from statserve.tables.layout.footer import GAP
from statserve.tables.read.documents import parse
from statserve.tables.reading import is_json
from statserve.tables.table import ReadOptions, Table
from statserve.values import Note

router = Section(
    prefix="/mlflow",
    policy=Policy(role=Role.PREDICTOR, errors=mlflow_error),
    tags=["MLflow"],
    responses=foreign_problems("error_code", "message"),
)

_FORMS = ("dataframe_split", "dataframe_records", "instances", "inputs")
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])


class Invocation:
    ask, unseen_allowed, as_json = PredictOptions(), False, True

    def values(self, model: Model[Any], body: bytes) -> Floats | None:
        return model.reader.read(_native(model, body))

    def table(self, service: Service, model: Model[Any], body: bytes) -> Table:
        table = rows.read(service, _native(model, body), ReadOptions(), model.schema.inputs)
        if gap := next((note for note in table.notes if note.code == GAP), None):  # this reply cannot carry a note
            raise InvalidInput(
                GAP, f"The predictions would not line up with the rows. {gap.message} Remove or fill it."
            )
        return table

    def reply(self, model: Model[Any], outputs: dict[str, Any], table: Table | None, notes: list[Note]) -> Response:
        return json_reply(
            {"predictions": in_pieces(outputs["predictions"])}, headers={"statserve-model": model.info.id}
        )


def _native(model: Model[Any], body: bytes) -> bytes:
    """The same rows in one of our own forms. Rows without names are in the order of the model's inputs."""
    if not is_json(body):
        return body
    fields = _fields(body)
    if len(given := [form for form in _FORMS if form in fields]) != 1:
        raise InvalidInput("invalid_request", f"Send CSV, or JSON with exactly one of {', '.join(_FORMS)}.")
    content = bytes(fields[given[0]])
    if given[0] == "dataframe_split" and "columns" not in (split := _fields(content)):
        content = bytes(split.get("data", b"[]"))
    opening = content[:200].translate(None, b" \t\r\n")[:2]
    if not opening.startswith(b"[") or opening in (b"[{", b"[]"):
        return content
    names = list(model.schema.inputs)
    if opening != b"[[" and len(names) == 1:
        return msgspec.json.encode({names[0]: msgspec.Raw(content)})
    return msgspec.json.encode(
        {"columns": names, "data": msgspec.Raw(content if opening == b"[[" else b"[%b]" % content)}
    )


def _fields(document: bytes) -> dict[str, msgspec.Raw]:
    try:
        return _FIELDS.decode(document)
    except (msgspec.MsgspecError, ValueError, RecursionError):
        parsed = parse(document)  # MLflow's clients write a missing value as a bare NaN, which this makes null
        return _FIELDS.decode(msgspec.json.encode(parsed)) if isinstance(parsed, dict) else {}


@router.post(
    "/{ref}/invocations",
    openapi_extra=documented(
        {JSON: {"schema": {"type": "object"}, "examples": examples.MLFLOW}, "text/csv": {"schema": {"type": "string"}}}
    ),
)
@prediction_route
async def mlflow_invocations(request: Request, ref: Ref) -> Response:
    """Send `dataframe_split`, `dataframe_records`, `instances`, `inputs` or CSV, and get `predictions`."""
    return await serve(request, ref, Invocation())
