"""Self-contained HTML pages. Autoescaping keeps users' names text."""

import json
from base64 import b64encode
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from statserve.models.model import Model
from statserve.reports.charts import Chart, method_label
from statserve.reports.sheets import result_frame
from statserve.storage.datasets import DatasetInfo
from statserve.storage.jobs import UNFINISHED, Job

ROWS_SHOWN = 300

Drawn = list[tuple[Chart, bytes]]


def _figure(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value + 0:.4g}"
    return "" if value is None else f"{value:,}" if type(value) is int else str(value)


_templates = Environment(
    loader=PackageLoader("statserve.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "figure": _figure,
    "svg": lambda picture: f"data:image/svg+xml;base64,{b64encode(picture).decode()}",
}
_templates.globals["ROWS_SHOWN"] = ROWS_SHOWN


def model_page(model: Model[Any], dataset: DatasetInfo | None, plots: Drawn) -> str:
    info = model.info
    parts = {"training": info.metrics.train, "cross-validated": info.metrics.cv, "test": info.metrics.test}
    measured = {name: metrics.model_dump() for name, metrics in parts.items() if metrics}
    figures = [name for name, value in measured["training"].items() if not isinstance(value, list)]
    defaults = {"degree": 1, "standardize": True, "intercept": True, "weighting": "uniform", "metric": "euclidean"}
    shown = {name: value for name, value in info.method.items() if value is not None and value != defaults.get(name)}
    columns = [column for column in dataset.columns if column.name in model.schema.types] if dataset else []
    return _templates.get_template("model.html").render(
        info=info,
        method=method_label(shown),
        dataset=dataset,
        errors=[{"rows": name} | {figure: metrics[figure] for figure in figures} for name, metrics in measured.items()],
        confusion=next((each for each in reversed(measured.items()) if "confusion" in each[1]), None),
        terms=[term.model_dump() for term in model.summary.terms],
        baselines=_baselines(model),
        fit=model.summary.model_dump(exclude={"terms", "singular_values", "shrinkage"}, exclude_none=True),
        columns=[column.model_dump(exclude={"identifier", "levels"}) for column in columns],
        plots=plots,
    )


def _baselines(model: Model[Any]) -> list[str]:
    """The levels that have no term, and that the others are measured from."""
    terms = {term.term for term in model.summary.terms}
    named = (f"{feature.name}[{level}]" for feature in model.schema.features for level in feature.levels or ())
    return [name for name in named if name not in terms]


def job_page(job: Job, spec: Any, result: dict[str, Any] | None, plots: Drawn) -> str:
    return _templates.get_template("job.html").render(
        job=job,
        unfinished=job.status in UNFINISHED,
        spec=_outline(spec or {})[:20_000],
        notes=result["notes"] if result else [],
        baseline=result and result.get("baseline"),
        rows=_with_errors(result_frame(result).to_dicts()) if result else [],
        plots=plots,
    )


def _outline(spec: dict[str, Any]) -> str:
    """As JSON, a field to a line."""
    fields = (f"  {json.dumps(name)}: {json.dumps(value, ensure_ascii=False)}" for name, value in spec.items())
    return "{\n" + ",\n".join(fields) + "\n}"


def _with_errors(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each standard error goes into its figure's cell, as (figure, error)."""
    return [
        {
            name: (value, row[f"{name}_se"]) if row.get(f"{name}_se") else value
            for name, value in row.items()
            if not name.endswith("_se")
        }
        for row in rows
    ]
