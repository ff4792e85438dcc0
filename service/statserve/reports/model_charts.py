"""The pictures of a model, by name."""

from collections.abc import Callable
from dataclasses import replace

from statserve.errors import InvalidInput, NotFound
from statserve.models.model import Model
from statserve.reports import effect_charts, fit_charts, tuning_charts
from statserve.reports.charts import Chart
from statserve.reports.glossary import method_name
from statserve.values import listed, quoted

_ALONG_A_PATH: dict[str, Callable[[Model, str | None], Chart]] = {
    "cv": tuning_charts.cv_chart,
    "path": tuning_charts.path_chart,
}
_OTHERS: dict[str, Callable[[Model], Chart]] = {
    "importance": effect_charts.importance_chart,
    "effects": effect_charts.effects_chart,
    "fit": fit_charts.fit_chart,
    "boundary": fit_charts.boundary_chart,
    "residuals": fit_charts.residuals_chart,
    "roc": fit_charts.roc_chart,
    "calibration": fit_charts.calibration_chart,
}


def model_chart(model: Model, name: str, axis: str | None = None) -> Chart:
    """`axis` is what `cv` or `path` should be drawn against, such as df."""
    if name not in model.plots:
        detail = f"This model has no plot {quoted(name)}. It has {listed(model.plots) or 'none'}."
        raise NotFound("unknown_plot", detail)
    if name in _ALONG_A_PATH:
        chart = _ALONG_A_PATH[name](model, axis)
    elif axis is None:
        chart = _OTHERS[name](model)
    else:
        raise InvalidInput("unknown_axis", f"x is for the plots {listed(_ALONG_A_PATH)}. Leave it out.")
    return replace(chart, subject=f"{method_name(str(model.info.method['kind']))}, predicting {model.info.target}")
