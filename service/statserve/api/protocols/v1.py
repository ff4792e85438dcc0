"""/v1/models/{ref}: predicting and evaluating."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import orjson
import polars as pl
from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import Field

from statserve.api import examples
from statserve.api.context import Context, Ctx, offload
from statserve.api.http.access import predict_key_refusal
from statserve.api.http.bodies import FILE, documented, json_rows, receive_body
from statserve.api.http.call import call_of
from statserve.api.http.policy import BodyKind, Role, policy, prediction_route
from statserve.api.http.replies import (
    AS_TABLE,
    JSON,
    TABLE_TYPES,
    accepted_table,
    attachment,
    dumps,
    in_pieces,
    json_reply,
)
from statserve.api.protocols.serving import serve
from statserve.api.routes.models import UNAVAILABLE, Ref
from statserve.models import predicting
from statserve.models.model import Model
from statserve.models.predicting import PredictOptions
from statserve.numerics.arrays import Floats
from statserve.operations import rows
from statserve.operations.service import Service
from statserve.selection.metrics import ClassMetrics, RegressionMetrics
from statserve.settings import limits
from statserve.tables.reading import binary_format, is_json
from statserve.tables.table import ColumnType, Expected, ReadOptions, Table, distinct_names, find, match
from statserve.tables.types.casting import numbers_if_exact
from statserve.tables.writing import write
from statserve.values import Label, Note, Value

router = APIRouter(prefix="/v1/models/{ref}", tags=["Predictions"], responses=UNAVAILABLE)

ClassifierRef = Annotated[
    str, Path(description="A model's id, or an alias.", openapi_examples=examples.ids("example-classes"))
]


class Cut(Value):
    threshold: float | None = Field(
        None, ge=0, le=1, description="Predict the second of two classes from this probability."
    )


class Copying(Value):
    keep: str | None = Field(None, description="Columns to copy into the reply, such as `id,region`, or `*` for all.")


class Unseen(Value):
    unseen: Literal["refuse", "average"] = Field("refuse", description="For a level that training did not see.")


class Intervals(Value):
    interval: Literal["prediction", "confidence"] | None = Field(None, description="Adds `lower` and `upper`.")
    level: float = Field(0.95, gt=0, lt=1, description="Of the `interval`.")


class EvaluateQuery(ReadOptions, Cut):
    unseen: Literal["average"] = Field("average", description="A new level always counts, as in a held-out row.")


class NeighborQuery(ReadOptions, Unseen):
    pass


class ProbabilityQuery(ReadOptions, Cut, Unseen, Copying):
    pass


class PredictQuery(ProbabilityQuery, Intervals):
    pass


class Answer(Value):
    model: str = Field(description="The id of the model that answered.")
    notes: list[Note] = []


class Predictions(Answer):
    predictions: list[Label]
    lower: list[float | None] | None = None
    upper: list[float | None] | None = None
    keep: dict[str, list[Any]] | None = None


class Probabilities(Answer):
    classes: list[Label]
    probabilities: list[list[float]]
    predictions: list[Label]
    keep: dict[str, list[Any]] | None = None


class RegressionEvaluation(Answer, RegressionMetrics):
    pass


class ClassEvaluation(Answer, ClassMetrics):
    pass


class Neighbor(Value):
    row: int = Field(description="Its `offset` in the training dataset.")
    distance: float | None
    weight: float | None
    target: Label
    values: dict[str, float]


class Neighbors(Answer):
    neighbors: list[list[Neighbor]] = Field(description="For each row sent, nearest first, with all ties.")


class Native:
    """A request in statserve's own protocol."""

    def __init__(self, request: Request, options: ProbabilityQuery, ask: PredictOptions) -> None:
        self._request, self._options, self.ask = request, options, ask
        self._format, self._from_text = accepted_table(request), False
        self.unseen_allowed, self.as_json = options.unseen == "average", self._format is None

    def values(self, model: Model[Any], body: bytes) -> Floats | None:
        return None if self._options.keep or self._options.types else model.reader.read(body)

    def table(self, service: Service, model: Model[Any], body: bytes) -> Table:
        inputs = model.schema.inputs
        self._from_text = not (binary_format(body) in ("Parquet", "Arrow", "Arrow stream") or is_json(body))
        names = (self._options.keep or "").split(",")
        if names == ["*"]:
            names = _table(self._request, body, self._options, inputs).frame.columns if self._from_text else []
        copied = [name for name in names if name and not match(name, inputs)]
        as_written: dict[str, ColumnType] = dict.fromkeys(copied, "category")
        return _table(self._request, body, self._options, as_written | inputs)

    def reply(self, model: Model[Any], outputs: dict[str, Any], table: Table | None, notes: list[Note]) -> Response:
        kept = self._kept(table.frame) if table and self._options.keep else []
        if self._format:
            about = {"statserve-model": model.info.id, "statserve-notes": ", ".join(note.code for note in notes)}
            headers = about | attachment("predictions", TABLE_TYPES[self._format])
            return Response(write(_frame(kept, outputs), self._format), media_type=self._format, headers=headers)
        if len(outputs["predictions"]) > 1000:
            outputs = {name: in_pieces(values) for name, values in outputs.items()}
        if kept:
            limits().check("max_reply_values", len(kept) * len(kept[0]), "kept values", "Accept CSV or Arrow.")
            outputs["keep"] = {cells.name: _json_list(cells) for cells in kept}
        if notes:
            outputs["notes"] = [note.model_dump() for note in notes]
        return Response(dumps({"model": model.info.id, **outputs}), media_type=JSON)

    def _kept(self, frame: pl.DataFrame) -> list[pl.Series]:
        keep = self._options.keep or ""
        names = frame.columns if keep == "*" else [keep] if match(keep, frame.columns) else keep.split(",")
        kept = [frame[name] for name in dict.fromkeys(find(name, frame.columns) for name in names)]
        return list(map(numbers_if_exact, kept)) if self._from_text else kept


