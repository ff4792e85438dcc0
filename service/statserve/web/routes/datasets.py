"""Uploading, listing, showing and deleting datasets."""

from typing import Annotated

import polars as pl
from fastapi import APIRouter, Query, Request, Response

from statserve.api.context import Ctx, offload
from statserve.api.http.policy import BodyKind, policy
from statserve.errors import Problem
from statserve.operations import rows
from statserve.storage.datasets import EXAMPLES
from statserve.tables.histograms import histogram
from statserve.web.forms.files import READING, FileForm, Uploaded
from statserve.web.rendering import ListQuery, page, redirect
from statserve.web.routes.models import cards_of

COLUMNS_PER_PAGE = 100
FIRST_ROWS = 10
LONGEST_NAME = 200

router = APIRouter(prefix="/datasets")


@router.get("")
def list_page(request: Request, context: Ctx, query: ListQuery) -> Response:
    return page(request, "datasets/list.html", listing=query.fetch(context.service.datasets.page))


@router.get("/new")
def upload_page(request: Request) -> Response:
    return page(request, "datasets/new.html", form=FileForm([READING]))


@router.post("/new")
@policy(body=BodyKind.UPLOAD)
async def upload(request: Request, context: Ctx, upload: Uploaded) -> Response:
    form = FileForm([READING], entries=upload.entries)
    name = upload.filename[:LONGEST_NAME]
    try:
        options = form.read_options()
        dataset = await offload(request, lambda: rows.upload(context.service, upload.body().read(), options, name))
    except Problem as problem:
        return page(request, "datasets/new.html", status=problem.status, form=form.refused(problem))
    return redirect(request, f"/datasets/{dataset.id}")


@router.get("/{id}")
async def dataset_page(request: Request, context: Ctx, id: str, start: Annotated[int, Query(ge=0)] = 0) -> Response:
    """`start` is the first column shown."""
    datasets = context.service.datasets

    def render() -> Response:
        dataset = datasets.info(id)
        shown = slice(start, start + COLUMNS_PER_PAGE)
        cells = datasets.table(id).frame.get_columns()[shown]
        return page(
            request,
            "datasets/show.html",
            dataset=dataset,
            shown=shown,
            columns=list(zip(dataset.columns[shown], map(histogram, cells), strict=True)),
            first_rows=pl.DataFrame(cells).head(FIRST_ROWS).rows(),
            dependents=datasets.dependents(id),
            is_example=id in EXAMPLES,
        )

    return await offload(request, render, context.light)


@router.get("/{id}/delete")
def deletion_page(request: Request, context: Ctx, id: str) -> Response:
    dataset = context.service.datasets.info(id)
    dependents = context.service.datasets.dependents(id)
    models = cards_of(context.service, (model.id for model in dependents.models))
    return page(request, "datasets/delete.html", dataset=dataset, dependents=dependents, models=models.values())


@router.post("/{id}/delete")
def delete(request: Request, context: Ctx, id: str) -> Response:
    context.service.datasets.delete(id)
    return redirect(request, "/datasets")
