"""/v1/models/{ref}: explanations, effects, drift, thresholds and the input's schema."""

from functools import partial
from typing import Annotated, Any

import numpy as np
import polars as pl
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from statserve.api import examples
from statserve.api.context import Ctx, offload
from statserve.api.http.bodies import FILE, documented, json_rows
from statserve.api.http.policy import BodyKind, Role, policy, prediction_route
from statserve.api.http.replies import AS_TABLE, PIECE_VALUES, in_pieces, json_reply
from statserve.api.protocols.serving import check_reply_values, may_see_levels, reserve_reply, serve
from statserve.api.protocols.v1 import ClassifierRef, NativeAdapter
from statserve.api.protocols.v1_schemas import ProbabilityQuery
from statserve.api.routes.models import ITEM_PROBLEMS, Ref
from statserve.insights.drift import drift, is_quick
from statserve.insights.effects import effects
from statserve.insights.explaining import Explanation
from statserve.insights.input_schema import input_schema
from statserve.insights.results import Drift, Effects, Explanations, Thresholds
from statserve.insights.thresholds import thresholds
from statserve.models.model import Model
from statserve.models.predicting import PredictOptions
from statserve.operations.insights import explain_columns, n_contributions
from statserve.preprocessing.inputs import InputColumns
from statserve.tables.table import ReadOptions
from statserve.values import Note, Value

router = APIRouter(prefix="/v1/models/{ref}", tags=["Production"], responses=ITEM_PROBLEMS)

_ROWS = documented(json_rows(examples.ROWS | examples.STORED_ROWS, stored=True) | FILE)


class ClassOption(Value):
    label: str | None = Field(None, alias="class", description="Of more than two classes, the one to look at.")


class ExplainQuery(ProbabilityQuery, ClassOption):
    pass


class DriftQuery(ReadOptions, ClassOption):
    pass


@router.post("/explain", response_model=Explanations, responses=AS_TABLE, openapi_extra=_ROWS)
@prediction_route
async def explain(request: Request, ref: Ref, options: Annotated[ExplainQuery, Query()]) -> Response:
    """What each column adds to each row's prediction, measured from the training average. Rows go as to `predict`."""
    wanted = PredictOptions(threshold=options.threshold, unseen=options.unseen, show_levels=may_see_levels(request))
    adapter = NativeAdapter(request, options, wanted)
    return await serve(request, ref, adapter, partial(_explained, adapter, options.label))


@router.post("/drift", response_model=Drift, openapi_extra=_ROWS)
@policy(body=BodyKind.ROWS, read_only=True, shortcut=True)
async def check_drift(request: Request, ref: Ref, options: Annotated[DriftQuery, Query()]) -> Response:
    """Which inputs have changed since training, beyond chance and by enough to matter. No target is needed."""

    def answer(model: Model, columns: InputColumns, notes: list[Note]) -> Response:
        result = drift(model, columns, options.label)
        return _reply(result.model_copy(update={"notes": notes + result.notes}))

    query = ProbabilityQuery.model_construct(**options.model_dump(exclude={"label"}, by_alias=False))
    return await serve(request, ref, NativeAdapter(request, query, PredictOptions()), answer, may_inline=is_quick)


@router.get("/effects", response_model=Effects)
async def get_effects(request: Request, context: Ctx, ref: Ref, options: Annotated[ClassOption, Query()]) -> Response:
    """How much each column or pair matters, and its curve, levels or map. The most important comes first."""
    return await offload(request, lambda: _reply(effects(context.service.models.get(ref), options.label)))


@router.get("/thresholds", response_model=Thresholds)
async def get_thresholds(request: Request, context: Ctx, ref: ClassifierRef) -> Response:
    """For two classes: precision, recall, counts and cost at each threshold, and calibration, on held-out rows."""
    return await offload(request, lambda: _reply(thresholds(context.service.models.get(ref))), context.light)


@router.get("/schema", response_model=dict[str, Any])
@policy(role=Role.PREDICTOR)
async def get_schema(request: Request, context: Ctx, ref: Ref) -> Response:
    """One input row as JSON Schema, with an example. The predict key gets it without levels, ranges or real values."""

    def reply() -> Response:
        model = context.service.models.get(ref)
        return json_reply(input_schema(model, with_training_values=may_see_levels(request)))

    return await offload(request, reply, context.light)


def _reply(result: Value) -> Response:
    return json_reply(result.model_dump())


def _explained(
    adapter: NativeAdapter, label: str | None, model: Model, columns: InputColumns, notes: list[Note]
) -> Response:
    outputs = n_contributions(model) + 2  # with the baseline and the prediction
    check_reply_values(adapter, columns.n * outputs)
    prediction, explanation = explain_columns(model, columns, adapter.options, label)
    prediction.notes[:0] = notes
    reserve_reply(adapter, columns, outputs, prediction)
    if adapter.table_type is None:
        return adapter.as_object(prediction, _as_json(explanation))
    return adapter.as_table(prediction, adapter.table_type, _as_columns(explanation, columns.n))


def _as_json(explanation: Explanation) -> dict[str, Any]:
    values = explanation.contributions
    # One call makes a few short lists sooner than many calls write short arrays.
    by_name = values.tolist() if values.size <= PIECE_VALUES else map(in_pieces, values)
    return {
        "scale": explanation.scale,
        "class": in_pieces(explanation.label),
        "baseline": in_pieces(explanation.baseline),
        "contributions": dict(zip(explanation.names, by_name, strict=True)),
    }


def _as_columns(explanation: Explanation, n: int) -> list[pl.Series]:
    baseline = pl.Series("baseline", np.broadcast_to(explanation.baseline, n))
    return [baseline, *map(pl.Series, explanation.names, explanation.contributions, strict=True)]
