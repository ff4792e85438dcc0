"""What kind of target a fit has: its task, its family, and how probabilities become classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from statserve.errors import InvalidInput
from statserve.methods import METHODS
from statserve.methods.base import Method
from statserve.models.specs import TrainingSpec
from statserve.numerics.arrays import Floats, Ints, Mask
from statserve.numerics.glm.families import GAMMA_POWER, POISSON_POWER, Family, Tweedie, default_family
from statserve.preprocessing.schema import InputSchema, check_range
from statserve.preprocessing.specs import DEFAULT_POWER
from statserve.selection.decisions import DecisionRule, cost_matrix, with_positive
from statserve.tables.table import type_of
from statserve.tables.types.casting import as_floats
from statserve.values import Note, counted, quoted


def is_classification(spec: TrainingSpec, target: pl.Series, methods: Sequence[Method]) -> bool:
    kind = type_of(target.dtype)
    name = quoted(target.name)
    if kind == "date":
        raise InvalidInput("wrong_task", f"The target {name} is a date. It must be a number, a boolean or a category.")
    for_classes = _why_classes(spec, methods) or (f"the target {name} is a category" if kind == "category" else None)
    for_numbers = _why_numbers(spec)
    if for_classes and for_numbers:
        remedy = "Leave that out, or name another target." if kind == "category" else "Leave one of them out."
        raise InvalidInput("wrong_task", f"{for_numbers}, but {for_classes}. {remedy}")
    is_indicator = all(method.is_automatic for method in methods) and _is_zero_or_one(target)
    return not for_numbers and (for_classes is not None or kind == "boolean" or is_indicator)


def with_positive_last(schema: InputSchema, spec: TrainingSpec) -> InputSchema:
    classes = schema.classes or []
    for field, value in (("positive", spec.positive), ("threshold", spec.threshold)):
        if value is not None and len(classes) != 2:
            detail = f"{field} is for two classes, and {quoted(schema.target)} has {len(classes):,}. Leave it out."
            raise InvalidInput("wrong_task", detail)
    return schema if spec.positive is None else replace(schema, classes=with_positive(classes, spec.positive))


def family_of(spec: TrainingSpec, schema: InputSchema, methods: Sequence[Method]) -> Family:
    powers = {"poisson": POISSON_POWER, "gamma": GAMMA_POWER, "tweedie": spec.power or DEFAULT_POWER}
    family = Tweedie(powers[spec.family]) if spec.family in powers else default_family(len(schema.classes or ()))
    if spec.family == "binomial" and family.n_classes > 2:
        detail = f"The family binomial is for two classes, and {quoted(schema.target)} has {family.n_classes:,}."
        raise InvalidInput("wrong_task", f"{detail} Leave family out.")
    for method in methods:
        if not method.fits(family):
            able = ", ".join(kind for kind, other in METHODS.items() if other.fits(family))
            raise InvalidInput("wrong_task", f"{method.kind} cannot fit the family {family.name}. Use one of {able}.")
    return family


def decision_rule(spec: TrainingSpec, schema: InputSchema) -> DecisionRule:
    costs = None if spec.costs is None else cost_matrix(spec.costs, schema.classes or [])
    return DecisionRule(costs, spec.threshold)


def check_target(cells: pl.Series, rows: Ints, family: Family, *, takes_log: bool = False) -> None:
    """Refuse a target, among these rows of the table, that is outside the family's range or has no log."""
    if family.has_classes:
        return
    name = cells.name
    y = as_floats(cells)
    check_range(y[:, np.newaxis], [name])
    if isinstance(family, Tweedie):
        allowed = "above 0" if family.power == GAMMA_POWER else "of 0 or more"
        require_rows(name, y, rows, family.admits(y[rows]), f"The family {family.name} needs a target {allowed}.")
    if takes_log:
        remedy = "transform log needs a target above 0. With zeros, try the family poisson or tweedie."
        require_rows(name, y, rows, y[rows] > 0, remedy)


def require_rows(name: str, values: Floats, rows: Ints, is_sound: Mask, remedy: str) -> None:
    if not is_sound.all():
        row = rows[is_sound.argmin()]
        fault = "has no value" if np.isnan(values[row]) else f"holds {values[row]:g}"
        raise InvalidInput("out_of_range", f"Column {quoted(name)}, row {row + 1:,}, {fault}. {remedy}")


def target_notes(schema: InputSchema, y: Floats, family: Family) -> list[Note]:
    name = quoted(schema.target)
    if family.n_classes == 1:
        return [Note(code="one_class", message=f"{name} has one class, so that is always predicted.")]
    if family.is_gaussian and y.min() == 0 and y.max() == 1 and np.isin(y, (0, 1)).all():
        message = (
            f"{name} is 0 or 1 in all {counted(len(y), 'row')}, and was fitted as a number."
            " For classes and their probabilities, set `task` to `classification`."
        )
        return [Note(code="binary_target", message=message)]
    return []


def _is_zero_or_one(target: pl.Series) -> bool:
    return (target.min(), target.max()) == (0, 1) and target.drop_nulls().n_unique() == 2


def _why_classes(spec: TrainingSpec, methods: Sequence[Method]) -> str | None:
    if spec.task == "classification":
        return "task is classification"
    fields = {"costs": spec.costs, "positive": spec.positive, "threshold": spec.threshold}
    asked = [field for field, value in fields.items() if value is not None]
    asked += [method.kind for method in methods if method.classes_only]
    asked += ["the family binomial"] if spec.family == "binomial" else []
    return f"{asked[0]} is for classes" if asked else None


def _why_numbers(spec: TrainingSpec) -> str | None:
    if spec.task == "regression":
        return "task is regression"
    if spec.family not in (None, "binomial"):
        return f"The family {spec.family} is for numbers"
    return "transform is for numbers" if spec.transform else None
