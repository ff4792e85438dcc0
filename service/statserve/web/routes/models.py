"""Listing, showing, deploying and deleting models."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from fastapi import APIRouter, Request, Response

from statserve.api.context import Context, Ctx, offload
from statserve.errors import NotFound, Problem
from statserve.insights.input_schema import input_schema
from statserve.models.info import ModelInfo
from statserve.operations.service import Service
from statserve.reports.cards import ModelCard, model_title
from statserve.reports.views import ModelView
from statserve.storage.datasets import EXAMPLES
from statserve.values import Spec
from statserve.web.calls import curl_call, python_call
from statserve.web.forms.form import Form, Group, Posted, validated
from statserve.web.forms.inputs import Flag, Input
from statserve.web.rendering import ListQuery, page, picture, redirect

router = APIRouter(prefix="/models")

_ALIAS_FORM = Form(
    [
        Group(
            [
                Input("alias", "Alias", "A new name, or one to move here.", placeholder="live"),
                Flag("force", "Move it even if that would break its callers"),
            ]
        )
    ]
)


class _Pointing(Spec):
    alias: str
    force: bool = False


@router.get("")
def list_page(request: Request, context: Ctx, query: ListQuery) -> Response:
    listing = query.fetch(context.service.models.page)
    models = [ModelCard.model_validate_json(record) for record in listing.items]
    names = dataset_names(context.service, models)
    return page(request, "models/list.html", listing=listing, models=models, dataset_names=names)


@router.get("/{ref}")
async def model_page(request: Request, context: Ctx, ref: str) -> Response:
    service = context.service

    def render() -> Response:
        model = service.models.get(ref)
        info = model.info
        dataset = service.datasets.info_if_stored(info.dataset)
        home = context.url(f"/v1/models/{info.id}")
        pictures = [picture(name, f"{home}/plots/{name}.svg", model_title(info)) for name in info.plots]
        return model_tab(request, context, "models/show.html", info, view=ModelView(model, dataset, pictures))

    return await offload(request, render, context.light)


@router.get("/{ref}/deploy")
async def deployment_page(request: Request, context: Ctx, ref: str) -> Response:
    return await offload(request, lambda: _deployment_page(request, context, ref, _ALIAS_FORM), context.light)


@router.post("/{ref}/deploy")
async def point_alias(request: Request, context: Ctx, ref: str, posted: Posted) -> Response:
    form = _ALIAS_FORM.filled(posted)
    try:
        pointing = validated(_Pointing, form.spec())
        await asyncio.to_thread(context.service.aliases.point, pointing.alias, ref, force=pointing.force)
    except Problem as problem:
        refused = form.refused(problem)
        return await offload(request, lambda: _deployment_page(request, context, ref, refused), context.light)
    return redirect(request, f"/aliases/{pointing.alias}")


@router.get("/{ref}/delete")
def deletion_page(request: Request, context: Ctx, ref: str) -> Response:
    models = context.service.models
    return page(request, "models/delete.html", info=models.info(ref), dependents=models.dependents(ref))


@router.post("/{ref}/delete")
def delete(request: Request, context: Ctx, ref: str) -> Response:
    context.service.models.delete(ref)
    return redirect(request, "/models")


def cards_of(service: Service, model_ids: Iterable[str]) -> dict[str, ModelCard]:
    """Those of the models that have not been deleted, in order."""
    models = {}
    for model_id in dict.fromkeys(model_ids):
        with suppress(NotFound):
            models[model_id] = ModelCard.of(service.models.info(model_id))
    return models


def dataset_names(service: Service, models: Iterable[ModelCard]) -> dict[str, str]:
    """Of those of their datasets that have not been deleted."""
    names = {}
    for dataset_id in {model.dataset for model in models}:
        with suppress(NotFound):
            names[dataset_id] = service.datasets.info(dataset_id).name or dataset_id
    return names


def model_tab(
    request: Request, context: Context, template: str, info: ModelInfo, *, status: int = 200, **values: object
) -> Response:
    """One of the pages that share a model's heading."""
    service = context.service
    return page(
        request,
        template,
        status=status,
        info=info,
        dataset=service.datasets.info_if_stored(info.dataset),
        aliases=service.models.dependents(info.id).aliases,
        is_example=info.id in EXAMPLES,
        **values,
    )


def _deployment_page(request: Request, context: Context, ref: str, form: Form) -> Response:
    model = context.service.models.get(ref)
    name = next(iter(context.service.models.dependents(ref).aliases), model.info.id)
    server = f"{request.url.scheme}://{request.url.netloc}{context.url('')}"
    row = input_schema(model, with_training_values=True)["examples"][0]
    calls = {
        language: write(server, name, row, needs_key=context.access.needs_key)
        for language, write in (("curl", curl_call), ("Python", python_call))
    }
    return model_tab(request, context, "models/deploy.html", model.info, status=form.status, form=form, calls=calls)