def _json_list(cells: pl.Series) -> orjson.Fragment:
    return orjson.Fragment(cells.alias("v").implode().to_frame().write_json().encode()[6:-2])


def _frame(kept: list[pl.Series], outputs: dict[str, Any]) -> pl.DataFrame:
    columns = [pl.Series("prediction", outputs["predictions"])]
    columns += [pl.Series(name, outputs[name]) for name in ("lower", "upper") if name in outputs]
    columns += [
        pl.Series(f"probability_{label}", outputs["probabilities"][:, k])
        for k, label in enumerate(outputs.get("classes", ()))
    ]
    names = distinct_names(cells.name for cells in columns + kept)[0]
    renamed = [cells.alias(name) for cells, name in zip(columns + kept, names, strict=True)]
    return pl.DataFrame(renamed[len(columns) :] + renamed[: len(columns)])


def _table(request: Request, body: bytes, options: ReadOptions, expected: Expected) -> Table:
    service = call_of(request).context.service
    if (dataset_id := rows.referenced(body)) is None:
        return rows.read(service, body, options, expected)
    if call_of(request).role is Role.PREDICTOR:
        raise predict_key_refusal()
    return Table(service.datasets.table(dataset_id).frame)


@router.post(
    "/predict",
    response_model=Predictions,
    responses=AS_TABLE,
    openapi_extra=documented(json_rows(examples.ROWS | examples.STORED_ROWS, stored=True) | FILE),
)
@prediction_route
async def predict(request: Request, ref: Ref, options: Annotated[PredictQuery, Query()]) -> Response:
    """Predict for JSON rows, a file or a stored dataset. Columns are matched by name, and extra ones ignored."""
    ask = PredictOptions(False, options.interval, options.level, options.threshold)
    return await serve(request, ref, Native(request, options, ask))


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
    return await serve(request, ref, Native(request, options, PredictOptions(True, threshold=options.threshold)))


@router.post(
    "/evaluate",
    response_model=RegressionEvaluation | ClassEvaluation,
    openapi_extra=documented(json_rows(examples.LABELLED_ROWS, stored=True) | FILE),
)
@policy(body=BodyKind.ROWS, read_only=True)
async def evaluate(request: Request, context: Ctx, ref: Ref, options: Annotated[EvaluateQuery, Query()]) -> Response:
    """The model's errors on rows that carry the target."""

    def measure(model: Model[Any], body: bytes) -> tuple[dict[str, Any], list[Note]]:
        table = _table(request, body, options, model.schema.types)
        metrics, notes = predicting.evaluate(model, table, options.threshold)
        return metrics.model_dump(), table.notes + notes

    return await _answer(request, context, ref, measure)


@router.post(
    "/neighbors", response_model=Neighbors, openapi_extra=documented(json_rows(examples.ROWS, stored=True) | FILE)
)
@policy(body=BodyKind.ROWS, read_only=True)
async def neighbors(
    request: Request, context: Ctx, ref: ClassifierRef, options: Annotated[NeighborQuery, Query()]
) -> Response:
    """For a `knn` model, the training rows behind each prediction, with their distances and weights."""

    def search(model: Model[Any], body: bytes) -> tuple[dict[str, Any], list[Note]]:
        table = _table(request, body, options, model.schema.inputs)
        values, notes = predicting.values_of(model, table, options.unseen == "average")
        return {"neighbors": in_pieces(predicting.neighbors(model, values))}, table.notes + notes

    return await _answer(request, context, ref, search)


async def _answer(
    request: Request, context: Context, ref: str, work: Callable[[Model[Any], bytes], tuple[dict[str, Any], list[Note]]]
) -> Response:
    model_id = context.service.models.resolve(ref)
    body = await receive_body(request)

    def reply() -> Response:
        content, notes = work(context.service.models.get(model_id), body.read())
        return json_reply({"model": model_id, **content, "notes": [note.model_dump() for note in notes]})

    return await offload(request, reply)
