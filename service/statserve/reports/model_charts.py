"""The pictures of a model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from statserve.models.model import Model
from statserve.models.path_summaries import PathSummary
from statserve.numerics.arrays import Floats
from statserve.reports.charts import (
    BLACK,
    GREY,
    VERMILION,
    Chart,
    Field,
    Line,
    Mark,
    Panel,
    Points,
    Rule,
    colour,
    spans_decades,
    style,
)

CLASSES_SHOWN = 8
TERMS_NAMED = 8
_SHAPES = "o^sDvP*X"


def fit(model: Model) -> Chart:
    inputs, y, schema = _inputs(model), model.diagnostics.input_y, model.schema
    if inputs.shape[1] == 2:
        xs, ys, values = _surface(inputs, 80)
        field = Field(
            xs, ys, model.pipeline.score(values).values.reshape(len(ys), len(xs)), label=f"predicted {schema.target}"
        )
        rows = Points(inputs[:, 0], inputs[:, 1], colour=BLACK, size=8)
        return Chart(
            "The fitted surface, and the training rows", [Panel(schema.names[0], schema.names[1], [field, rows])]
        )
    xs = _span(inputs[:, 0], 400, 0.01)
    scores = model.pipeline.score(xs[:, np.newaxis]).values[:, 0]
    if not schema.classes:
        marks: list[Mark] = [
            Points(inputs[:, 0], y, "training rows", GREY),
            Line(xs, scores[:, 0], "fit", VERMILION, width=2.2),
        ]
        return Chart("The fitted curve", [Panel(schema.names[0], schema.target, marks)])
    marks = [Line(xs, scores[:, k], label, colour(k)) for k, label in _classes(model)]
    if len(schema.classes) == 2:
        marks.append(Points(inputs[:, 0], y, "training rows", GREY))
    return Chart("The fitted probabilities", [Panel(schema.names[0], f"probability of {schema.target}", marks)])


def boundary(model: Model) -> Chart:
    inputs, classes = _inputs(model), model.schema.classes or []
    xs, ys, values = _surface(inputs, 300)
    decided = model.decision.decide(model.pipeline.score(values)).reshape(len(ys), len(xs))
    marks: list[Mark] = [Field(xs, ys, decided, [colour(k) for k in range(len(classes))])]
    for k, label in enumerate(classes[:32]):
        own = inputs[model.diagnostics.input_y == k]
        marks.append(Points(own[:, 0], own[:, 1], str(label), colour(k), _SHAPES[(k + k // 8) % 8], 20))
    first, second = model.schema.names
    return Chart(f"Predicted {model.schema.target}, and the training rows", [Panel(first, second, marks)])


def cv(model: Model) -> Chart:
    legs, folding = model.paths, model.info.metrics.cv
    along_degree = all(len(leg.settings) == 1 for leg in legs)
    axis = "degree" if along_degree else _axis(legs[0])
    legs = list(map(_without_flat_end, legs))
    xs = [[_position(setting, axis) for setting in leg.settings] for leg in legs]
    x, error, se = (
        np.array([value for part in parts for value in part], dtype=float)
        for parts in (xs, [leg.errors for leg in legs], [leg.standard_errors for leg in legs])
    )
    marks: list[Mark] = [Line(x, error, "error ± 1 standard error", margin=se, dots=len(x) < 30)]
    if len(legs) > 1 and not along_degree:
        marks = [
            Line(
                own,
                leg.errors,
                f"degree {leg.settings[0].get('degree')}",
                colour(i),
                style(i),
                margin=leg.standard_errors,
            )
            for i, (own, leg) in enumerate(zip(xs, legs, strict=True))
        ]
    best = int(np.nan_to_num(error, nan=np.inf).argmin())
    simplest = int(np.argmax(error <= error[best] + np.nan_to_num(se[best])))
    chosen = {"min": ("", " (chosen)"), "1se": (" (chosen)", "")}[folding.rule if folding else "min"]
    marks += [
        Points([x[best]], [error[best]], f"minimum: {x[best]:.4g}{chosen[1]}", VERMILION, size=70),
        Points([x[simplest]], [error[simplest]], f"1-SE choice: {x[simplest]:.4g}{chosen[0]}", BLACK, "D", 52),
        Rule("horizontal", error[best] + np.nan_to_num(se[best]), style=":"),
    ]
    y_label = f"cross-validated {folding.metric if folding else 'error'}"
    log_y = spans_decades(np.nan_to_num(error, nan=1).tolist(), 30) and bool((error > se).all())
    panel = Panel(
        axis, y_label, marks, log_x=spans_decades(x.tolist()), log_y=log_y, whole_x=axis in ("k", "size", "degree")
    )
    return Chart("Choosing the complexity", [panel])


def path(model: Model) -> Chart:
    leg = _without_flat_end(model.chosen_path)
    axis = _axis(leg)
    x = [_position(setting, axis) for setting in leg.settings]
    scaled = _scaled(leg)
    # Named by their size in the chosen fit, then by their size anywhere.
    ranked = np.lexsort((-np.abs(scaled).max(axis=(0, 2)), -np.abs(scaled[leg.chosen]).max(axis=1)))[:150]
    panels = []
    for m in range(min(scaled.shape[2], 6)):
        marks: list[Mark] = [Line(x, scaled[:, j, m], colour="#cccccc", width=0.8) for j in ranked[TERMS_NAMED:]]
        marks += [Line(x, scaled[:, j, m], leg.terms[j], colour(i)) for i, j in enumerate(sorted(ranked[:TERMS_NAMED]))]
        marks.append(Rule("vertical", x[leg.chosen or 0], "chosen"))
        title = str((model.schema.classes or [])[m]) if scaled.shape[2] > 1 else ""
        panels.append(
            Panel(axis, "coefficient × the column's sd", marks, title, spans_decades(x), whole_x=axis == "size")
        )
    return Chart("The coefficient path", panels)


def residuals(model: Model) -> Chart:
    diagnostics, target = model.diagnostics, model.schema.target
    predicted = diagnostics.predictions
    marks: list[Mark] = [Rule("horizontal", 0, colour=BLACK), Points(predicted, diagnostics.y - predicted)]
    return Chart(
        f"Residuals of the {diagnostics.part} rows", [Panel(f"predicted {target}", "observed − predicted", marks)]
    )


def roc(model: Model) -> Chart:
    marks: list[Mark] = [Line([0, 1], [0, 1], colour=GREY, style=":", width=1)]
    labels = dict(_classes(model))
    for curves in model.diagnostics.curves:
        area = "" if curves.auc is None else f" (AUC {curves.auc:.3f})"
        marks.append(Line(curves.roc[0], curves.roc[1], f"{labels.get(curves.k, '')[:36]}{area}", colour(curves.k)))
    return Chart(
        f"ROC of the {model.diagnostics.part} rows", [Panel("false positive rate", "true positive rate", marks)]
    )


def calibration(model: Model) -> Chart:
    marks: list[Mark] = [Line([0, 1], [0, 1], "perfect", GREY, ":", 1)]
    labels = dict(_classes(model))
    for curves in model.diagnostics.curves:
        predicted, observed, _ = curves.calibration
        marks.append(Line(predicted, observed, labels.get(curves.k, ""), colour(curves.k), dots=True))
    panel = Panel("predicted probability", "observed share", marks)
    return Chart(f"Calibration on the {model.diagnostics.part} rows", [panel])


_CHARTS: dict[str, Callable[[Model], Chart]] = {
    chart.__name__: chart for chart in (fit, boundary, cv, path, residuals, roc, calibration)
}


def model_chart(model: Model, name: str) -> Chart:
    return replace(_CHARTS[name](model), subject=f"{model.info.method['kind']}, predicting {model.info.target}")


def _scaled(leg: PathSummary) -> Floats:
    """Each coefficient times its column's sd."""
    assert leg.estimates is not None
    assert leg.scales is not None
    return leg.estimates[:, 1:] * leg.scales[:, np.newaxis]


