"""A model's predictions over its one or two inputs, and how its scored rows came out."""

from collections.abc import Callable

import numpy as np

from statserve.methods.paths import Scores
from statserve.models.diagnostics import CLASSES_CURVED
from statserve.models.model import Model
from statserve.numerics.arrays import Floats
from statserve.reports import charts
from statserve.reports.charts import Chart, Field, Line, Mark, Panel, Points, Rule, colour
from statserve.reports.grids import Grid, span
from statserve.runtime.control import checkpoint
from statserve.runtime.threads import blocks

CURVE_POINTS = 400
SURFACE_SIDE = 80
BOUNDARY_SIDE = 300
COARSEST_SIDE = 40
GRID_SCORES = 2**24  # in all; a grid for very many classes is coarser
BLOCK_SCORES = 2**18
CLASSES_MARKED = 32
LABEL_LETTERS = 36
ROUNDING = 1e-12  # a residual below this share of the target's size is left by arithmetic


def fit_chart(model: Model) -> Chart:
    inputs, y = _training_sample(model)
    schema = model.schema
    per_exposure = f" for one unit of {schema.exposure}" if schema.exposure else ""
    if inputs.shape[1] == 2:
        grid = Grid.over(inputs, SURFACE_SIDE, margin=0.04)
        heights = grid.shaped(_over(model, grid.points, lambda scores: scores.values[:, 0, 0]))
        surface = Field(grid.x, grid.y, heights, label=f"predicted {schema.target}{per_exposure}")
        rows = Points(inputs[:, 0], inputs[:, 1], colour=charts.BLACK, size=8)
        return Chart("The fitted surface, and the training rows", [_over_inputs(model, [surface, rows])])

    x = span(inputs[:, 0], CURVE_POINTS, margin=0.01)
    curves = _over(model, x[:, np.newaxis], lambda scores: scores.values[:, 0, :CLASSES_CURVED])
    rows = Points(inputs[:, 0], y, "training rows", charts.GREY)
    if not schema.classes:
        curve = Line(x, curves[:, 0], f"fit{per_exposure}", charts.VERMILION, width=2.2)
        return Chart("The fitted curve", [_over_inputs(model, [rows, curve], schema.target)])
    marks: list[Mark] = [Line(x, curves[:, k], _label(model, k), colour(k)) for k in _classes_drawn(model)]
    if len(schema.classes) == 2:
        marks.append(rows)
    return Chart("The fitted probabilities", [_over_inputs(model, marks, f"probability of {schema.target}")])


def boundary_chart(model: Model) -> Chart:
    inputs, y = _training_sample(model)
    n_classes = model.family.n_classes
    side = int(np.clip((GRID_SCORES / n_classes) ** 0.5, COARSEST_SIDE, BOUNDARY_SIDE))
    grid = Grid.over(inputs, side, margin=0.04)
    decided = grid.shaped(_over(model, grid.points, lambda scores: model.decision.decide(scores)[:, 0]))
    marks: list[Mark] = [Field(grid.x, grid.y, decided, [colour(k) for k in range(n_classes)])]
    for k in range(min(n_classes, CLASSES_MARKED)):
        members = inputs[y == k]
        marks.append(Points(members[:, 0], members[:, 1], _label(model, k), colour(k), charts.shape(k), size=20))
    return Chart(f"Predicted {model.schema.target}, and the training rows", [_over_inputs(model, marks)])


def residuals_chart(model: Model) -> Chart:
    diagnostics = model.diagnostics
    residuals = diagnostics.y - diagnostics.predictions
    is_exact = np.abs(residuals).max() <= ROUNDING * np.abs(diagnostics.y).max()
    points = Points(diagnostics.predictions, np.zeros_like(residuals) if is_exact else residuals)
    marks: list[Mark] = [Rule("horizontal", 0, colour=charts.BLACK), points]
    panel = Panel(f"predicted {model.schema.target}", "observed − predicted", marks)
    footnote = "Every residual is 0, to within rounding." if is_exact else ""
    return Chart(f"Residuals of the {diagnostics.part} rows", [panel], footnote=footnote)


def roc_chart(model: Model) -> Chart:
    marks: list[Mark] = [Line([0, 1], [0, 1], colour=charts.GREY, style=":", width=1)]
    for curves in model.diagnostics.curves:
        area = "" if curves.auc is None else f" (AUC {curves.auc:.3f})"
        false_rate, true_rate = curves.roc
        marks.append(Line(false_rate, true_rate, _label(model, curves.k) + area, colour(curves.k)))
    panel = Panel("false positive rate", "true positive rate", marks)
    return Chart(f"ROC of the {_scored_rows(model)}, {_about(model)}", [panel])


def calibration_chart(model: Model) -> Chart:
    """The bins hold about equal numbers of rows, unless many share one probability."""
    all_curves = model.diagnostics.curves
    top = max(curves.calibration[:2].max() for curves in all_curves)
    marks: list[Mark] = [Line([0, top], [0, top], "perfect", charts.GREY, ":", width=1)]
    for curves in all_curves:
        predicted, observed, counts = curves.calibration
        margin = 2 * np.sqrt(observed * (1 - observed) / counts) if len(all_curves) == 1 else None
        marks.append(Line(predicted, observed, _label(model, curves.k), colour(curves.k), margin=margin, dots=True))
    sizes = np.concatenate([curves.calibration[2] for curves in all_curves]).astype(np.int64)
    if len(all_curves) == 1 and np.ptp(sizes) > 1:
        footnote = f"Rows in each bin, from the left: {'; '.join(f'{size:,}' for size in sizes)}."
    else:
        ends = " to ".join(f"{size:,}" for size in sorted({sizes.min(), sizes.max()}))
        footnote = f"Each point is a bin of {ends} rows."
    if len(all_curves) == 1:
        footnote += " The band is ± 2 standard errors."
    panel = Panel("predicted probability", "observed share", marks)
    return Chart(f"Calibration on the {_scored_rows(model)}, {_about(model)}", [panel], footnote=footnote)


def _over(model: Model, points: Floats, kept: Callable[[Scores], np.ndarray]) -> np.ndarray:
    """A block at a time, so that no more than a block's probabilities are ever held."""
    parts = []
    for block in blocks(len(points), BLOCK_SCORES // max(model.family.n_classes, 1) + 1):
        checkpoint()
        parts.append(kept(model.pipeline.score(points[block])).copy())
    return np.concatenate(parts)


def _over_inputs(model: Model, marks: list[Mark], y_label: str | None = None) -> Panel:
    first = model.schema.features[0]
    last = model.schema.features[-1]
    y_dates = y_label is None and last.type == "date"
    return Panel(first.name, y_label or last.name, marks, x_dates=first.type == "date", y_dates=y_dates)


def _training_sample(model: Model) -> tuple[Floats, Floats]:
    assert model.diagnostics.inputs is not None
    assert model.diagnostics.input_y is not None
    return model.diagnostics.inputs, model.diagnostics.input_y


def _classes_drawn(model: Model) -> range:
    n_classes = model.family.n_classes
    return range(1, 2) if n_classes == 2 else range(min(n_classes, CLASSES_CURVED))


def _label(model: Model, k: int) -> str:
    return str((model.schema.classes or [])[k])[:LABEL_LETTERS]


def _scored_rows(model: Model) -> str:
    return f"{model.diagnostics.curves[0].calibration[2].sum():,.0f} {model.diagnostics.part} rows"


def _about(model: Model) -> str:
    if model.family.n_classes == 2:
        return f"with {model.schema.target} = {_label(model, 1)} as positive"
    return "each class against the rest"
