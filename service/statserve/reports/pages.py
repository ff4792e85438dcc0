"""Reports: pages that carry their own style and pictures, so that they can be saved and sent."""

from base64 import b64encode
from typing import Any

from statserve.models.model import Model
from statserve.reports.charts import Chart
from statserve.reports.templating import Picture, environment
from statserve.reports.views import JobView, ModelView
from statserve.storage.datasets import DatasetInfo
from statserve.storage.jobs import Job

Drawn = list[tuple[Chart, bytes]]

_templates = environment()


def model_page(model: Model, dataset: DatasetInfo | None, plots: Drawn) -> str:
    """`plots` are in the order of the model's own list."""
    pictures = [_embedded(name, svg) for name, (_, svg) in zip(model.info.plots, plots, strict=True)]
    return _templates.get_template("model_report.html").render(view=ModelView(model, dataset, pictures))


def job_page(job: Job, spec: Any, result: dict[str, Any] | None, plots: Drawn) -> str:
    pictures = [_embedded("plot", svg) for _, svg in plots]
    return _templates.get_template("job_report.html").render(view=JobView(job, result, pictures))


def _embedded(name: str, svg: bytes) -> Picture:
    return Picture(name, f"data:image/svg+xml;base64,{b64encode(svg).decode()}")
