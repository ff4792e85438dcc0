"""/v1/datasets"""

import asyncio
from http import HTTPStatus
from typing import Annotated

import orjson
import polars as pl
from fastapi import APIRouter, Body, Path, Query, Request, Response
from pydantic import Field, JsonValue

from statserve.api import examples
from statserve.api.context import Context, Ctx, offload
from statserve.api.http.bodies import FILE, documented, json_rows, receive_body
from statserve.api.http.policy import BodyKind, policy
from statserve.api.http.problems import problems
from statserve.api.http.replies import (
    AS_TABLE,
    JSON,
    TABLE_TYPES,
    Cursor,
    Limit,
    Page,
    Search,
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

LONGEST_NAME = 200
ROWS_IN_A_PAGE = 100
FILE_COPIES = 4  # a number is longer as text, and the file is copied once
JSON_COPIES = 3
JSON_CELL_BYTES = 16  # punctuation, and what a number grows by as text

DatasetId = Annotated[str, Path(openapi_examples=examples.ids(*EXAMPLES))]


class UploadOptions(ReadOptions):
    name: str | None = Field(None, max_length=LONGEST_NAME, description="Default: the file's name.")


class Rows(Value):
    rows: list[dict[str, JsonValue]]
    n_rows: int = Field(description="Of the whole dataset.")


@router.post(
    "",
    status_code=201,
    response_model=DatasetInfo,
    responses=problems(InsufficientStorage),
    openapi_extra=documented(FILE | json_rows(examples.UPLOADS, stored=False)),
)
@policy(body=BodyKind.UPLOAD)
async def upload_dataset(request: Request, context: Ctx, options: Annotated[UploadOptions, Query()]) -> Response:
    """Send CSV or other delimited text, xlsx, Parquet, Arrow, JSON or JSON Lines, as it was saved.

    The options are only for a file that is refused as ambiguous, or whose `notes` show a wrong guess.
    """
    context.heavy.admit()
    await asyncio.to_thread(context.service.store.require_room)
    body = await receive_body(request)
    name = options.name or (body.filename and body.filename[:LONGEST_NAME])

    def reply() -> Response:
        content = body.path or body.read()
        return _created(context, rows.upload(context.service, content, body.with_charset(options), name))

    return await offload(request, reply)


@router.post("/sample", status_code=201, response_model=DatasetInfo, responses=problems(InsufficientStorage))
async def sample_dataset(
    request: Request, context: Ctx, spec: Annotated[SampleSpec, Body(openapi_examples=examples.SAMPLES)]
) -> Response:
    """Draw a dataset with columns `x1` … `xp` and `y` from a population."""
    return await offload(request, lambda: _created(context, rows.sample(context.service, spec)))


@router.get("")
def list_datasets(context: Ctx, limit: Limit = 100, cursor: Cursor = None, search: Search = "") -> Page[DatasetInfo]:
    """Two examples always exist."""
    items, following = context.service.datasets.page(limit, cursor, search)
    return Page(items=items, next=following)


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
    media_type = accepted_table(request)

    def reply() -> Response:
        whole = context.service.datasets.table(id).frame
        if media_type:
            return _as_file(whole.slice(offset, limit), media_type, id)
        return _as_json(whole.slice(offset, ROWS_IN_A_PAGE if limit is None else limit), whole.height)

    return await offload(request, reply, context.light)


@router.delete("/{id}", status_code=204, responses=problems(NotFound, Conflict))
def delete_dataset(context: Ctx, id: str) -> None:
    """Models outlive their dataset. One that an unfinished job uses cannot be deleted."""
    context.service.datasets.delete(id)


def _created(context: Context, info: DatasetInfo) -> Response:
    location = {"location": context.url(f"/v1/datasets/{info.id}")}
    return Response(info.model_dump_json(), HTTPStatus.CREATED, location, JSON)


def _as_file(frame: pl.DataFrame, media_type: str, dataset_id: str) -> Response:
    reserve(FILE_COPIES * int(frame.estimated_size()))
    headers = attachment(dataset_id, TABLE_TYPES[media_type])
    return Response(write(frame, media_type), media_type=media_type, headers=headers)


def _as_json(frame: pl.DataFrame, n_rows: int) -> Response:
    limits().check("max_reply_values", frame.height * frame.width, "values", "Lower limit, or accept text/csv.")
    # Every row repeats the columns' names.
    row_bytes = sum(len(name.encode()) + JSON_CELL_BYTES for name in frame.columns)
    reserve(JSON_COPIES * (int(frame.estimated_size()) + frame.height * row_bytes))
    return json_reply({"rows": orjson.Fragment(frame.write_json()), "n_rows": n_rows})
