"""/v1/models: making, reading and deleting them."""

from typing import Annotated

import orjson
from fastapi import APIRouter, Body, Header, Path, Query, Request, Response
from pydantic import ConfigDict, Field

from statserve.api import examples
from statserve.api.context import Ctx, offload
from statserve.api.http.bodies import FILE, documented, receive_body
from statserve.api.http.policy import BodyKind, policy
from statserve.api.http.problems import problems
from statserve.api.http.replies import Cursor, Limit, Page, Search, attachment, dumps, json_reply
from statserve.api.links import LinkedJob, LinkedModel, ListedModel, accepted, created_model, linked_model, model_reply
from statserve.errors import Conflict, InsufficientStorage, NotFound
from statserve.methods.summary import Summary
from statserve.models.info import Coefficients, Intercept, named
from statserve.models.model import Model
from statserve.models.specs import FitSpec
from statserve.operations import jobs, models
from statserve.runtime.control import reserve
from statserve.settings import limits
from statserve.storage.datasets import EXAMPLES
from statserve.values import Value

router = APIRouter(prefix="/v1/models", tags=["Models"])

Ref = Annotated[str, Path(description="A model's id, or an alias.", openapi_examples=examples.ids(*EXAMPLES))]
ITEM_PROBLEMS = problems(NotFound, Conflict)  # the item is unknown, damaged or not ready

RECORD_COPIES = 3  # as it was stored, as pieces of the reply, and as the whole
NUMBER_BYTES = 28  # as JSON, with its punctuation


class PathRow(Value):
    """Also has the complexity, under its own name: `lambda`, `k`, `degree` and so on."""

    model_config = ConfigDict(extra="allow")

    chosen: bool
    cv_error: float | None
    cv_se: float | None
    intercept: Intercept = None
    coefficients: Coefficients = None


class ModelPath(Value):
    metric: str | None = Field(description="What `cv_error` measures.")
    rows: list[PathRow]


@router.post(
    "",
    status_code=201,
    response_model=LinkedModel,
    responses=problems(NotFound, Conflict, InsufficientStorage)
    | {202: {"model": LinkedJob, "description": "Queued as a job."}},
)
async def fit_model(
    request: Request,
    context: Ctx,
    spec: Annotated[FitSpec, Body(openapi_examples=examples.FITS)],
    prefer: Annotated[str | None, Header(description="`respond-async` answers 202 with a job.")] = None,
) -> Response:
    """Fit a method on a dataset. Leave its complexity out, or give a list, and cross-validation chooses it."""
    if prefer and "respond-async" in prefer.lower():
        job = await offload(request, lambda: jobs.submit_fit(context.service, spec), context.submitting)
        return accepted(context, job)
    return await offload(request, lambda: created_model(context, models.fit(context.service, spec)))


@router.post(
    "/import",
    status_code=201,
    response_model=LinkedModel,
    responses=problems(Conflict, InsufficientStorage),
    openapi_extra=documented(FILE),
)
@policy(body=BodyKind.UPLOAD)
async def import_model(
    request: Request, context: Ctx, alias: Annotated[str | None, Query(description="Points it at the model.")] = None
) -> Response:
    """Load an exported model file, under a new id."""
    context.heavy.admit()
    body = await receive_body(request)

    def reply() -> Response:
        return created_model(context, models.import_model(context.service, body.read(), alias))

    return await offload(request, reply)


@router.get("", response_model=Page[ListedModel])
async def list_models(
    request: Request, context: Ctx, limit: Limit = 100, cursor: Cursor = None, search: Search = ""
) -> Response:
    """Your models. The two example models, named after their datasets, are not listed."""

    def reply() -> Response:
        records, following = context.service.models.page(limit, cursor, search)
        reserve(RECORD_COPIES * sum(map(len, records)))
        # Each is written as soon as it is parsed, since Python's objects are many times its size.
        items = [orjson.Fragment(dumps(linked_model(context, record))) for record in records]
        return json_reply({"items": items, "next": following})

    return await offload(request, reply, context.light)


@router.get("/{ref}", response_model=LinkedModel, responses=problems(NotFound))
def get_model(context: Ctx, ref: Ref) -> Response:
    """The method as fitted, its coefficients, its errors, and what was decided on your behalf."""
    return model_reply(context, context.service.models.info(ref))


@router.get("/{ref}/summary", responses=ITEM_PROBLEMS)
async def get_summary(request: Request, context: Ctx, ref: Ref) -> Summary:
    """Coefficients with their standard errors, and how well the model fits."""
    return await offload(request, lambda: context.service.models.get(ref).summary, context.light)


@router.get("/{ref}/path", response_model=ModelPath, responses=ITEM_PROBLEMS)
async def get_path(request: Request, context: Ctx, ref: Ref) -> Response:
    """For each complexity that was tried, simplest first, the coefficients and the cross-validated error."""

    def reply() -> Response:
        model = context.service.models.get(ref)
        cv = model.info.metrics.cv
        return json_reply({"metric": cv.metric if cv else None, "rows": _path_rows(model)})

    return await offload(request, reply, context.light)


@router.get(
    "/{ref}/export",
    response_class=Response,
    responses=ITEM_PROBLEMS
    | {200: {"content": {"application/zip": {"schema": {"type": "string", "format": "binary"}}}}},
)
async def export_model(request: Request, context: Ctx, ref: Ref) -> Response:
    """The model as one file, with no code in it. It holds some of the training rows; for `knn`, all of them."""

    def reply() -> Response:
        file = context.service.models.export(ref)
        return Response(file.content, media_type="application/zip", headers=attachment(file.id, "zip"))

    return await offload(request, reply, context.light)


@router.delete("/{ref}", status_code=204, responses=ITEM_PROBLEMS)
def delete_model(context: Ctx, ref: str) -> None:
    """Refused while an alias points at the model."""
    context.service.models.delete(ref)


def _path_rows(model: Model) -> list[orjson.Fragment]:
    n_values = 0
    size = 0
    for path in model.paths:
        if path.estimates is not None:
            n_values += path.estimates.size
            longest_name = max((len(name.encode()) for name in path.terms), default=0)
            size += path.estimates.size * (longest_name + NUMBER_BYTES)
    limits().check("max_reply_values", n_values, "coefficients on the path", "Fit with a shorter list.")
    reserve(RECORD_COPIES * size)
    rows = []
    for path in model.paths:
        for i, setting in enumerate(path.settings):
            row: dict[str, object] = {
                "chosen": i == path.chosen,
                "cv_error": path.errors[i],
                "cv_se": path.standard_errors[i],
            }
            if path.estimates is not None:
                row["intercept"], row["coefficients"] = named(path.terms, path.estimates[i], model.schema.classes)
            rows.append(orjson.Fragment(dumps(setting | row)))
    return rows
