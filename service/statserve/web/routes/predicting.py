"""Using a model on a file: scoring its rows, and checking them for drift."""

from pathlib import PurePath
from textwrap import shorten
from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from statserve.api.context import Context, Ctx, offload
from statserve.api.http.policy import BodyKind, policy
from statserve.api.protocols import keeping
from statserve.api.protocols.v1 import NativeAdapter
from statserve.api.protocols.v1_schemas import PredictQuery
from statserve.errors import Problem
from statserve.models.info import ModelInfo
from statserve.models.predicting import DEFAULT_LEVEL, PredictOptions
from statserve.operations import insights, rows
from statserve.operations.predicting import columns_of, predict
from statserve.reports.templating import prose
from statserve.tables.writing import CSV
from statserve.web.forms.files import READING, FileForm, Uploaded
from statserve.web.forms.form import Form, Group, validated
from statserve.web.forms.inputs import Choice
from statserve.web.rendering import file_stem
from statserve.web.routes.models import model_tab

LONGEST_MESSAGES = 800  # a proxy refuses a reply whose headers are much longer

router = APIRouter(prefix="/models/{ref}")

_LEVEL = Choice(
    "level",
    "Intervals",
    "The share of true values that they should hold.",
    placeholder="None",
    choices={"0.8": "80%", "0.9": "90%", "0.95": "95%", "0.99": "99%"},
)
_UNSEEN = Choice(
    "unseen",
    "New levels and gaps",
    "Those that training did not see.",
    placeholder="As the model was fitted",
    choices={"refuse": "Refuse the file", "average": "Treat it as average"},
)


@router.get("/score")
def scoring_page(request: Request, context: Ctx, ref: str) -> Response:
    info = context.service.models.info(ref)
    return _file_page(request, context, "models/score.html", info, _scoring_form(info))


@router.post("/score")
@policy(body=BodyKind.ROWS, read_only=True)
async def score(request: Request, context: Ctx, ref: str, upload: Uploaded) -> Response:
    """The file's own columns, then the predictions, as the API would write them."""

    def reply() -> Response:
        model = context.service.models.get(ref)
        form = _scoring_form(model.info).filled(upload.entries)
        try:
            query = validated(PredictQuery, form.spec() | {"keep": keeping.ALL})
            options = PredictOptions(
                probabilities=model.info.classes is not None,
                interval="prediction" if query.level else None,
                level=query.level or DEFAULT_LEVEL,
                unseen=query.unseen,
                show_levels=True,
            )
            adapter = NativeAdapter(request, query, options)
            table = adapter.read_table(context.service, model, upload.body())
            prediction = predict(model, columns_of(model, table), options)
        except Problem as problem:
            return _file_page(request, context, "models/score.html", model.info, form.refused(problem))
        response = adapter.as_table(prediction, CSV)
        filename = f"{file_stem(PurePath(upload.filename).stem)}-scored.csv"
        messages = " ".join(prose(note.message).striptags() for note in prediction.notes)
        response.headers["content-disposition"] = f"attachment; filename*=UTF-8''{quote(filename)}"
        response.headers["statserve-messages"] = quote(shorten(messages, LONGEST_MESSAGES), safe=" ,'")
        return response

    return await offload(request, reply)


@router.get("/drift")
def drift_page(request: Request, context: Ctx, ref: str) -> Response:
    info = context.service.models.info(ref)
    return _file_page(request, context, "models/drift.html", info, FileForm([READING]), drift=None)


@router.post("/drift")
@policy(body=BodyKind.ROWS, read_only=True)
async def check_drift(request: Request, context: Ctx, ref: str, upload: Uploaded) -> Response:
    def reply() -> Response:
        model = context.service.models.get(ref)
        form = FileForm([READING], entries=upload.entries)
        try:
            table = rows.read(context.service, upload.body().read(), form.read_options(), model.info.inputs)
            drift = insights.drift(model, table)
        except Problem as problem:
            return _file_page(request, context, "models/drift.html", model.info, form.refused(problem), drift=None)
        return _file_page(request, context, "models/drift.html", model.info, form, drift=drift)

    return await offload(request, reply)


def _scoring_form(info: ModelInfo) -> FileForm:
    if info.classes:
        return FileForm([Group([_UNSEEN]), READING])
    return FileForm.showing([Group([_LEVEL, _UNSEEN]), READING], {"level": "0.9"})


def _file_page(
    request: Request, context: Context, template: str, info: ModelInfo, form: Form, **values: object
) -> Response:
    return model_tab(request, context, template, info, status=form.status, form=form, **values)
