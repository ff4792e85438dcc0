"""Aliases: their history, rolling back and deleting. A model's own page points one at it."""

from fastapi import APIRouter, Request, Response

from statserve.api.context import Ctx
from statserve.web.forms.form import Posted
from statserve.web.rendering import ListQuery, page, redirect
from statserve.web.routes.models import cards_of

router = APIRouter(prefix="/aliases")


@router.get("")
def list_page(request: Request, context: Ctx, query: ListQuery) -> Response:
    listing = query.fetch(context.service.aliases.page)
    models = cards_of(context.service, (alias.model for alias in listing.items))
    return page(request, "aliases/list.html", listing=listing, models=models)


@router.get("/{name}")
def alias_page(request: Request, context: Ctx, name: str) -> Response:
    alias = context.service.aliases.get(name)
    models = cards_of(context.service, (move.model for move in alias.history))
    previous = next((model for model in models.values() if model.id != alias.model), None)
    return page(request, "aliases/show.html", alias=alias, models=models, previous=previous)


@router.post("/{name}/rollback")
def roll_back(request: Request, context: Ctx, name: str, posted: Posted) -> Response:
    """The form says which model it was showing, so a second click cannot go back twice."""
    context.service.aliases.roll_back(name, "".join(posted.get("from", ())))
    return redirect(request, f"/aliases/{name}")


@router.get("/{name}/delete")
def deletion_page(request: Request, context: Ctx, name: str) -> Response:
    return page(request, "aliases/delete.html", alias=context.service.aliases.get(name))


@router.post("/{name}/delete")
def delete(request: Request, context: Ctx, name: str) -> Response:
    context.service.aliases.delete(name)
    return redirect(request, "/aliases")
