"""Reports: pages that carry their own style and pictures, so that they can be saved and sent."""

from base64 import b64encode
from collections.abc import Mapping
from typing import Any

from statserve.models.model import Model
from statserve.reports.templating import Picture, environment
from statserve.reports.views import JobView, ModelView
from statserve.storage.datasets import DatasetInfo
from statserve.storage.jobs import Job

Plots = Mapping[str, bytes]  # SVG, by name

_templates = environment()


def model_page(model: Model, dataset: DatasetInfo | None, plots: Plots) -> str:
    return _templates.get_template("model_report.html").render(view=ModelView(model, dataset, _embedded(plots)))


def job_page(job: Job, result: dict[str, Any] | None, plots: Plots) -> str:
    return _templates.get_template("job_report.html").render(view=JobView(job, result, _embedded(plots)))


def _embedded(plots: Plots) -> list[Picture]:
    return [Picture(name, f"data:image/svg+xml;base64,{b64encode(svg).decode()}") for name, svg in plots.items()]
