"""Simulations, comparisons and the geometry of high dimensions."""

from typing import Annotated

from fastapi import APIRouter, Body, Query, Request, Response
from pydantic import Field

from statserve.api import examples
from statserve.api.context import Ctx, offload
from statserve.api.http.problems import problems
from statserve.api.links import LinkedJob, accepted
from statserve.errors import Conflict, InsufficientStorage, NotFound
from statserve.insights.comparison_specs import AnyComparisonSpec
from statserve.methods.base import Count
from statserve.operations import jobs
from statserve.simulation.geometry import Geometry, geometry
from statserve.simulation.specs import SimulationSpec
from statserve.values import Value

router = APIRouter(prefix="/v1")

_REFUSALS = problems(NotFound, Conflict, InsufficientStorage)


class GeometryQuery(Value):
    dimension: list[Count] = Field([1, 2, 3, 5, 10, 20, 100], max_length=10_000)
    fraction: float = Field(0.1, ge=0, le=1)
    n: Count = 500
    skin: float = Field(0.05, ge=0, le=0.5)


class GeometryRows(Value):
    rows: list[Geometry]


@router.post("/comparisons", status_code=202, response_model=LinkedJob, responses=_REFUSALS, tags=["Models"])
async def compare_methods(
    request: Request, context: Ctx, spec: Annotated[AnyComparisonSpec, Body(openapi_examples=examples.COMPARISONS)]
) -> Response:
    """Rank `methods` on the same folds, or stored `models` on the same rows, as a job. Open its `links.report`."""
    job = await offload(request, lambda: jobs.submit_comparison(context.service, spec), context.submitting)
    return accepted(context, job)


@router.post("/simulations", status_code=202, response_model=LinkedJob, responses=_REFUSALS, tags=["Simulations"])
async def simulate(
    request: Request, context: Ctx, spec: Annotated[SimulationSpec, Body(openapi_examples=examples.STUDIES)]
) -> Response:
    """Split test error into bias, variance and noise over many training sets, as a job. Open its `links.report`."""
    job = await offload(request, lambda: jobs.submit_simulation(context.service, spec), context.submitting)
    return accepted(context, job)


@router.get("/geometry", tags=["Simulations"])
def get_geometry(query: Annotated[GeometryQuery, Query()]) -> GeometryRows:
    """Three closed forms that show how empty high-dimensional space is."""
    return GeometryRows(rows=[geometry(p, query.fraction, query.n, query.skin) for p in query.dimension])