def _without_flat_end(leg: PathSummary) -> PathSummary:
    """A grid of λ runs on far below where the fit stops changing, which would take up most of the axis."""
    if leg.estimates is None or _axis(leg) != "lambda":
        return leg
    scaled = _scaled(leg)
    moving = np.abs(scaled - scaled[-1]).max(axis=(1, 2)) > 0.002 * np.abs(scaled).max()
    best = np.nan_to_num(np.array(leg.errors, dtype=float), nan=np.inf).argmin()
    shown = slice(max(int(moving.sum()), int(best), leg.chosen or 0, 10) + 1)
    return replace(
        leg,
        settings=leg.settings[shown],
        estimates=leg.estimates[shown],
        errors=leg.errors[shown],
        standard_errors=leg.standard_errors[shown],
    )


def _classes(model: Model) -> list[tuple[int, str]]:
    """Of two, only the second."""
    classes = list(enumerate(map(str, model.schema.classes or ())))
    return classes[1:] if len(classes) == 2 else classes[:CLASSES_SHOWN]


def _axis(leg: PathSummary) -> str:
    return next(reversed(leg.settings[0]), "degree")


def _position(setting: dict[str, Any], axis: str) -> float:
    value = setting.get(axis)
    return float(value) if isinstance(value, int | float) else 1.0


def _inputs(model: Model) -> Floats:
    assert model.diagnostics.inputs is not None
    return model.diagnostics.inputs


def _span(values: Floats, count: int, margin: float) -> Floats:
    room = margin * np.ptp(values) or max(0.5, 1e-3 * abs(values[0]))
    return np.linspace(values.min() - room, values.max() + room, count)


def _surface(inputs: Floats, count: int) -> tuple[Floats, Floats, Floats]:
    xs, ys = _span(inputs[:, 0], count, 0.04), _span(inputs[:, 1], count, 0.04)
    return xs, ys, np.stack(np.meshgrid(xs, ys), axis=2).reshape(-1, 2)
