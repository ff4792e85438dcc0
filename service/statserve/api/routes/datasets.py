"""/v1/datasets"""

from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Body, Path, Query, Request, Response
from pydantic import Field

from statserve.api import examples
from statserve.api.context import Ctx, offload
from statserve.api.http.bodies import FILE, documented, json_rows, receive_body
from statserve.api.http.policy import BodyKind, policy
from statserve.api.http.problems import problems
from statserve.api.http.replies import (
    AS_TABLE,
    TABLE_TYPES,
    Cursor,
    Limit,
    Page,
    accepted_table,
    attachment,
    json_reply,
)
from statserve.errors import Conflict, InsufficientStorage, NotFound
from statserve.operations import rows
from statserve.runtime.control import reserve
from statserve.settings import limits
from statserve.simulation.specs import SampleSpec
from statserve.storage.datasets import EXAMPLES, DatasetInfo
from statserve.tables.table import ReadOptions
from statserve.tables.writing import write
from statserve.values import Value

router = APIRouter(prefix="/v1/datasets", tags=["Datasets"])

DatasetId = Annotated[str, Path(openapi_examples=examples.ids(*EXAMPLES))]


class UploadOptions(ReadOptions):
    name: str | None = Field(None, max_length=200, description="Default: the file's name.")


class Rows(Value):
    rows: list[dict[str, Any]]
    n_rows: int = Field(description="Of the whole dataset.")


@router.post(
    "",
    status_code=201,
    responses=problems(InsufficientStorage),
    openapi_extra=documented(FILE | json_rows(examples.UPLOADS, stored=False)),
)
@policy(body=BodyKind.UPLOAD)
async def upload_dataset(request: Request, context: Ctx, options: Annotated[UploadOptions, Query()]) -> DatasetInfo:
    """Send CSV or other delimited text, xlsx, Parquet, Arrow, JSON or JSON Lines, as it was saved.

    The options are only for a file that is refused as ambiguous, or whose `notes` show a wrong guess.
    """
    context.heavy.admit()
    context.service.store.require_room()
    body = await receive_body(request)
    name = options.name or (body.filename and body.filename[:200])
    return await offload(request, lambda: rows.upload(context.service, body.read(), options, name))


@router.post("/sample", status_code=201, responses=problems(InsufficientStorage))
async def sample_dataset(
    request: Request, context: Ctx, spec: Annotated[SampleSpec, Body(openapi_examples=examples.SAMPLES)]
) -> DatasetInfo:
    """Draw a dataset with columns `x1` … `xp` and `y` from a population."""
    return await offload(request, lambda: rows.sample(context.service, spec))


@router.get("")
def list_datasets(context: Ctx, limit: Limit = 100, cursor: Cursor = None) -> Page[DatasetInfo]:
    """Two examples always exist."""
    items, after = context.service.datasets.page(limit, cursor)
    return Page(items=items, next=after)


@router.get("/{id}", responses=problems(NotFound))
def get_dataset(context: Ctx, id: DatasetId) -> DatasetInfo:
    """Each column's type and summary, and a note for every guess made in reading the file."""
    return context.service.datasets.info(id)


@router.get("/{id}/rows", response_model=Rows, responses=problems(NotFound, Conflict) | AS_TABLE)
async def get_rows(
    request: Request,
    context: Ctx,
    id: DatasetId,
    offset: Annotated[int, Query(ge=0, le=2**53)] = 0,
    limit: Annotated[int | None, Query(ge=0, le=2**53, description="Default: 100 as JSON, all as a file.")] = None,
) -> Response:
    """A page of rows as JSON, or the whole table as CSV, Parquet or Arrow, by `Accept`."""
    kind = accepted_table(request)

    def reply() -> Response:
        whole = context.service.datasets.table(id).frame
        frame = whole[offset : offset + ((len(whole) if kind else 100) if limit is None else limit)]
        if kind:
            reserve(4 * int(frame.estimated_size()))
            return Response(write(frame, kind), media_type=kind, headers=attachment(id, TABLE_TYPES[kind]))
        limits().check("max_reply_values", frame.height * frame.width, "values", "Lower limit, or accept text/csv.")
        return json_reply({"rows": orjson.Fragment(frame.write_json()), "n_rows": whole.height})

    return await offload(request, reply, context.heavy if kind else context.light)


@router.delete("/{id}", status_code=204, responses=problems(NotFound, Conflict))
def delete_dataset(context: Ctx, id: str) -> None:
    """Models outlive their dataset. One that an unfinished job uses cannot be deleted."""
    context.service.datasets.delete(id)
