"""/v1/jobs"""

import asyncio
import time
from typing import Annotated

import orjson
from fastapi import APIRouter, Query, Request, Response

from statserve.api.context import Context, Ctx, offload, until_hung_up
from statserve.api.http.problems import problems
from statserve.api.http.replies import Cursor, Limit, Page, Search, attachment, json_reply
from statserve.api.links import LinkedJob, job_json, job_reply
from statserve.errors import Conflict, NotFound
from statserve.operations.results import require_rows, rows_of
from statserve.reports.sheets import result_frame
from statserve.runtime.control import Cancelled, reserve
from statserve.storage.cache import Entry
from statserve.storage.jobs import UNFINISHED
from statserve.tables.writing import CSV, write

router = APIRouter(prefix="/v1/jobs", tags=["Jobs"])

Wait = Annotated[
    float, Query(ge=0, le=600, description="Hold the reply until the job ends, for up to this many seconds.")
]

# A long poll looks again after a fiftieth of the time that it has waited, within these bounds.
SHORTEST_PAUSE = 0.002
LONGEST_PAUSE = 0.1
PAUSE_SHARE = 50


@router.get("", response_model=Page[LinkedJob])
def list_jobs(context: Ctx, limit: Limit = 100, cursor: Cursor = None, search: Search = "") -> Response:
    """Every job, without its result."""
    jobs, following = context.service.jobs.page(limit, cursor, search)
    return json_reply({"items": [orjson.Fragment(job_json(context, job)) for job in jobs], "next": following})


@router.get("/{id}", response_model=LinkedJob, responses=problems(NotFound))
async def get_job(request: Request, context: Ctx, id: str, wait: Wait = 0) -> Response:
    """A job's status and progress, and once it has succeeded its result."""
    jobs = context.service.jobs

    def reply() -> Response:
        job = jobs.get(id)
        if job.status != "succeeded":
            return job_reply(context, job)
        result = jobs.result(id)
        reserve(len(result))
        return job_reply(context, job, result)

    if wait:
        await _until_ended(request, context, id, wait)
    return await offload(request, reply, context.light)


@router.get(
    "/{id}/result.csv",
    response_class=Response,
    responses=problems(NotFound, Conflict) | {200: {"content": {CSV: {"schema": {"type": "string"}}}}},
)
async def get_result_csv(request: Request, context: Ctx, id: str) -> Response:
    """The rows of a simulation or comparison."""
    service = context.service

    def build() -> Entry:
        content = write(result_frame(rows_of(service, id)), CSV)
        return Entry(content, len(content))

    def reply() -> Response:
        require_rows(service, id)
        content = service.cache.load(f"result.csv {id}", build)
        return Response(content, media_type=CSV, headers=attachment(id, "csv"))

    return await offload(request, reply, context.light)


@router.post("/{id}/cancel", response_model=LinkedJob, responses=problems(NotFound, Conflict))
def cancel_job(context: Ctx, id: str) -> Response:
    """Its work stops within about a second."""
    job = context.service.jobs.cancel(id)
    context.runner.wake()
    return job_reply(context, job)


@router.delete("/{id}", status_code=204, responses=problems(NotFound))
def delete_job(context: Ctx, id: str) -> None:
    """Forget a job and its result. An unfinished one stops."""
    context.service.jobs.delete(id)
    context.runner.wake()


async def _until_ended(request: Request, context: Context, job_id: str, seconds: float) -> None:
    """Or until the time is up, the server stops, or the caller hangs up."""
    began = time.monotonic()
    hang_up = asyncio.create_task(until_hung_up(request))
    try:
        while not context.stopping and await asyncio.to_thread(context.service.jobs.status, job_id) in UNFINISHED:
            waited = time.monotonic() - began
            if waited >= seconds:
                return
            await asyncio.wait([hang_up], timeout=min(SHORTEST_PAUSE + waited / PAUSE_SHARE, LONGEST_PAUSE))
            if hang_up.done():
                raise Cancelled
    finally:
        hang_up.cancel()
