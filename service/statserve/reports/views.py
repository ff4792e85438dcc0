"""What the page and the report of a model or a job show, ready for their templates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from statserve.errors import Problem
from statserve.insights.challenging import CLEAR_LEAD
from statserve.insights.thresholds import thresholds
from statserve.models.info import ModelInfo
from statserve.models.model import Model
from statserve.models.specs import as_written
from statserve.reports.cards import model_title
from statserve.reports.glossary import method_name
from statserve.reports.sheets import result_frame
from statserve.reports.sweeps import SCENARIO
from statserve.reports.templating import Picture, Row, settings_of, with_errors
from statserve.reports.verdict import Verdict, honest_metrics, verdict
from statserve.selection.metrics import ClassMetrics
from statserve.storage.datasets import DatasetInfo
from statserve.storage.jobs import UNFINISHED, Job

MOST_CLASSES_SHOWN = 20
ROBUST_ERRORS_DIFFER = "robust_errors_differ"

_ERRORS = ("n", "rmse", "mae", "r2", "mse", "deviance", "error_rate", "auc", "brier", "log_loss")
_EFFECT_PLOTS = ("effects", "importance", "fit", "boundary")
_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_TRADE_OFFS = ("threshold", "precision", "recall", "false_positive_rate", "cost")
_CLASSICAL = ("std_error", "statistic", "p_value", "lower", "upper")
_ROBUST = ("robust_std_error", "robust_p_value")
_TUNING_PLOTS = ("cv", "path")


@dataclass(frozen=True)
class ModelView:
    """`dataset` is None once it has been deleted."""

    model: Model
    dataset: DatasetInfo | None
    pictures: Sequence[Picture]

    @property
    def info(self) -> ModelInfo:
        return self.model.info

    @property
    def title(self) -> str:
        return model_title(self.info)

    @property
    def verdict(self) -> Verdict:
        return verdict(self.info)

    @property
    def errors(self) -> list[Row]:
        metrics = self.info.metrics
        parts = {"Test": metrics.test, "Cross-validated": metrics.cv, "Training": metrics.train}
        rows = {part: with_errors(each.model_dump()) for part, each in parts.items() if each}
        # With no costs stated, the cost is the error rate again.
        names = (*_ERRORS, "cost") if self.has_costs else _ERRORS
        return [{"rows": part} | {name: row.get(name) for name in names} for part, row in rows.items()]

    @property
    def has_costs(self) -> bool:
        return bool(self.info.spec and self.info.spec.costs)

    @property
    def confusion(self) -> tuple[str, ClassMetrics] | None:
        part, metrics = honest_metrics(self.info)
        if isinstance(metrics, ClassMetrics) and len(metrics.classes) <= MOST_CLASSES_SHOWN:
            return part, metrics
        return None

    @property
    def thresholds(self) -> list[Row]:
        """A few round ones, for a model of two classes that was scored on held-out rows."""
        try:
            rows = thresholds(self.model).rows
        except Problem:
            return []
        shown = (row.model_dump() for row in rows if round(row.threshold, 6) in _THRESHOLDS)
        return [{name: row[name] for name in _TRADE_OFFS} for row in shown]

    @property
    def effect_pictures(self) -> list[Picture]:
        return [picture for name in _EFFECT_PLOTS for picture in self.pictures if picture.name == name]

    @property
    def tuning_pictures(self) -> list[Picture]:
        return [picture for picture in self.pictures if picture.name in _TUNING_PLOTS]

    @property
    def diagnostic_pictures(self) -> list[Picture]:
        return [picture for picture in self.pictures if picture.name not in _EFFECT_PLOTS + _TUNING_PLOTS]

    @property
    def is_on_log_scale(self) -> bool:
        if self.info.method.get("link") == "log":
            return True
        spec = self.info.spec
        return spec is not None and (spec.transform == "log" or spec.family in ("poisson", "gamma", "tweedie"))

    @property
    def leads_with_robust_errors(self) -> bool:
        return any(note.code == ROBUST_ERRORS_DIFFER for note in self.info.notes)

    @cached_property
    def coefficients(self) -> list[Row]:
        """Those that are not zero."""
        errors = _ROBUST + _CLASSICAL if self.leads_with_robust_errors else _CLASSICAL + _ROBUST
        names = ("term", "class", "estimate", *errors, "standardized", "vif")
        rows = (term.model_dump() for term in self.model.summary.terms if term.estimate != 0)
        return [{name: row[name] for name in names} for row in rows]

    @property
    def n_zero_coefficients(self) -> int:
        return len(self.model.summary.terms) - len(self.coefficients)

    @property
    def term_tests(self) -> list[Row]:
        return [test.model_dump() for test in self.model.summary.term_tests or ()]

    @property
    def request(self) -> Row | None:
        return as_written(self.info.spec) if self.info.spec else None

    @property
    def fit_figures(self) -> Row:
        figures = self.model.summary.model_dump()
        return {name: value for name, value in figures.items() if isinstance(value, int | float)}

    @property
    def baselines(self) -> list[str]:
        """The levels that have no term, and that the others are measured from."""
        terms = {term.term for term in self.model.summary.terms}
        names = (f"{column}[{level}]" for column, levels in self.info.levels.items() for level in levels)
        return [name for name in names if name not in terms] if terms else []

    @property
    def columns(self) -> list[Row]:
        columns = self.dataset.columns if self.dataset else []
        used = [column for column in columns if column.name in self.info.inputs or column.name == self.info.target]
        return [column.model_dump(include={"name", "type", "missing", "mean", "sd", "min", "max"}) for column in used]


@dataclass(frozen=True)
class JobView:
    """`result` is that of a simulation or comparison that has succeeded."""

    job: Job
    result: dict[str, Any] | None
    pictures: Sequence[Picture]

    @property
    def title(self) -> str:
        return job_title(self.job)

    @property
    def is_unfinished(self) -> bool:
        return self.job.status in UNFINISHED

    @property
    def has_close_second(self) -> bool:
        """Whether a comparison's winner may lead by chance."""
        runners_up = self.result["rows"][1:2] if self.result else []
        return any(
            row["difference"] is not None and row["difference"] <= CLEAR_LEAD * (row["se"]["difference"] or 0)
            for row in runners_up
        )

    @property
    def rows(self) -> list[Row]:
        if self.result is None:
            return []
        if self.job.kind == "comparison":
            return [with_errors(_ranked(row)) for row in self.result["rows"]]
        frame = result_frame(self.result)
        constant = [name for name in SCENARIO if name in frame.columns and frame[name].n_unique() == 1]
        rows = frame.drop(constant).to_dicts()  # the plots' heading has those
        return [with_errors(row | {"method": method_name(row["method"]).capitalize()}) for row in rows]


def _ranked(row: Row) -> Row:
    """A comparison's row, with the figures that decide it. Its CSV has them all."""
    entry = method_name(row["method"]["kind"]).capitalize()
    if settings := settings_of(row["method"]):
        entry = f"{entry}: {settings}"
    if row.get("tuned"):
        entry += ", tuned"
    figures = {"rank": row["rank"], "model": row.get("name") or row.get("ref"), "method": entry}
    for name, error in row["se"].items():
        figures |= {name: row[name], f"{name}_se": error}
    tested = {f"test_{name}": row["test"].get(name) for name in ("rmse", "error_rate", "auc") if row.get("test")}
    return figures | {"rmse": row.get("rmse")} | tested


def job_title(job: Job) -> str:
    if job.name:
        return job.name
    spec = job.spec
    match job.kind:
        case "fit":
            return f"Fitting {spec['target']}"
        case "comparison":
            return f"Comparing methods for {spec['target']}" if spec.get("target") else "Comparing models"
    return "Simulation"
