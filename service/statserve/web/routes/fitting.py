"""Fitting a model and comparing methods. Each is queued as a job, which can be watched and cancelled."""

from dataclasses import asdict, dataclass
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Request, Response

from statserve.api.context import Context, Ctx, offload
from statserve.errors import InvalidInput, Problem
from statserve.models.comparison_specs import ComparisonSpec
from statserve.models.specs import FitSpec, as_written
from statserve.operations import jobs
from statserve.operations.results import rows_of
from statserve.operations.service import Service
from statserve.storage.datasets import DatasetInfo
from statserve.web.forms.form import Form, Json, Posted, validated
from statserve.web.forms.inputs import Entries
from statserve.web.forms.training import comparison_form, fit_form
from statserve.web.rendering import page, redirect

DATASETS_OFFERED = 100

router = APIRouter()

Action = Literal["fit", "compare"]


@dataclass(frozen=True)
class _Origin:
    """What a form starts from: a stored model, a job, one row of a comparison, or just a dataset and a target."""

    model: str | None = None
    job: str | None = None
    rank: int | None = None
    dataset: str = ""
    target: str = ""

    def spec(self, service: Service) -> Json:
        if self.model:
            return _spec_of_model(service, self.model)
        if self.job and self.rank:
            return _spec_of_row(service, self.job, self.rank)
        spec = dict(service.jobs.get(self.job).spec) if self.job else {"dataset": self.dataset, "target": self.target}
        if not (spec.get("dataset") and spec.get("target")):
            raise InvalidInput("no_target", "Open a dataset first, and choose the column to predict.")
        return spec


Origin = Annotated[_Origin, Depends()]


def _spec_of_model(service: Service, ref: str) -> Json:
    info = service.models.info(ref)
    if info.spec:
        return as_written(info.spec)
    # A model of format 1 did not keep its request.
    method = {"kind": info.method["kind"]}
    return {"dataset": info.dataset, "target": info.target, "features": info.features, "method": method}


def _spec_of_row(service: Service, job_id: str, rank: int) -> Json:
    for row in rows_of(service, job_id)["rows"]:
        if row.get("rank") == rank and row.get("spec"):
            return dict(row["spec"])
    raise InvalidInput("unknown_row", f"{job_id} ranks no method at {rank} that can be fitted.")


@router.get("/fit")
def fit_page(request: Request, context: Ctx, origin: Origin) -> Response:
    return _form_page(request, "fit", origin, *_form(context.service, "fit", origin))


@router.get("/compare")
def comparison_page(request: Request, context: Ctx, origin: Origin) -> Response:
    return _form_page(request, "compare", origin, *_form(context.service, "compare", origin))


@router.post("/fit")
async def fit(request: Request, context: Ctx, origin: Origin, posted: Posted) -> Response:
    return await offload(request, lambda: _submit(request, context, "fit", origin, posted), context.submitting)


@router.post("/compare")
async def compare(request: Request, context: Ctx, origin: Origin, posted: Posted) -> Response:
    return await offload(request, lambda: _submit(request, context, "compare", origin, posted), context.submitting)


@router.post("/datasets/{id}/fit")
async def fit_by_default(request: Request, context: Ctx, id: str, posted: Posted) -> Response:
    origin = _Origin(dataset=id, target="".join(posted.get("target", ())))
    return await offload(request, lambda: _submit(request, context, "fit", origin, {}), context.submitting)


def _submit(request: Request, context: Context, action: Action, origin: _Origin, posted: Entries) -> Response:
    """With no entries, the origin is run as it stands."""
    service = context.service
    dataset, form = _form(service, action, origin)
    if posted:
        form = form.filled(posted)
    try:
        if action == "fit":
            job = jobs.submit_fit(service, validated(FitSpec, form.spec()))
        else:
            job = jobs.submit_comparison(service, validated(ComparisonSpec, form.spec()))
    except Problem as problem:
        return _form_page(request, action, origin, dataset, form.refused(problem))
    context.runner.wake()
    return redirect(request, f"/jobs/{job.id}")


def _form(service: Service, action: Action, origin: _Origin) -> tuple[DatasetInfo, Form]:
    # Trying a change must not deploy it.
    spec = {field: value for field, value in origin.spec(service).items() if field not in ("alias", "force")}
    dataset = service.datasets.info(spec["dataset"])
    others, _ = service.datasets.page(DATASETS_OFFERED, None)
    build = fit_form if action == "fit" else comparison_form
    return dataset, build(dataset, others, spec)


def _form_page(request: Request, action: Action, origin: _Origin, dataset: DatasetInfo, form: Form) -> Response:
    query = urlencode({name: value for name, value in asdict(origin).items() if value})
    return page(request, "models/new.html", status=form.status, action=action, origin=query, dataset=dataset, form=form)
