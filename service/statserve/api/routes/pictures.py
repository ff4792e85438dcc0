"""Plots and reports. They are drawn in another process, so that drawing never stalls a prediction."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Literal

import orjson
from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.responses import HTMLResponse

from statserve.api import examples
from statserve.api.context import Context, Ctx, offload
from statserve.api.http.problems import Responses
from statserve.api.routes.models import ITEM_PROBLEMS, Ref
from statserve.operations.results import result_of
from statserve.reports import job_charts, model_charts, pages
from statserve.reports.charts import Chart

router = APIRouter(prefix="/v1", tags=["Pictures"], responses=ITEM_PROBLEMS)

Format = Literal["svg", "png"]
Axis = Annotated[
    Literal["complexity", "dimension", "n_train", "noise_sd"] | None,
    Query(description="What goes along the horizontal axis. Default: the longest sweep."),
]

_MEDIA_TYPES = {"svg": "image/svg+xml", "png": "image/png"}
_IMAGES: Responses = {200: {"content": {kind: {} for kind in _MEDIA_TYPES.values()}}}
_INERT = {
    "x-content-type-options": "nosniff",
    "content-security-policy": "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'",
}
_PAGE = _INERT | {"content-type": "text/html"}  # with a charset after it, Swagger UI would download it as .txt


@router.get("/models/{ref}/plots/{name}.{format}", response_class=Response, responses=_IMAGES)
async def plot_model(
    request: Request,
    context: Ctx,
    ref: Ref,
    name: Annotated[str, Path(openapi_examples=examples.ids("residuals"))],
    format: Format,
    x: Annotated[
        str | None, Query(description="For `cv` and `path`: another axis, such as `df` or `fraction`.")
    ] = None,
) -> Response:
    """One of the model's `plots`, such as `importance`, `effects`, `cv`, `path`, `residuals` or `roc`."""

    def chart() -> Chart:
        return model_charts.model_chart(context.service.models.get(ref), name, x)

    return await _picture(request, context, chart, format)


@router.get("/models/{ref}/report", response_class=HTMLResponse)
async def report_model(request: Request, context: Ctx, ref: Ref) -> Response:
    """One self-contained page with the model's data, notes, coefficients, errors and plots. Save it to keep it."""
    return HTMLResponse(await offload(request, lambda: _model_page(context, ref), context.drawing), headers=_PAGE)


@router.get("/jobs/{id}/plot.{format}", response_class=Response, responses=_IMAGES)
async def plot_job(request: Request, context: Ctx, id: str, format: Format, x: Axis = None) -> Response:
    """A simulation's terms against what was swept, or a comparison's ranking."""
    return await _picture(request, context, lambda: _job_chart(context, id, "plot", x), format)


@router.get("/jobs/{id}/fits.{format}", response_class=Response, responses=_IMAGES)
async def plot_fits(request: Request, context: Ctx, id: str, format: Format) -> Response:
    """Some replicates' fits over the truth, for a `pointwise` simulation in one dimension."""
    return await _picture(request, context, lambda: _job_chart(context, id, "fits"), format)


@router.get("/jobs/{id}/boundary.{format}", response_class=Response, responses=_IMAGES)
async def plot_boundary(request: Request, context: Ctx, id: str, format: Format) -> Response:
    """The population and its Bayes boundary, for a simulation of classes in two dimensions."""
    return await _picture(request, context, lambda: _job_chart(context, id, "boundary"), format)


@router.get("/jobs/{id}/report", response_class=HTMLResponse)
async def report_job(request: Request, context: Ctx, id: str) -> Response:
    """A page that shows the job's progress, and then its results."""
    service = context.service
    job = await asyncio.to_thread(service.jobs.get, id)

    def page() -> str:
        if job.status != "succeeded":
            return pages.job_page(job, None, {})
        if job.kind == "fit":
            return _model_page(context, orjson.loads(service.jobs.result(id))["id"])
        result = result_of(service, id)
        charts = {name: job_charts.job_chart(name, result, job.spec) for name in job_charts.job_plots(result)}
        return pages.job_page(job, result, {name: _draw(context, chart, "svg") for name, chart in charts.items()})

    lane = context.drawing if job.status == "succeeded" else context.light
    return HTMLResponse(await offload(request, page, lane), headers=_PAGE)


def _job_chart(context: Context, job_id: str, name: str, axis: str | None = None) -> Chart:
    result = result_of(context.service, job_id)
    return job_charts.job_chart(name, result, orjson.loads(context.service.jobs.spec(job_id)), axis)


def _model_page(context: Context, ref: str) -> str:
    model = context.service.models.get(ref)
    dataset = context.service.datasets.info_if_stored(model.info.dataset)
    plots = {name: _draw(context, model_charts.model_chart(model, name), "svg") for name in model.plots}
    return pages.model_page(model, dataset, plots)


def _draw(context: Context, chart: Chart, format: Format) -> bytes:
    picture: bytes = context.service.sandbox.run("statserve.reports.drawing:draw", chart, format)
    return picture


async def _picture(request: Request, context: Context, chart: Callable[[], Chart], format: Format) -> Response:
    content = await offload(request, lambda: _draw(context, chart(), format), context.drawing)
    return Response(content, media_type=_MEDIA_TYPES[format], headers=_INERT)
