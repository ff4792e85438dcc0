"""Explaining rows and checking them for drift."""

from statserve.insights import drift as drifting
from statserve.insights.attribution import attribution_of
from statserve.insights.explaining import Explanation, check_explainable, explain_values, joined
from statserve.insights.results import Drift, Explanations
from statserve.models.model import Model
from statserve.models.predicting import Prediction, PredictOptions
from statserve.numerics.arrays import Floats
from statserve.operations.predicting import BLOCK_BYTES, columns_of, memory_held, predict, row_bytes
from statserve.preprocessing.inputs import InputColumns
from statserve.runtime.control import checkpoint, reserve
from statserve.runtime.threads import blocks
from statserve.tables.table import Table
from statserve.values import Label

COPIES_OF_CONTRIBUTIONS = 3


def explain(model: Model, table: Table, label: str | None = None) -> Explanations:
    """For a page, which shows a few rows."""
    options = PredictOptions(show_levels=True)
    prediction, explanation = explain_columns(model, columns_of(model, table), options, label)
    return Explanations(
        model=prediction.model,
        scale=explanation.scale,
        label=explanation.label,
        baseline=explanation.baseline if isinstance(explanation.baseline, float) else list(explanation.baseline),
        contributions=dict(zip(explanation.names, explanation.contributions.tolist(), strict=True)),
        predictions=list(prediction.predictions),
        notes=table.notes + prediction.notes,
    )


def drift(model: Model, table: Table, label: str | None = None) -> Drift:
    return drifting.drift(model, columns_of(model, table), label)


def n_contributions(model: Model) -> int:
    """For each row. A model that cannot be explained is refused."""
    check_explainable(model)
    return len(attribution_of(model).groups) + (model.schema.exposure is not None)


def explain_columns(
    model: Model, columns: InputColumns, options: PredictOptions, label: str | None
) -> tuple[Prediction, Explanation]:
    """The rows are predicted first, so that they are refused and noted just as `predict` would."""
    width = n_contributions(model)
    prediction = predict(model, columns, options)
    block_rows = BLOCK_BYTES // (COPIES_OF_CONTRIBUTIONS * row_bytes(model) * model.family.outputs) + 1
    if columns.n <= block_rows:
        return prediction, _explain_block(model, columns, label, prediction.predictions)
    reserve(memory_held(columns, width))
    parts = []
    for rows in blocks(columns.n, block_rows):
        checkpoint()
        parts.append(_explain_block(model, columns.part(rows), label, prediction.predictions[rows]))
    return prediction, joined(parts)


def _explain_block(
    model: Model, columns: InputColumns, label: str | None, predicted: list[Label] | Floats
) -> Explanation:
    return explain_values(model, model.schema.values(columns), model.schema.exposures(columns), label, predicted)
