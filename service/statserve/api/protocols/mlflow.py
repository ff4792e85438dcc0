"""MLflow's scoring protocol, as an adapter over the one prediction path."""

from typing import Any

import msgspec
from fastapi import Request, Response
from fastapi.responses import PlainTextResponse

import statserve
from statserve.api import examples
from statserve.api.http.bodies import Body, documented
from statserve.api.http.policy import Policy, Role, Section, prediction_route
from statserve.api.http.problems import foreign_problems, mlflow_error
from statserve.api.http.replies import JSON, in_pieces, json_reply
from statserve.api.protocols.serving import may_see_levels, model_of, refuse_options, reply_headers, serve
from statserve.api.routes.models import Ref
from statserve.errors import InvalidInput
from statserve.models.model import Model
from statserve.models.predicting import Prediction, PredictOptions
from statserve.operations import rows
from statserve.operations.service import Service
from statserve.preprocessing.inputs import InputColumns
from statserve.runtime.control import reserve
from statserve.tables.layout.footer import GAP
from statserve.tables.read.documents import parse
from statserve.tables.read.plain import Cell
from statserve.tables.reading import is_json
from statserve.tables.table import ReadOptions, Table
from statserve.values import Label, Value

router = Section(
    prefix="/mlflow",
    policy=Policy(role=Role.PREDICTOR, errors=mlflow_error),
    tags=["MLflow"],
    responses=foreign_problems("error_code", "message"),
)


class DataframeSplit(Value):
    """Without `columns`, each row is in the order of the model's inputs."""

    data: list[list[Cell]]
    columns: list[str] | None = None


class InvocationRequest(Value):
    """Exactly one of the four forms of rows. `params` must be empty."""

    dataframe_split: DataframeSplit | None = None
    dataframe_records: list[dict[str, Cell]] | None = None
    instances: list[dict[str, Cell] | list[Cell] | Cell] | None = None
    inputs: dict[str, list[Cell] | Cell] | list[dict[str, Cell] | list[Cell] | Cell] | None = None
    params: dict[str, Any] | None = None


class InvocationResponse(Value):
    predictions: list[Label]


_FORMS = [name for name in InvocationRequest.model_fields if name != "params"]
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_OPENING_BYTES = 200
_REWRITING_COPIES = 12  # of a body, at worst: one with a bare NaN passes through Python's objects


class MlflowAdapter:
    as_json = True

    def __init__(self, request: Request) -> None:
        if request.scope["query_string"]:
            refuse_options(list(request.query_params), "option")
        self.options = PredictOptions(show_levels=may_see_levels(request))

    def decode_plain(self, model: Model, body: bytes) -> InputColumns | None:
        return model.schema.decoder.from_body(_native(model, body))

    def read_table(self, service: Service, model: Model, body: Body) -> Table:
        options = body.with_charset(ReadOptions())
        table = rows.read(service, _native(model, body.read()), options, model.schema.inputs)
        if gap := next((note for note in table.notes if note.code == GAP), None):
            detail = f"The predictions would not line up with the rows. {gap.message} Remove or fill it."
            raise InvalidInput(GAP, detail)
        return table

    def encode(self, prediction: Prediction) -> Response:
        return json_reply({"predictions": in_pieces(prediction.predictions)}, headers=reply_headers(prediction))


def _native(model: Model, body: bytes) -> bytes:
    """The same rows in one of our own forms. Rows without names are in the order of the model's inputs."""
    if not is_json(body):
        return body
    fields = _fields(body)
    forms = [form for form in _FORMS if form in fields]
    if len(forms) != 1:
        raise InvalidInput("invalid_request", f"Send CSV, or JSON with exactly one of {', '.join(_FORMS)}.")
    content = bytes(fields.pop(forms[0]))
    if fields:
        params = _fields(bytes(fields.pop("params", b"{}")))
        refuse_options([*params, *fields], "parameter")
    if forms[0] == "dataframe_split" and "columns" not in (split := _fields(content)):
        content = bytes(split.get("data", b"[]"))
    opening = content[:_OPENING_BYTES].translate(None, b" \t\r\n")[:2]
    has_names = not opening.startswith(b"[") or opening in (b"[{", b"[]")
    if has_names:
        return content
    names = list(model.schema.inputs)
    if opening == b"[[":
        return msgspec.json.encode({"columns": names, "data": msgspec.Raw(content)})
    if len(names) == 1:  # a flat list is that column, or else one row
        return msgspec.json.encode({names[0]: msgspec.Raw(content)})
    return msgspec.json.encode({"columns": names, "data": [msgspec.Raw(content)]})


def _fields(document: bytes) -> dict[str, msgspec.Raw]:
    try:
        return _FIELDS.decode(document)
    except msgspec.MsgspecError, ValueError, RecursionError:
        reserve(_REWRITING_COPIES * len(document))
        parsed = parse(document)  # MLflow's clients write a missing value as a bare NaN, which this makes null
        return _FIELDS.decode(msgspec.json.encode(parsed)) if isinstance(parsed, dict) else {}


@router.post(
    "/{ref}/invocations",
    response_model=InvocationResponse,
    openapi_extra=documented(
        {
            JSON: {"schema": {"$ref": "#/components/schemas/InvocationRequest"}, "examples": examples.MLFLOW},
            "text/csv": {"schema": {"type": "string"}},
        }
    ),
)
@prediction_route
async def mlflow_invocations(request: Request, ref: Ref) -> Response:
    """Send `dataframe_split`, `dataframe_records`, `instances`, `inputs` or CSV, and get `predictions`."""
    return await serve(request, ref, MlflowAdapter(request))


@router.get("/{ref}/ping", response_class=PlainTextResponse, operation_id="mlflow_ping")
@router.get("/{ref}/health", response_class=PlainTextResponse)
async def mlflow_health(request: Request, ref: Ref) -> str:
    """An empty line, once the model is loaded."""
    await model_of(request, ref)
    return "\n"


@router.get("/{ref}/version", response_class=PlainTextResponse)
async def mlflow_version(request: Request, ref: Ref) -> str:
    """The server's version."""
    await model_of(request, ref)
    return statserve.__version__
