"""/v1/models/{ref}: predicting and evaluating."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import polars as pl
from fastapi import APIRouter, Path, Query, Request, Response

from statserve.api import examples
from statserve.api.context import offload
from statserve.api.http.access import predict_key_refusal
from statserve.api.http.bodies import FILE, Body, documented, json_rows, receive_body
from statserve.api.http.call import call_of
from statserve.api.http.policy import BodyKind, Role, policy, prediction_route
from statserve.api.http.replies import AS_TABLE, TABLE_TYPES, accepted_table, attachment, in_pieces, json_reply
from statserve.api.protocols import keeping
from statserve.api.protocols.serving import lane_for, may_see_levels, model_of, reply_headers, serve
from statserve.api.protocols.v1_schemas import (
    ClassEvaluation,
    EvaluateQuery,
    NeighborQuery,
    Neighbors,
    Predictions,
    PredictQuery,
    Probabilities,
    ProbabilityQuery,
    RegressionEvaluation,
)
from statserve.api.routes.models import ITEM_PROBLEMS, Ref
from statserve.models.model import Model
from statserve.models.predicting import DEFAULT_LEVEL, Prediction, PredictOptions
from statserve.operations import evaluating, rows
from statserve.operations import neighbors as searching
from statserve.operations.predicting import columns_of
from statserve.operations.service import Service
from statserve.preprocessing.inputs import InputColumns
from statserve.runtime.control import reserve
from statserve.tables.reading import binary_format, is_json
from statserve.tables.table import ColumnType, Expected, ReadOptions, Table, distinct_names, match
from statserve.tables.types.casting import numbers_if_exact
from statserve.tables.writing import CSV, write
from statserve.values import Note

router = APIRouter(prefix="/v1/models/{ref}", tags=["Predictions"], responses=ITEM_PROBLEMS)

ClassifierRef = Annotated[
    str, Path(description="A model's id, or an alias.", openapi_examples=examples.ids("example-classes"))
]

_TYPED_FORMATS = ("Parquet", "Arrow", "Arrow stream")
_CSV_CELL_BYTES = 20  # a number as text, which is larger than in an array


class NativeAdapter:
    """A request in statserve's own protocol."""

    def __init__(self, request: Request, query: ProbabilityQuery, options: PredictOptions) -> None:
        self.options = options
        self._request = request
        self._query = query
        self.table_type = accepted_table(request)
        self.as_json = self.table_type is None
        self._kept_plain: dict[str, list[Any]] | None = None
        self._kept: list[pl.Series] = []

    def decode_plain(self, model: Model, body: bytes) -> InputColumns | None:
        decoder = model.schema.decoder
        if self._query.directs_the_reader:
            return None
        if not self._query.keep:
            return decoder.from_body(body)
        if (columns := decoder.from_json(body)) is None:
            return None
        self._kept_plain = keeping.kept_plain(self._query.keep, body)
        return None if self._kept_plain is None else columns

    def read_table(self, service: Service, model: Model, body: Body) -> Table:
        inputs = model.schema.inputs
        content = body.read()
        options = body.with_charset(self._query)
        if not (keep := self._query.keep):
            return _table(self._request, content, options, inputs)
        # Text is copied as it is written, so that a code such as 007 is not read as a number.
        from_text = not (binary_format(content) in _TYPED_FORMATS or is_json(content))
        names = keep.split(",")
        if keep == keeping.ALL:
            names = _table(self._request, content, options, inputs).frame.columns if from_text else []
        as_written: dict[str, ColumnType] = {name: "category" for name in names if name and not match(name, inputs)}
        table = _table(self._request, content, options, as_written | inputs)
        kept = [table.frame[name] for name in keeping.kept_names(keep, table.frame.columns)]
        self._kept = list(map(numbers_if_exact, kept)) if from_text else kept
        return table

    def encode(self, prediction: Prediction) -> Response:
        if self.table_type:
            return self.as_table(prediction, self.table_type)
        return self.as_object(prediction, {})

    def as_object(self, prediction: Prediction, more_fields: dict[str, Any]) -> Response:
        reply: dict[str, Any] = {"model": prediction.model, **more_fields}
        if prediction.probabilities is not None:
            reply["classes"] = prediction.classes
            reply["probabilities"] = in_pieces(prediction.probabilities)
        if prediction.positive is not None:
            reply["positive"] = prediction.positive
        reply["predictions"] = in_pieces(prediction.predictions)
        if prediction.lower is not None:
            reply["lower"] = in_pieces(prediction.lower)
            reply["upper"] = in_pieces(prediction.upper)
            reply["interval_method"] = prediction.interval_method
        if self._query.keep:
            reply["keep"] = self._kept_plain or keeping.as_json(self._kept)
        if prediction.notes:
            reply["notes"] = [note.model_dump() for note in prediction.notes]
        return json_reply(reply)

    def as_table(self, prediction: Prediction, media_type: str, more_columns: Sequence[pl.Series] = ()) -> Response:
        """The kept columns come first, but give way where their names are taken."""
        kept = self._kept or [pl.Series(name, cells) for name, cells in (self._kept_plain or {}).items()]
        outputs = [*_output_columns(prediction), *more_columns]
        names, _ = distinct_names(cells.name for cells in outputs + kept)
        renamed = [cells.alias(name) for cells, name in zip(outputs + kept, names, strict=True)]
        table = pl.DataFrame(renamed[len(outputs) :] + renamed[: len(outputs)])
        headers = (
            {"statserve-notes": ""} | reply_headers(prediction) | attachment("predictions", TABLE_TYPES[media_type])
        )
        if media_type == CSV:
            reserve(2 * (int(table.estimated_size()) + _CSV_CELL_BYTES * table.height * table.width))
        return Response(write(table, media_type), media_type=media_type, headers=headers)


