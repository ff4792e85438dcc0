"""The forms that fit a model and compare methods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from statserve.reports.glossary import heading
from statserve.storage.datasets import DatasetInfo
from statserve.web.forms.form import Form, Group, Json
from statserve.web.forms.inputs import Checks, Choice, Costs, Definitions, Flag, Input, Lines, Numbers, as_choices
from statserve.web.forms.methods import MethodInput, MethodList

MOST_COSTED_CLASSES = 12

_AUTOMATIC = "Automatic"
_SETTINGS = "A setting left blank is tuned by cross-validation. So is a list, such as 1, 5, 20."
_TEST_KINDS = {"fraction", "where", "dataset"}


@dataclass(frozen=True)
class TrainingForm(Form):
    def spec(self) -> Json:
        spec = super().spec()
        if not _TEST_KINDS & spec.get("test", {}).keys():
            spec.pop("test", None)
        # A model's page opens with its error on fresh rows, so even a method with nothing to tune is cross-validated.
        return {"cv": {}} | spec


def fit_form(dataset: DatasetInfo, others: Sequence[DatasetInfo], spec: Mapping[str, Any]) -> TrainingForm:
    basics = [
        MethodInput("method", "Method", _SETTINGS),
        Input("name", "Name", "To find the model by, later."),
    ]
    return TrainingForm.showing(
        [Group(basics), *_options(dataset, others, spec["target"])], {"method": {"kind": "auto"}, **spec}
    )


def comparison_form(dataset: DatasetInfo, others: Sequence[DatasetInfo], spec: Mapping[str, Any]) -> TrainingForm:
    basics = [
        MethodList("methods", "Methods", _SETTINGS, varies_predictors=True),
        Input("name", "Name", "To find it by, under Jobs."),
    ]
    groups = [Group(basics), *_options(dataset, others, spec["target"])]
    return TrainingForm.showing(groups, {"methods": _usual_methods(dataset, spec["target"]), **spec})


def _usual_methods(dataset: DatasetInfo, target: str) -> list[Json]:
    is_number = any(column.name == target and column.type == "number" for column in dataset.columns)
    return [{"kind": kind} for kind in ("additive", "lasso", "ridge", "ols" if is_number else "logistic", "knn")]


def _options(dataset: DatasetInfo, others: Sequence[DatasetInfo], target: str) -> list[Group]:
    columns = as_choices([column.name for column in dataset.columns if column.name != target])
    numbers = as_choices(
        [column.name for column in dataset.columns if column.name in columns and column.sd is not None]
    )
    classes = _classes(dataset, target)
    groups = [_features(columns), _terms(), _target(numbers)]
    if classes:
        groups.append(_decisions(classes))
    return [*groups, _test_rows(dataset, others), _folds(columns)]


def _classes(dataset: DatasetInfo, target: str) -> list[str]:
    """The classes that the target has, or would have. Empty where they are unknown or very many."""
    column = next((column for column in dataset.columns if column.name == target), None)
    if column is None or (column.n_levels or 0) > MOST_COSTED_CLASSES:
        return []
    if (column.min, column.max) == (0, 1):
        return ["0", "1"]
    return [str(level) for level in column.levels or ()]


def _features(columns: Mapping[str, str]) -> Group:
    gaps = {"drop": "Leave out incomplete rows", "impute": "Fill them in", "refuse": "Refuse them"}
    unseen = {"refuse": "Refuse the row", "average": "Treat it as average"}
    inputs = [
        Checks("exclude", "Leave out", "Tick what will not be known when you predict.", choices=columns),
        Checks("features", "Use only", "With none ticked, every column is used but identifiers.", choices=columns),
        Choice("missing", "Gaps", placeholder=_AUTOMATIC, choices=gaps),
        Choice("unseen", "New levels and gaps", "When you predict.", placeholder=_AUTOMATIC, choices=unseen),
    ]
    return Group(inputs, "Features", "Which columns to use, and what to do with gaps")


def _terms() -> Group:
    inputs = [
        Lines(
            "terms", "Terms", "One to a line: spline(age, 4), poly(x, 2), category(hour), or a:b for an interaction."
        ),
        Definitions("derived", "New columns", "One to a line, such as: weekend = weekday(day) >= 6"),
    ]
    return Group(inputs, "Terms", "Curves, interactions and new columns")


def _target(numbers: Mapping[str, str]) -> Group:
    tasks = {"regression": "A number", "classification": "A class"}
    families = {"poisson": "Poisson: counts", "gamma": "Gamma: positive amounts", "tweedie": "Tweedie: amounts or zero"}
    inputs = [
        Choice("task", "The target is", placeholder=_AUTOMATIC, choices=tasks),
        Choice("transform", "Transform", "Results stay in its units.", placeholder=_AUTOMATIC, choices={"log": "Log"}),
        Choice("family", "Family", placeholder="Ordinary", choices=families),
        Numbers("power", "Tweedie power", "Between 1 and 2.", placeholder="1.5"),
        Choice("exposure", "Exposure", "With a family: such as years insured.", placeholder="None", choices=numbers),
        Choice("weights", "Weights", "A weight of 2 counts the row twice.", placeholder="None", choices=numbers),
    ]
    return Group(inputs, "Target and weights", "Logs, counts, exposure and weighted rows")


def _decisions(classes: Sequence[str]) -> Group:
    inputs: list[Input] = []
    if len(classes) == 2:
        about = "The one that the threshold, effects and curves are about."
        inputs += [
            Choice("positive", "Positive class", about, placeholder=_AUTOMATIC, choices=as_choices(classes)),
            Numbers("threshold", "Threshold", "Predict that class from this probability up.", placeholder="0.5"),
        ]
    inputs.append(Costs("costs", "Costs", "The class of least expected cost is predicted.", classes=classes))
    return Group(inputs, "Classes and costs", "When one mistake is worse than another")


def _test_rows(dataset: DatasetInfo, others: Sequence[DatasetInfo]) -> Group:
    names = {other.id: other.name or other.id for other in others if other.id != dataset.id}
    inputs = [
        Numbers("test.fraction", "A share of the rows", "Such as 0.2."),
        Input("test.where", "Or the rows where", "Such as year >= 2024."),
        Choice("test.dataset", "Or another dataset", placeholder="None", choices=names),
        Flag("test.refit", "Score them, then fit again on all rows"),
    ]
    return Group(inputs, "Test rows", "Rows to hold back from fitting and tuning")


def _folds(columns: Mapping[str, str]) -> Group:
    metrics = {name: heading(name) for name in ("mse", "deviance", "brier", "log_loss", "error_rate", "cost")}
    rules = {"1se": "The simplest within a standard error"}
    together = "Rows that share a value, such as a customer, stay together."
    inputs = [
        Choice("cv.column", "Groups", together, placeholder="None", choices=columns),
        Numbers("cv.folds", "Folds", "A number, or loo to leave one out.", placeholder=_AUTOMATIC),
        Choice("cv.metric", "Judge by", placeholder=_AUTOMATIC, choices=metrics),
        Choice("cv.rule", "Choose", placeholder="The least error", choices=rules),
        Numbers("cv.seed", "Seed", placeholder="0"),
        Flag("cv.ordered", "Rows or groups are in order of time", "Training never sees the future."),
    ]
    return Group(inputs, "Cross-validation", "Groups, time and folds")
