"""The gallery of studies, and running one as it stands or changed."""

from fastapi import APIRouter, Request, Response

from statserve.api.context import Ctx, offload
from statserve.errors import NotFound, Problem
from statserve.operations import jobs
from statserve.operations.service import Service
from statserve.simulation.specs import SimulationSpec
from statserve.simulation.studies import STUDIES
from statserve.values import quoted
from statserve.web.forms.form import Form, Json, Posted, validated
from statserve.web.forms.simulation import simulation_form
from statserve.web.rendering import page, redirect
from statserve.web.routes.fitting import DATASETS_OFFERED

router = APIRouter(prefix="/lab")


@router.get("")
def gallery(request: Request) -> Response:
    return page(request, "lab/gallery.html", studies=STUDIES)


@router.get("/{origin}")
def simulation_page(request: Request, context: Ctx, origin: str) -> Response:
    """`origin` is a study's name, or the id of an earlier simulation."""
    return _form_page(request, origin, _form(context.service, origin))


@router.post("/{origin}")
async def simulate(request: Request, context: Ctx, origin: str, posted: Posted) -> Response:
    """A button that sends no fields runs the origin as it stands."""

    def queue() -> Response:
        form = _form(context.service, origin).filled(posted)
        try:
            spec = validated(SimulationSpec, form.spec() if posted else _spec(context.service, origin))
            job = jobs.submit_simulation(context.service, spec)
        except Problem as problem:
            return _form_page(request, origin, form.refused(problem))
        context.runner.wake()
        return redirect(request, f"/jobs/{job.id}")

    return await offload(request, queue, context.submitting)


def _spec(service: Service, origin: str) -> Json:
    if origin in STUDIES:
        return STUDIES[origin].request
    if origin.startswith("job_") and (job := service.jobs.get(origin)).kind == "simulation":
        return job.spec
    raise NotFound("unknown_study", f"There is no study or simulation {quoted(origin)}.")


def _form(service: Service, origin: str) -> Form:
    spec = _spec(service, origin)
    # A study's title states its conclusion, which a change may overturn.
    if any(spec.get("name") == study.title for study in STUDIES.values()):
        spec = spec | {"name": f"Study {spec['name'].partition('.')[0]}, changed"}
    datasets, _ = service.datasets.page(DATASETS_OFFERED, None)
    return simulation_form(spec, datasets)


def _form_page(request: Request, origin: str, form: Form) -> Response:
    return page(request, "lab/form.html", status=form.status, study=STUDIES.get(origin), form=form)