def _output_columns(prediction: Prediction) -> list[pl.Series]:
    columns = [pl.Series("prediction", prediction.predictions)]
    if prediction.lower is not None:
        columns += [pl.Series("lower", prediction.lower), pl.Series("upper", prediction.upper)]
    if prediction.probabilities is not None:
        for label, shares in zip(prediction.classes or (), prediction.probabilities.T, strict=True):
            columns.append(pl.Series(f"probability_{label}", shares))
    return columns


def _table(request: Request, body: bytes, options: ReadOptions, expected: Expected) -> Table:
    call = call_of(request)
    if (dataset_id := rows.referenced(body)) is None:
        return rows.read(call.context.service, body, options, expected)
    if call.role is Role.PREDICTOR:
        raise predict_key_refusal()
    stored = call.context.service.datasets.table(dataset_id)
    return Table(stored.frame, units=stored.units)


@router.post(
    "/predict",
    response_model=Predictions,
    responses=AS_TABLE,
    openapi_extra=documented(json_rows(examples.ROWS | examples.STORED_ROWS, stored=True) | FILE),
)
@prediction_route
async def predict(request: Request, ref: Ref, options: Annotated[PredictQuery, Query()]) -> Response:
    """Predict for JSON rows, a file or a stored dataset. Columns are matched by name, and extra ones ignored."""
    wanted = PredictOptions(
        interval=options.interval or ("prediction" if options.level or options.interval_method else None),
        level=options.level or DEFAULT_LEVEL,
        interval_method=options.interval_method,
        threshold=options.threshold,
        unseen=options.unseen,
        show_levels=may_see_levels(request),
    )
    return await serve(request, ref, NativeAdapter(request, options, wanted))


@router.post(
    "/probabilities",
    response_model=Probabilities,
    responses=AS_TABLE,
    openapi_extra=documented(json_rows(examples.ROWS, stored=True) | FILE),
)
@prediction_route
async def probabilities(
    request: Request, ref: ClassifierRef, options: Annotated[ProbabilityQuery, Query()]
) -> Response:
    """Each row's probability of each class, and the class of least expected cost."""
    wanted = PredictOptions(
        probabilities=True, threshold=options.threshold, unseen=options.unseen, show_levels=may_see_levels(request)
    )
    return await serve(request, ref, NativeAdapter(request, options, wanted))


@router.post(
    "/evaluate",
    response_model=RegressionEvaluation | ClassEvaluation,
    openapi_extra=documented(json_rows(examples.LABELLED_ROWS, stored=True) | FILE),
)
@policy(body=BodyKind.ROWS, read_only=True)
async def evaluate(request: Request, ref: Ref, options: Annotated[EvaluateQuery, Query()]) -> Response:
    """The model's errors on rows that carry the target."""

    def measure(model: Model, body: Body) -> tuple[dict[str, Any], list[Note]]:
        table = _table(request, body.read(), body.with_charset(options), model.schema.types)
        metrics, notes = evaluating.evaluate(model, table, options.threshold)
        positive = {} if model.info.positive is None else {"positive": model.info.positive}
        return metrics.model_dump() | positive, table.notes + notes

    return await _answer(request, ref, measure)


@router.post(
    "/neighbors", response_model=Neighbors, openapi_extra=documented(json_rows(examples.ROWS, stored=True) | FILE)
)
@policy(body=BodyKind.ROWS, read_only=True)
async def neighbors(request: Request, ref: ClassifierRef, options: Annotated[NeighborQuery, Query()]) -> Response:
    """For a `knn` model, the training rows behind each prediction, with their distances and weights."""

    def search(model: Model, body: Body) -> tuple[dict[str, Any], list[Note]]:
        table = _table(request, body.read(), body.with_charset(options), model.schema.inputs)
        wanted = PredictOptions(unseen=options.unseen, show_levels=may_see_levels(request))
        lists, notes = searching.neighbors(model, columns_of(model, table), wanted)
        return {"neighbors": in_pieces(lists)}, table.notes + notes

    return await _answer(request, ref, search)


async def _answer(
    request: Request, ref: str, work: Callable[[Model, Body], tuple[dict[str, Any], list[Note]]]
) -> Response:
    """The model is in hand before the work waits its turn, in which time it may be replaced and deleted."""
    body = await receive_body(request)
    model = await model_of(request, ref)

    def reply() -> Response:
        content, notes = work(model, body)
        return json_reply({"model": model.info.id, **content, "notes": [note.model_dump() for note in notes]})

    return await offload(request, reply, lane_for(request, model, body))
