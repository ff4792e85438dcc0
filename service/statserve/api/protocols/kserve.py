"""The Open Inference Protocol (KServe V2), as an adapter over the one prediction path."""

from typing import Any

import numpy as np
import polars as pl
from fastapi import Request, Response

import statserve
from statserve.api import examples
from statserve.api.context import Ctx
from statserve.api.http.bodies import documented
from statserve.api.http.call import call_of
from statserve.api.http.policy import Policy, Role, Section, open_route, prediction_route
from statserve.api.http.problems import foreign_problems, v2_error
from statserve.api.http.replies import JSON, dumps, in_pieces
from statserve.api.protocols import tensors
from statserve.api.protocols.serving import LEAN_BYTES, serve
from statserve.api.protocols.tensors import LENGTH_HEADER, Inference, datatype_of
from statserve.api.routes.models import Ref
from statserve.errors import InvalidInput
from statserve.models.model import Model
from statserve.models.predicting import PredictOptions
from statserve.numerics.arrays import Floats
from statserve.operations.service import Service
from statserve.tables.read import typed
from statserve.tables.reading import finished
from statserve.tables.table import ReadOptions, Table
from statserve.values import Note, listed

router = Section(
    prefix="/v2",
    policy=Policy(role=Role.PREDICTOR, errors=v2_error),
    tags=["Open Inference Protocol"],
    responses=foreign_problems("error"),
)

_INPUT_TYPES = {"number": "FP64", "boolean": "BOOL", "category": "BYTES", "date": "BYTES"}


class Infer:
    unseen_allowed = False

    def __init__(self, request: Request, ref: str) -> None:
        length = call_of(request).headers.get(LENGTH_HEADER.encode(), b"")
        self._ref, self._json_length = ref, int(length) if length.isdigit() and len(length) < 12 else None
        self._inference: Inference | None = None
        self.ask, self.as_json = PredictOptions(), True

    def values(self, model: Model[Any], body: bytes) -> Floats | None:
        rows = self._accept(model, tensors.decode(body, self._json_length, list(model.schema.inputs))).rows
        if isinstance(rows, dict):
            columns = [rows.get(name) for name in model.schema.inputs]
            if not all(column is not None and column.dtype.kind == "f" for column in columns):
                return model.reader.from_rows(
                    list(rows), list(zip(*(each.tolist() for each in rows.values()), strict=True))
                )
            rows = np.column_stack(columns)  # type: ignore[arg-type]
        return model.reader.from_matrix(np.require(rows, float, ["C", "A"])) if rows.dtype.kind in "fiu" else None

    def table(self, service: Service, model: Model[Any], body: bytes) -> Table:
        names = list(model.schema.inputs)
        if (inference := self._inference) is None:
            arguments = (body, self._json_length, names)
            apart = (self._json_length or len(body)) > LEAN_BYTES
            decoded = (
                service.sandbox.run("statserve.api.protocols.tensors:decode", *arguments)
                if apart
                else tensors.decode(*arguments)
            )
            inference = self._accept(model, decoded)
        columns = (
            inference.rows if isinstance(inference.rows, dict) else dict(zip(names, inference.rows.T, strict=True))
        )
        if all(column.dtype != object for column in columns.values()):
            table = typed.table_of(pl.DataFrame(columns), ReadOptions(), model.schema.inputs, (), [])
        else:
            data = [list(row) for row in zip(*(column.tolist() for column in columns.values()), strict=True)]
            table = typed.read_document({"columns": list(columns), "data": data}, ReadOptions(), model.schema.inputs)
        return finished(table, described=False)

    def reply(self, model: Model[Any], outputs: dict[str, Any], table: Table | None, notes: list[Note]) -> Response:
        assert self._inference
        described, blobs = [], []
        for name, binary in self._wanted(model, self._inference).items():
            values = outputs["predictions" if name == "predict" else "probabilities"]
            datatype = datatype_of(values[0])
            flat, shape = (values.reshape(-1), values.shape) if name != "predict" else (values, [len(values)])
            tensor: dict[str, Any] = {"name": name, "datatype": datatype, "shape": shape}
            if binary:
                blobs.append(tensors.to_binary(flat, datatype))
            described.append(
                tensor | ({"parameters": {"binary_data_size": len(blobs[-1])}} if binary else {"data": in_pieces(flat)})
            )
        head = dumps(
            {
                "model_name": self._ref,
                "model_version": model.info.id,
                "id": self._inference.id or "",
                "outputs": described,
            }
        )
        if not blobs:
            return Response(head, media_type=JSON)
        return Response(
            b"".join([head, *blobs]), headers={LENGTH_HEADER: str(len(head))}, media_type="application/octet-stream"
        )

    def _accept(self, model: Model[Any], inference: Inference) -> Inference:
        wanted = self._wanted(model, inference)
        self._inference, self.ask, self.as_json = (
            inference,
            PredictOptions("predict_proba" in wanted),
            not all(wanted.values()),
        )
        return inference

    def _wanted(self, model: Model[Any], inference: Inference) -> dict[str, bool]:
        offered = ["predict", "predict_proba"] if model.schema.classes else ["predict"]
        if unknown := [name for name in inference.outputs or () if name not in offered]:
            raise InvalidInput("unknown_output", f"The model has no output {listed(unknown)}, only {listed(offered)}.")
        return inference.outputs or dict.fromkeys(offered, inference.binary)


@router.get("")
async def v2_server_metadata() -> dict[str, Any]:
    """The server's name, version and extensions."""
    return {"name": "statserve", "version": statserve.__version__, "extensions": ["binary_tensor_data"]}


@router.get("/health/live")
@open_route
async def v2_live() -> dict[str, bool]:
    """Needs no key."""
    return {"live": True}


@router.get("/health/ready")
@open_route
async def v2_ready() -> dict[str, bool]:
    """Needs no key."""
    return {"ready": True}


@router.get("/models/{ref}")
def v2_model_metadata(context: Ctx, ref: Ref) -> dict[str, Any]:
    """The inputs, in the order that a single `[n, p]` tensor must have, and the outputs."""
    info = context.service.models.info(ref)
    outputs = [{"name": "predict", "datatype": datatype_of(info.classes[0] if info.classes else 0.0), "shape": [-1]}]
    if info.classes:
        outputs.append({"name": "predict_proba", "datatype": "FP64", "shape": [-1, len(info.classes)]})
    inputs = [{"name": name, "datatype": _INPUT_TYPES[kind], "shape": [-1]} for name, kind in info.inputs.items()]
    return {"name": ref, "versions": [info.id], "platform": "statserve", "inputs": inputs, "outputs": outputs}


@router.get("/models/{ref}/ready")
def v2_model_ready(context: Ctx, ref: Ref) -> dict[str, Any]:
    """Loads the model if it has left memory."""
    context.service.models.get(ref)
    return {"name": ref, "ready": True}


@router.post(
    "/models/{ref}/infer",
    responses={200: {"content": {"application/octet-stream": {}}}},
    openapi_extra=documented({JSON: {"schema": {"type": "object"}, "examples": examples.TENSORS}}),
)
@prediction_route
async def v2_infer(request: Request, ref: Ref) -> Response:
    """Send one `[n, p]` tensor in the order of the model's inputs, or a tensor for each column."""
    return await serve(request, ref, Infer(request, ref))
