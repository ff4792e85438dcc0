"""Learning a model's input schema from its training rows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from statserve.errors import InvalidInput
from statserve.numerics.arrays import Ints
from statserve.numerics.columns import ColumnSummary
from statserve.preprocessing.derived import Derivations
from statserve.preprocessing.inputs import LONG_TABLE, Cells
from statserve.preprocessing.schema import MISSING_LEVEL, Feature, InputSchema, Unseen
from statserve.preprocessing.specs import Missing
from statserve.runtime.threads import parallel
from statserve.settings import limits
from statserve.tables.table import type_of
from statserve.tables.types.casting import as_floats
from statserve.values import Label, quoted

RARE_LEVEL_ROWS = 2  # where training saw a level no more often than this, there are probably levels that it never saw


class AsCategory(NamedTuple):
    """The feature `category(column)`. A column of text is a category already, and keeps its plain name."""

    column: str


def learn_schema(
    cells: Cells,
    derivations: Derivations,
    rows: Ints,
    *,
    features: Sequence[str | AsCategory],
    target: str,
    classify: bool,
    missing: Missing,
    gaps: Collection[str] = (),
    unseen: Unseen = "refuse",
    rare_levels_admit_new: bool = False,
    exposure: str | None = None,
    weights: str | None = None,
    units: Mapping[str, str] | None = None,
) -> InputSchema:
    """Levels and classes come from the training `rows` of `cells`, which include the derived columns.

    An input may have gaps if it is among `gaps`, or has some in these rows.
    """

    kinds = {name: type_of(column.dtype) for name, column in cells.items()}

    def training(name: str) -> pl.Series:
        return cells[name] if len(rows) == len(cells[name]) else cells[name].gather(rows)

    def learn(feature: str | AsCategory) -> Feature:
        name = feature.column if isinstance(feature, AsCategory) else feature
        kind = kinds[name]
        if isinstance(feature, AsCategory) or kind == "category":
            return _category(training(name), rare_levels_admit_new=rare_levels_admit_new)
        return Feature(name, kind)

    learned = parallel(learn, features, worthwhile=len(rows) > LONG_TABLE)
    sources = [feature.source for feature in learned] + ([exposure] if exposure else [])
    if using_row := derivations.using_row(sources):
        raise InvalidInput(
            "row_in_feature",
            f"The derived column {quoted(using_row[0])} uses `row`, so a prediction would depend on its place in the"
            " request. Put the position in a column of the table. `row` is for test.where and cv.column.",
        )
    inputs = derivations.sources(sources)
    behind = derivations.behind([*sources, target, *([weights] if weights else [])])
    return InputSchema(
        types={name: kinds[name] for name in behind if name not in derivations.expressions},
        derived={name: derivations.expressions[name] for name in derivations.steps(behind)},
        features=learned,
        target=target,
        classes=_classes(training(target)) if classify else None,
        missing=missing,
        gaps=[name for name in inputs if name in gaps or (cells[name].has_nulls() and training(name).has_nulls())],
        averages_gaps=True,
        unseen=unseen,
        exposure=exposure,
        weights=weights,
        units={name: unit for name, unit in (units or {}).items() if name in behind},
    )


def with_ranges(schema: InputSchema, training: ColumnSummary) -> InputSchema:
    """Once the training rows have their values, which a fit summarizes in any case."""
    ranges = zip(training.low.tolist(), training.high.tolist(), strict=True)
    features = [
        feature if feature.levels else Feature(feature.name, feature.type, range=extremes)
        for feature, extremes in zip(schema.features, ranges, strict=True)
    ]
    return replace(schema, features=features)


def _category(cells: pl.Series, *, rare_levels_admit_new: bool) -> Feature:
    name = cells.name
    if type_of(cells.dtype) == "date":
        detail = f"The date {quoted(name)} cannot be a category. Derive a column with year, month, weekday or hour."
        raise InvalidInput("wrong_type", detail)
    present = cells.drop_nulls()
    distinct = present.unique()
    limits().check("max_levels", len(distinct), f"levels in {quoted(name)}", "Exclude it, or group its levels.")
    gap = [MISSING_LEVEL] if cells.has_nulls() else []
    admits_new = rare_levels_admit_new and bool((present.unique_counts() <= RARE_LEVEL_ROWS).any())
    if cells.dtype == pl.String:
        return Feature(name, "category", list(dict.fromkeys([*distinct.sort(), *gap])), accepts_new_levels=admits_new)
    levels = [repr(number).removesuffix(".0") for number in np.unique(as_floats(distinct) + 0.0).tolist()]
    return Feature(f"category({name})", "category", [*levels, *gap], column=name, accepts_new_levels=admits_new)


def _classes(target: pl.Series) -> list[Label]:
    classes = target.unique()
    limits().check("max_classes", len(classes), f"classes in {quoted(target.name)}", "A measurement needs regression.")
    if target.dtype.is_float() and not classes.is_finite().all():
        raise InvalidInput("not_finite", f"The target {quoted(target.name)} holds infinity, which cannot be a class.")
    return classes.sort().to_list()
