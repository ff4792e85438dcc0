"""Trying one row, and seeing why the model answers as it does."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import orjson
from fastapi import APIRouter, Request, Response

from statserve.api.context import Ctx, offload
from statserve.errors import Conflict, InvalidInput
from statserve.insights.input_schema import input_schema
from statserve.insights.results import Explanations
from statserve.models.model import Model
from statserve.models.predicting import Prediction, PredictOptions
from statserve.operations import rows
from statserve.operations.insights import explain
from statserve.operations.predicting import columns_of, predict
from statserve.reports.templating import cell, figure
from statserve.tables.table import ReadOptions, Table
from statserve.values import Label
from statserve.web.forms.form import Form, Group, entries_of
from statserve.web.forms.inputs import Choice, Input, as_choices
from statserve.web.routes.models import model_tab

LEVEL = 0.9
MOST_INPUTS = 200  # the row travels in the page's address
REASONS_SHOWN = 12
CLASSES_SHOWN = 8
TYPICAL_DIGITS = 6
STEP_DIGITS = 3
LARGEST_LOG = 709  # of a float

router = APIRouter(prefix="/models/{ref}")


@dataclass(frozen=True)
class Reasons:
    """`steps` lead from `baseline` to the row's own figure, the largest first."""

    scale: str
    label: object
    baseline: float
    steps: list[tuple[str, float]]

    @classmethod
    def of(cls, explanations: Explanations) -> Reasons:
        steps = [(name, values[0]) for name, values in explanations.contributions.items()]
        steps.sort(key=lambda step: -abs(step[1]))
        if len(others := steps[REASONS_SHOWN:]) > 1:
            steps[REASONS_SHOWN:] = [(f"The other {len(others):,}", sum(size for _, size in others))]
        label = explanations.label[0] if isinstance(explanations.label, list) else explanations.label
        baseline = explanations.baseline[0] if isinstance(explanations.baseline, list) else explanations.baseline
        return cls(explanations.scale, label, baseline, steps)

    @property
    def total(self) -> float:
        return self.baseline + sum(size for _, size in self.steps)

    def level_text(self, level: float) -> str:
        """A log is turned back into the target's units."""
        return figure(_exp(level) if self.scale == "log" else level)

    def step_text(self, size: float) -> str:
        if self.scale == "log":
            return f"× {figure(_exp(size))}"
        return f"{'+' if size > 0 else ''}{figure(size, STEP_DIGITS)}"


def _exp(log: float) -> float:
    return math.exp(min(log, LARGEST_LOG))


@router.get("/try")
async def trial_page(request: Request, context: Ctx, ref: str) -> Response:
    """It starts from a typical training row."""
    service = context.service

    def render() -> Response:
        model = service.models.get(ref)
        show = partial(model_tab, request, context, "models/try.html", model.info)
        if len(model.info.inputs) > MOST_INPUTS:
            return show(form=None)
        form = _form(model, request)
        row = {each.name: each.read(form.entries) for each in form.inputs}
        try:
            table = rows.read(service, orjson.dumps([row]), ReadOptions(), model.info.inputs)
            prediction = _prediction(model, table)
        except InvalidInput as problem:
            return show(status=problem.status, form=form.refused(problem), prediction=None)
        reasons = _reasons(model, table)
        return show(form=form, prediction=prediction, level=LEVEL, likeliest=_likeliest(prediction), reasons=reasons)

    return await offload(request, render, context.light)


def _form(model: Model, request: Request) -> Form:
    schema = input_schema(model, with_training_values=True)
    inputs = [_input(model, name, column) for name, column in schema["properties"].items()]
    typical = {each.name: [each.format(_rounded(schema["examples"][0][each.name]))] for each in inputs}
    return Form([Group(inputs)], entries=typical | dict(entries_of(request.query_params)))


def _rounded(value: Label) -> Label:
    if not isinstance(value, float):
        return value
    return int(value) if value.is_integer() else float(f"{value:.{TYPICAL_DIGITS}g}")


def _input(model: Model, name: str, column: Mapping[str, Any]) -> Input:
    info = model.info
    blank = "Missing" if name in info.gaps else ""
    if info.inputs[name] == "boolean":
        return Choice(name, name, placeholder=blank, choices=as_choices(["true", "false"]))
    if info.inputs[name] == "category" and name in info.levels:
        return Choice(name, name, placeholder=blank, choices=as_choices(info.levels[name]))
    ends = " to ".join(map(cell, column.get("x-training-range", ())))
    return Input(name, name, ends and f"Trained on {ends}", placeholder=blank)


def _prediction(model: Model, table: Table) -> Prediction:
    columns = columns_of(model, table)
    plain = PredictOptions(probabilities=model.info.classes is not None, show_levels=True)
    if model.info.interval_methods:
        with suppress(InvalidInput):  # too few rows for an interval; any other refusal comes again below
            return predict(model, columns, plain._replace(interval="prediction", level=LEVEL))
    return predict(model, columns, plain)


def _likeliest(prediction: Prediction) -> list[tuple[Label, float]]:
    if prediction.classes is None or prediction.probabilities is None:
        return []
    shares = zip(prediction.classes, prediction.probabilities[0].tolist(), strict=True)
    return sorted(shares, key=lambda pair: -pair[1])[:CLASSES_SHOWN]


def _reasons(model: Model, table: Table) -> Reasons | None:
    """None for a model whose predictions are no sums, or that kept no summary of its training rows."""
    try:
        return Reasons.of(explain(model, table))
    except InvalidInput, Conflict:
        return None
