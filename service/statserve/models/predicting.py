"""The one prediction path, which every protocol calls."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from statserve.errors import InvalidInput
from statserve.models.model import Model
from statserve.models.preparing import labelled
from statserve.numerics.arrays import Floats
from statserve.preprocessing.schema import complete
from statserve.runtime.control import checkpoint, reserve
from statserve.runtime.threads import blocks, parallel
from statserve.selection.decisions import decide
from statserve.selection.metrics import Metrics, measure
from statserve.settings import limits
from statserve.tables.table import Table
from statserve.values import Note, counted


class PredictOptions(NamedTuple):
    probabilities: bool = False
    interval: Literal["prediction", "confidence"] | None = None
    level: float = 0.95
    threshold: float | None = None


def values_of(model: Model[Any], table: Table, unseen_allowed: bool = False) -> tuple[Floats, list[Note]]:
    schema, n = model.schema, table.frame.height
    reserve(_memory(model, n))
    cells = schema.cells(table)
    if schema.missing != "impute":
        complete(cells, schema.inputs, n, "Fill it in, or fit the model with missing set to impute.")
    values = schema.values(cells)
    return values, schema.unseen(cells, values, unseen_allowed)


def predict(model: Model[Any], values: Floats, ask: PredictOptions) -> dict[str, Any]:
    """`predictions`, and what else was asked for: float arrays, or lists of class labels."""
    classes = model.schema.classes
    if ask.threshold is not None or ask.probabilities or ask.interval:
        _check(model, ask)
    scores = model.score(values)
    flat = scores.values.reshape(-1)
    if not math.isfinite(np.vdot(flat, flat)) and not (finite := np.isfinite(scores.values[:, 0]).all(axis=1)).all():
        detail = f"Row {finite.argmin() + 1:,} is so far from the training rows that its prediction overflows."
        raise InvalidInput("not_finite", detail)
    if classes is None:
        if not ask.interval:
            return {"predictions": flat}
        margin = _margin(model, values, ask)
        return {"predictions": flat, "lower": flat - margin, "upper": flat + margin}
    predictions = model.labels[decide(scores, model.costs, ask.threshold)[:, 0]].tolist()
    if ask.probabilities:
        return {"classes": classes, "probabilities": flat.reshape(len(values), -1), "predictions": predictions}
    return {"predictions": predictions}


def evaluate(model: Model[Any], table: Table, threshold: float | None) -> tuple[Metrics, list[Note]]:
    _check(model, PredictOptions(threshold=threshold))
    reserve(_memory(model, table.frame.height))
    rows, notes = labelled(model.schema, table)
    return measure(model.score(rows.values), rows.y, rows.classes, model.costs, threshold), notes


def neighbors(model: Model[Any], values: Floats) -> list[list[dict[str, Any]]]:
    """For each row, the training rows behind its prediction, nearest first."""
    fitted, terms = model.fitted.neighbors, model.encoding.terms
    if fitted is None or model.rows is None:
        raise InvalidInput("wrong_method", f"Only a knn model has neighbours, and this is {model.info.method['kind']}.")
    total, found = 0, []
    queries = model.encoding.design(values).dense()
    for query in queries:
        checkpoint()
        rows, distances, weights = fitted.index.behind(query, fitted.ks[0], by_distance=fitted.by_distance)
        total += len(rows) * (len(terms) + 4)
        expected = max(total, len(queries) * fitted.ks[0] * (len(terms) + 4))
        limits().check("max_reply_values", expected, "values in the reply", "Send fewer rows.")
        targets = model.labels[fitted.y[rows].astype(np.int64)] if fitted.n_classes else fitted.y[rows]
        columns = (model.rows[rows].astype(np.int64), distances, weights, targets, fitted.X[rows])
        found.append(
            [
                {
                    "row": row,
                    "distance": distance,
                    "weight": weight,
                    "target": y,
                    "values": dict(zip(terms, x, strict=True)),
                }
                for row, distance, weight, y, x in zip(*(column.tolist() for column in columns), strict=True)
            ]
        )
    return found


def _memory(model: Model[Any], n: int) -> int:
    return 8 * n * (2 * len(model.schema.features) + 5 * len(model.schema.classes or [0]))


def _check(model: Model[Any], ask: PredictOptions) -> None:
    K = len(model.schema.classes or ())
    if ask.threshold is not None and K != 2:
        raise InvalidInput(
            "wrong_task", f"threshold is for two classes, and this model has {K or 'none'}. Leave it out."
        )
    if ask.probabilities and not K:
        raise InvalidInput(
            "wrong_task", "A regression has no probabilities. Use predict, or fit with task classification."
        )
    if ask.interval and K:
        raise InvalidInput("wrong_task", "Intervals are for regression. For classes, ask for probabilities.")


def _margin(model: Model[Any], values: Floats, ask: PredictOptions) -> Floats | float:
    """Exact for least squares. Otherwise conformal: the ⌈(n + 1)·level⌉-th least out-of-fold residual."""
    if spread := model.spread:
        pieces = blocks(len(values), 2**20 // len(model.encoding.terms))
        new = ask.interval == "prediction"
        return np.concatenate(
            parallel(
                lambda block: spread.half_width(model.encoding.design(values[block]), ask.level, of_new_row=new), pieces
            )
        )
    if ask.interval == "confidence":
        detail = "Confidence intervals need ols with more rows than terms. Ask for interval=prediction."
        raise InvalidInput("no_interval", detail)
    if model.summary.df_residual == 0 and model.residuals is None:
        raise InvalidInput(
            "no_interval", "The model has as many terms as rows, so its error is unknown. Fit on more rows."
        )
    if model.residuals is None:
        detail = 'This model\'s intervals come from cross-validation, which did not run. Fit it again with "cv": {}.'
        raise InvalidInput("no_interval", detail)
    n = len(model.residuals)
    if (rank := math.ceil((n + 1) * ask.level - 1e-9)) > n:
        detail = f"{counted(n, 'out-of-fold residual')} support a level of at most {n / (n + 1):.5f}. Lower level."
        raise InvalidInput("no_interval", detail)
    return float(model.residuals[max(rank, 1) - 1])
