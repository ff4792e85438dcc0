"""The Open Inference Protocol (KServe V2), as an adapter over the one prediction path."""

from typing import Annotated, Any

import numpy as np
import polars as pl
from fastapi import Path, Request, Response

import statserve
from statserve.api import examples
from statserve.api.http.bodies import Body, documented
from statserve.api.http.call import call_of
from statserve.api.http.policy import Policy, Role, Section, open_route, prediction_route
from statserve.api.http.problems import foreign_problems, v2_error
from statserve.api.http.replies import JSON, dumps, in_pieces
from statserve.api.protocols import tensors
from statserve.api.protocols.kserve_schemas import (
    InferenceResponse,
    ModelMetadata,
    ModelReady,
    ServerLive,
    ServerMetadata,
    ServerReady,
    TensorMetadata,
)
from statserve.api.protocols.serving import PLAIN_BYTES, may_see_levels, model_of, refuse_options, reply_headers, serve
from statserve.api.protocols.tensors import LENGTH_HEADER, Array, Inference, datatype_of
from statserve.api.routes.models import Ref
from statserve.errors import InvalidInput, NotFound
from statserve.models.model import Model
from statserve.models.predicting import Prediction, PredictOptions
from statserve.numerics.arrays import FLOAT_BYTES
from statserve.operations.service import Service
from statserve.preprocessing.inputs import InputColumns
from statserve.runtime.control import reserve
from statserve.tables.read import typed
from statserve.tables.reading import finished
from statserve.tables.table import ReadOptions, Table
from statserve.values import listed, quoted

router = Section(
    prefix="/v2",
    policy=Policy(role=Role.PREDICTOR, errors=v2_error),
    tags=["Open Inference Protocol"],
    responses=foreign_problems("error"),
)

Version = Annotated[
    str, Path(description="The id that `ref` stands for.", openapi_examples=examples.ids("example-regression"))
]

_BINARY = "application/octet-stream"
_INPUT_TYPES = {"number": "FP64", "boolean": "BOOL", "category": "BYTES", "date": "BYTES"}
_LENGTH_DIGITS = 12
_OBJECT_BYTES = 100  # for each cell that passes through Python's objects
_INFER: dict[str, Any] = {
    "response_model": InferenceResponse,
    "responses": {200: {"content": {_BINARY: {}}}},
    "openapi_extra": documented(
        {JSON: {"schema": {"$ref": "#/components/schemas/InferenceRequest"}, "examples": examples.TENSORS}}
    ),
}


class V2Adapter:
    def __init__(self, request: Request, ref: str, version: str | None = None) -> None:
        if request.scope["query_string"]:
            refuse_options(list(request.query_params), "option")
        length = call_of(request).headers.get(LENGTH_HEADER.encode(), b"")
        self._json_length = int(length) if length.isdigit() and len(length) < _LENGTH_DIGITS else None
        self._ref = ref
        self._version = version
        self._show_levels = may_see_levels(request)
        self._inference: Inference | None = None
        self._outputs: dict[str, bool] = {}  # whether each is binary
        self.options = PredictOptions()
        self.as_json = True

    def decode_plain(self, model: Model, body: bytes) -> InputColumns | None:
        decoder = model.schema.decoder
        rows = self._accept(model, tensors.decode(body, self._json_length, decoder.names)).rows
        if not isinstance(rows, dict):
            if decoder.numbers_only and _is_numeric(rows):
                return decoder.from_matrix(rows)
            return decoder.from_rows(decoder.names, rows.tolist())
        if decoder.numbers_only and all(name in rows and _is_numeric(rows[name]) for name in decoder.names):
            return decoder.from_matrix(np.array([rows[name] for name in decoder.names], dtype=float).T)
        return decoder.from_columns({name: column.tolist() for name, column in rows.items()})

    def read_table(self, service: Service, model: Model, body: Body) -> Table:
        inputs = model.schema.inputs
        rows = (self._inference or self._accept(model, self._decode_large(service, body.read(), list(inputs)))).rows
        columns = rows if isinstance(rows, dict) else dict(zip(inputs, rows.T, strict=True))
        n_cells = sum(map(len, columns.values()))
        if all(column.dtype != object for column in columns.values()):
            reserve(body.size + 3 * FLOAT_BYTES * n_cells)
            table = typed.table_of(pl.DataFrame(columns), ReadOptions(), inputs, (), [])
        else:
            reserve(body.size + _OBJECT_BYTES * n_cells)
            data = [list(row) for row in zip(*(column.tolist() for column in columns.values()), strict=True)]
            table = typed.read_document({"columns": list(columns), "data": data}, ReadOptions(), inputs)
        return finished(table, described=False)

    def encode(self, prediction: Prediction) -> Response:
        assert self._inference
        outputs = []
        blobs = []
        for name, is_binary in self._outputs.items():
            output, values = _output(name, prediction)
            if is_binary:
                blobs.append(tensors.to_binary(values, output["datatype"]))
                output["parameters"] = {"binary_data_size": len(blobs[-1])}
            else:
                output["data"] = in_pieces(values)
            outputs.append(output)
        request_id = self._inference.id or ""
        head = dumps({"model_name": self._ref, "model_version": prediction.model, "id": request_id, "outputs": outputs})
        headers = reply_headers(prediction)
        if not blobs:
            return Response(head, headers=headers, media_type=JSON)
        return Response(b"".join([head, *blobs]), headers=headers | {LENGTH_HEADER: str(len(head))}, media_type=_BINARY)

    def _decode_large(self, service: Service, body: bytes, names: list[str]) -> Inference:
        """Parsing holds the GIL, so long JSON is parsed in another process."""
        if (self._json_length or len(body)) <= PLAIN_BYTES:
            reserve(len(body) + tensors.EXPANSION * (self._json_length or len(body)))
            return tensors.decode(body, self._json_length, names)
        inference: Inference = service.sandbox.run(f"{tensors.__name__}:decode", body, self._json_length, names)
        return inference

    def _accept(self, model: Model, inference: Inference) -> Inference:
        _check_version(model, self._ref, self._version)
        refuse_options(inference.options, "parameter")
        offered = ["predict", "predict_proba"] if model.schema.classes else ["predict"]
        if unknown := [name for name in inference.outputs if name not in offered]:
            raise InvalidInput("unknown_output", f"The model has no output {listed(unknown)}, only {listed(offered)}.")
        # MLServer's codecs read a reply as one array or one frame, so they cannot take outputs of two shapes.
        default = ["predict"] if inference.from_codec else offered
        self._inference = inference
        self._outputs = inference.outputs or dict.fromkeys(default, inference.binary)
        self.options = PredictOptions(probabilities="predict_proba" in self._outputs, show_levels=self._show_levels)
        self.as_json = not all(self._outputs.values())
        return inference


