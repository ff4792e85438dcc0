"""/v1/jobs"""

import asyncio
import time
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from statserve.api.context import Ctx, offload
from statserve.api.http.problems import problems
from statserve.api.http.replies import Cursor, Limit, Page, attachment, json_reply
from statserve.api.links import LinkedJob, linked_job
from statserve.errors import Conflict, NotFound
from statserve.operations.jobs import result_of
from statserve.reports.sheets import result_frame
from statserve.storage.jobs import UNFINISHED
from statserve.tables.writing import CSV, write

router = APIRouter(prefix="/v1/jobs", tags=["Jobs"])

Wait = Annotated[
    float, Query(ge=0, le=600, description="Hold the reply until the job ends, for up to this many seconds.")
]


@router.get("", response_model=Page[LinkedJob])
def list_jobs(context: Ctx, limit: Limit = 100, cursor: Cursor = None) -> Response:
    """Every job, without its result."""
    jobs, after = context.service.jobs.page(limit, cursor)
    return json_reply({"items": [linked_job(job) for job in jobs], "next": after})


@router.get("/{id}", response_model=LinkedJob, responses=problems(NotFound))
async def get_job(context: Ctx, id: str, wait: Wait = 0) -> Response:
    """A job's status and progress, and once it has succeeded its result."""
    stored_jobs, began = context.service.jobs, time.monotonic()
    while (job := stored_jobs.get(id)).status in UNFINISHED and not context.stopping:
        if (waited := time.monotonic() - began) >= wait:
            break
        await asyncio.sleep(min(0.002 + waited / 50, 0.1))
    if job.status != "succeeded":
        return json_reply(linked_job(job))
    return await asyncio.to_thread(lambda: json_reply(linked_job(job, stored_jobs.result(id))))


@router.get(
    "/{id}/result.csv",
    response_class=Response,
    responses=problems(NotFound, Conflict) | {200: {"content": {CSV: {"schema": {"type": "string"}}}}},
)
async def get_result_csv(request: Request, context: Ctx, id: str) -> Response:
    """The rows of a simulation or comparison."""
    content = await offload(request, lambda: write(result_frame(result_of(context.service, id)), CSV), context.light)
    return Response(content, media_type=CSV, headers=attachment(id, "csv"))


@router.post("/{id}/cancel", response_model=LinkedJob, responses=problems(NotFound, Conflict))
def cancel_job(context: Ctx, id: str) -> Response:
    """Its work stops within about a second."""
    job = context.service.jobs.cancel(id)
    context.runner.wake()
    return json_reply(linked_job(job))


@router.delete("/{id}", status_code=204, responses=problems(NotFound))
def delete_job(context: Ctx, id: str) -> None:
    """Forget a job and its result. An unfinished one stops."""
    context.service.jobs.delete(id)
    context.runner.wake()
