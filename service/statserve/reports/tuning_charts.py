"""How a model's error and coefficients change with its complexity."""

from dataclasses import replace

import numpy as np

from statserve.errors import InvalidInput
from statserve.models.model import Model
from statserve.models.path_summaries import PathSummary
from statserve.numerics.arrays import Floats
from statserve.reports import charts
from statserve.reports.charts import Chart, Line, Mark, Panel, Points, Rule, colour, spans_decades, style
from statserve.values import listed, quoted

TERMS_NAMED = 8
TERMS_DRAWN = 150
CLASSES_DRAWN = 6
MOST_DOTS = 30
LOG_ERROR_RATIO = 30
STILL_MOVING = 0.002  # of the largest coefficient
FEWEST_POINTS = 10
ROUNDING = 1e-24  # a squared error below this share of the target's mean square is left by arithmetic


def cv_chart(model: Model, axis: str | None = None) -> Chart:
    along_degree = all(len(path.settings) == 1 for path in model.paths)
    paths = model.paths
    if along_degree:
        axis = "degree"
    else:
        axis = _checked_axis(model.chosen_path, axis)
        paths = [_drawn_part(path, axis) for path in paths if axis in _axes(path)]
    x = np.concatenate([_positions(path, axis) for path in paths])
    errors = np.concatenate([_errors(model, path.errors) for path in paths])
    margins = np.concatenate([_errors(model, path.standard_errors) for path in paths])

    marks: list[Mark] = [Line(x, errors, "error ± 1 standard error", margin=margins, dots=len(x) < MOST_DOTS)]
    if len(paths) > 1 and not along_degree:
        marks = [_variant_line(model, path, axis, i) for i, path in enumerate(paths)]
    folding = model.info.metrics.cv
    marks += _choices(x, errors, margins, rule=folding.rule if folding else "min")
    log_y = spans_decades(np.nan_to_num(errors, nan=1).tolist(), LOG_ERROR_RATIO) and bool((errors > margins).all())
    y_label = f"cross-validated {folding.metric if folding else 'error'}"
    panel = Panel(axis, y_label, marks, log_x=_is_log(axis, x), log_y=log_y, whole_x=_is_whole(x))
    return Chart("Choosing the complexity", [panel])


def path_chart(model: Model, axis: str | None = None) -> Chart:
    axis = _checked_axis(model.chosen_path, axis)
    path = _drawn_part(model.chosen_path, axis)
    chosen = path.chosen or 0
    x = _positions(path, axis)
    scaled = _scaled(path)
    # Named by their size in the chosen fit, then by their size anywhere.
    ranked = np.lexsort((-np.abs(scaled).max(axis=(0, 2)), -np.abs(scaled[chosen]).max(axis=1)))[:TERMS_DRAWN]
    named = sorted(ranked[:TERMS_NAMED])
    n_outputs = scaled.shape[2]
    panels = []
    for m in range(min(n_outputs, CLASSES_DRAWN)):
        marks: list[Mark] = [Line(x, scaled[:, j, m], colour=charts.PALE_GREY, width=0.8) for j in ranked[TERMS_NAMED:]]
        marks += [Line(x, scaled[:, j, m], path.terms[j], colour(i)) for i, j in enumerate(named)]
        marks.append(Rule("vertical", x[chosen], "chosen"))
        title = str((model.schema.classes or [])[m]) if n_outputs > 1 else ""
        y_label = "coefficient × the column's sd"
        panels.append(Panel(axis, y_label, marks, title, log_x=_is_log(axis, x), whole_x=_is_whole(x)))
    return Chart("The coefficient path", panels)


def _variant_line(model: Model, path: PathSummary, axis: str, i: int) -> Line:
    complexity = _axes(path)[0]
    others = [charts.setting_label(name, value) for name, value in path.settings[0].items() if name != complexity]
    errors = _errors(model, path.errors)
    margin = _errors(model, path.standard_errors)
    return Line(_positions(path, axis), errors, ", ".join(others), colour(i), style(i), margin=margin)


def _choices(x: Floats, errors: Floats, margins: Floats, rule: str) -> list[Mark]:
    best = int(np.nan_to_num(errors, nan=np.inf).argmin())
    ceiling = errors[best] + np.nan_to_num(margins[best])
    simplest = int(np.argmax(errors <= ceiling))

    def label(name: str, point: int, its_rule: str) -> str:
        return f"{name}: {x[point]:.4g}{' (chosen)' if rule == its_rule else ''}"

    return [
        Points([x[best]], [errors[best]], label("minimum", best, "min"), charts.VERMILION, size=charts.HIGHLIGHT_SIZE),
        Points([x[simplest]], [errors[simplest]], label("1-SE choice", simplest, "1se"), charts.BLACK, "D", size=52),
        Rule("horizontal", ceiling, style=":"),
    ]


def _errors(model: Model, figures: list[float | None]) -> Floats:
    errors = np.array(figures, dtype=float)
    y = model.diagnostics.y
    least = ROUNDING * np.mean(y**2) if y.size else 0.0
    return np.where(errors < least, 0, errors)


def _axes(path: PathSummary) -> list[str]:
    """The complexity that was tuned, and then its other measures."""
    return list(dict.fromkeys([next(reversed(path.settings[0]), "degree"), *path.measures]))


def _checked_axis(path: PathSummary, asked: str | None) -> str:
    axes = _axes(path)
    if asked is not None and asked not in axes:
        raise InvalidInput("unknown_axis", f"This model's path has no {quoted(asked)}. It has {listed(axes)}.")
    return asked or axes[0]


def _positions(path: PathSummary, axis: str) -> Floats:
    if axis != _axes(path)[0] and axis in path.measures:
        return np.array(path.measures[axis], dtype=float)
    values = [setting.get(axis) for setting in path.settings]
    return np.array([value if isinstance(value, int | float) else 1 for value in values], dtype=float)


def _is_log(axis: str, x: Floats) -> bool:
    return axis not in ("df", "fraction", "bound", "size", "components") and spans_decades(x.tolist())


def _is_whole(x: Floats) -> bool:
    return bool(np.array_equal(x, x.round()) and np.ptp(x) > 1)


def _scaled(path: PathSummary) -> Floats:
    """Each coefficient times its column's sd."""
    assert path.estimates is not None
    assert path.scales is not None
    return path.estimates[:, 1:] * path.scales[:, np.newaxis]


def _drawn_part(path: PathSummary, axis: str) -> PathSummary:
    """A grid of λ runs on far below where the fit stops changing, which would take up most of the axis."""
    if path.estimates is None or axis != "lambda":
        return path
    scaled = _scaled(path)
    is_moving = np.abs(scaled - scaled[-1]).max(axis=(1, 2)) > STILL_MOVING * np.abs(scaled).max()
    best = np.nan_to_num(np.array(path.errors, dtype=float), nan=np.inf).argmin()
    shown = slice(max(int(is_moving.sum()), int(best), path.chosen or 0, FEWEST_POINTS) + 1)
    return replace(
        path,
        settings=path.settings[shown],
        estimates=path.estimates[shown],
        errors=path.errors[shown],
        standard_errors=path.standard_errors[shown],
        measures={name: values[shown] for name, values in path.measures.items()},
    )
