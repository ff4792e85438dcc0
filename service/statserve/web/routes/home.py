"""The first page, and signing in and out."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from statserve.api.context import Ctx
from statserve.api.http.call import call_of
from statserve.api.http.policy import Role, open_route
from statserve.errors import Unauthorized
from statserve.reports.cards import ModelCard
from statserve.web.forms.files import READING, FileForm
from statserve.web.forms.form import Posted
from statserve.web.rendering import page, redirect
from statserve.web.routes.models import dataset_names

RECENT_ITEMS = 5

router = APIRouter()

# A path on this server: a browser takes a second slash, or a backslash, for the start of another host's name.
Next = Annotated[str, Query(alias="next", pattern=r"^/([^/\\\s]\S*)?$")]


@router.get("/")
def home(request: Request, context: Ctx) -> Response:
    datasets, _ = context.service.datasets.page(RECENT_ITEMS, None)
    records, _ = context.service.models.page(RECENT_ITEMS, None)
    models = [ModelCard.model_validate_json(record) for record in records]
    names = dataset_names(context.service, models)
    return page(request, "home.html", form=FileForm([READING]), datasets=datasets, models=models, dataset_names=names)


@router.get("/sign-in")
@open_route
def sign_in_page(request: Request, destination: Next = "/") -> Response:
    if call_of(request).role is Role.ADMIN:
        return redirect(request, destination)
    return page(request, "sign_in.html", problem=None)


@router.post("/sign-in")
@open_route
def sign_in(request: Request, context: Ctx, posted: Posted, destination: Next = "/") -> Response:
    response = redirect(request, destination)
    try:
        context.access.sign_in(request, response, "".join(posted.get("key", ())))
    except Unauthorized as problem:
        return page(request, "sign_in.html", problem=problem)
    return response


@router.post("/sign-out")
@open_route
def sign_out(request: Request, context: Ctx) -> Response:
    response = redirect(request, "/sign-in")
    context.access.sign_out(response)
    return response
