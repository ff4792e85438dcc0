"""Listing, watching, cancelling and deleting jobs."""

from contextlib import suppress

import orjson
from fastapi import APIRouter, Request, Response

from statserve.api.context import Ctx, offload
from statserve.api.http.replies import json_reply
from statserve.errors import Conflict
from statserve.operations.results import rows_of
from statserve.reports.job_charts import job_plots
from statserve.reports.views import JobView, job_title
from statserve.simulation.studies import STUDIES
from statserve.web.rendering import ListQuery, page, picture, redirect

router = APIRouter(prefix="/jobs")


@router.get("")
def list_page(request: Request, context: Ctx, query: ListQuery) -> Response:
    return page(request, "jobs/list.html", listing=query.fetch(context.service.jobs.page))


@router.get("/{id}")
async def job_page(request: Request, context: Ctx, id: str) -> Response:
    """A fit that has succeeded leads on to its model."""
    service = context.service

    def render() -> Response:
        job = service.jobs.get(id)
        if job.status != "succeeded":
            return page(request, "jobs/show.html", view=JobView(job, None, []), study=None)
        if job.kind == "fit":
            return redirect(request, f"/models/{orjson.loads(service.jobs.result(id))['id']}")
        result = rows_of(service, id)
        title = job_title(job)
        pictures = [picture(name, context.url(f"/v1/jobs/{id}/{name}.svg"), title) for name in job_plots(result)]
        # A study's conclusion is known to hold only for the study as it stands.
        study = next((study for study in STUDIES.values() if study.request == job.spec), None)
        return page(request, "jobs/show.html", view=JobView(job, result, pictures), study=study)

    return await offload(request, render, context.light)


@router.get("/{id}/progress")
def progress(context: Ctx, id: str) -> Response:
    """For the script. The API's own reply would end with the result, which may be huge."""
    return json_reply(context.service.jobs.get(id).model_dump(include={"status", "progress", "finished_at"}))


@router.post("/{id}/cancel")
def cancel(request: Request, context: Ctx, id: str) -> Response:
    with suppress(Conflict):  # it has just ended, as its page will show
        context.service.jobs.cancel(id)
    context.runner.wake()
    return redirect(request, f"/jobs/{id}")


@router.get("/{id}/delete")
def deletion_page(request: Request, context: Ctx, id: str) -> Response:
    return page(request, "jobs/delete.html", job=context.service.jobs.get(id))


@router.post("/{id}/delete")
def delete(request: Request, context: Ctx, id: str) -> Response:
    context.service.jobs.delete(id)
    context.runner.wake()
    return redirect(request, "/jobs")