def _is_numeric(values: Array) -> bool:
    return values.dtype.kind in "fiu"


def _output(name: str, prediction: Prediction) -> tuple[dict[str, Any], Any]:
    """An output's description, and its values row by row."""
    if name == "predict_proba" and (probabilities := prediction.probabilities) is not None:
        return {"name": name, "datatype": "FP64", "shape": probabilities.shape}, probabilities.reshape(-1)
    values = prediction.predictions
    output: dict[str, Any] = {"name": name, "datatype": datatype_of(values[0]), "shape": [len(values)]}
    if output["datatype"] == "BYTES":
        output["parameters"] = {"content_type": "str"}
    return output, values


def _check_version(model: Model, ref: str, version: str | None) -> None:
    if version is not None and version != model.info.id:
        detail = f"{quoted(ref)} has no version {quoted(version)}. Its version now is {quoted(model.info.id)}."
        raise NotFound("unknown_version", detail)


def _metadata(model: Model, ref: str) -> ModelMetadata:
    classes = model.schema.classes
    outputs = [TensorMetadata(name="predict", datatype=datatype_of(classes[0] if classes else 0.0), shape=[-1])]
    if classes:
        outputs.append(TensorMetadata(name="predict_proba", datatype="FP64", shape=[-1, len(classes)]))
    inputs = [
        TensorMetadata(name=name, datatype=_INPUT_TYPES[kind], shape=[-1]) for name, kind in model.schema.inputs.items()
    ]
    return ModelMetadata(name=ref, versions=[model.info.id], platform="statserve", inputs=inputs, outputs=outputs)


@router.get("")
async def v2_server_metadata() -> ServerMetadata:
    """The server's name, version and extensions."""
    return ServerMetadata(name="statserve", version=statserve.__version__, extensions=["binary_tensor_data"])


@router.get("/health/live")
@open_route
async def v2_live() -> ServerLive:
    """Needs no key."""
    return ServerLive(live=True)


@router.get("/health/ready")
@open_route
async def v2_ready() -> ServerReady:
    """Needs no key."""
    return ServerReady(ready=True)


@router.get("/models/{ref}")
async def v2_model_metadata(request: Request, ref: Ref) -> ModelMetadata:
    """The inputs, in the order that a single `[n, p]` tensor must have, and the outputs."""
    return _metadata(await model_of(request, ref), ref)


@router.get("/models/{ref}/versions/{version}")
async def v2_version_metadata(request: Request, ref: Ref, version: Version) -> ModelMetadata:
    """The same, if `ref` stands for this version."""
    model = await model_of(request, ref)
    _check_version(model, ref, version)
    return _metadata(model, ref)


@router.get("/models/{ref}/ready")
async def v2_model_ready(request: Request, ref: Ref) -> ModelReady:
    """Loads the model if it has left memory."""
    await model_of(request, ref)
    return ModelReady(name=ref, ready=True)


@router.get("/models/{ref}/versions/{version}/ready")
async def v2_version_ready(request: Request, ref: Ref, version: Version) -> ModelReady:
    """The same, if `ref` stands for this version."""
    _check_version(await model_of(request, ref), ref, version)
    return ModelReady(name=ref, ready=True)


@router.post("/models/{ref}/infer", **_INFER)
@prediction_route
async def v2_infer(request: Request, ref: Ref) -> Response:
    """Send one `[n, p]` tensor in the order of the model's inputs, or a tensor for each column."""
    return await serve(request, ref, V2Adapter(request, ref))


@router.post("/models/{ref}/versions/{version}/infer", **_INFER)
@prediction_route
async def v2_version_infer(request: Request, ref: Ref, version: Version) -> Response:
    """The same, if `ref` stands for this version."""
    return await serve(request, ref, V2Adapter(request, ref, version))
