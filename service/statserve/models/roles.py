"""The part that each column of a table plays in a fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from statserve.errors import InvalidInput
from statserve.expressions.evaluation import parsed
from statserve.models.specs import TrainingSpec
from statserve.preprocessing.calendar import calendar_parts
from statserve.preprocessing.derived import Derivations
from statserve.preprocessing.features import choose_features
from statserve.preprocessing.formula import Factor, Product, with_terms
from statserve.preprocessing.schema_learning import AsCategory
from statserve.tables.table import Table, find
from statserve.values import Note, quoted


@dataclass(frozen=True)
class Roles:
    derivations: Derivations
    target: str
    formulas: list[list[Product]]  # one for each specification
    factors: list[Factor]  # one for each feature that any of them reads
    where: list[str]  # the columns that `test.where` reads
    grouping: str | None
    weights: str | None
    exposure: str | None
    notes: list[Note]

    @classmethod
    def of(cls, table: Table, specs: Sequence[TrainingSpec], take_dates: Sequence[bool]) -> Self:
        """The specifications differ in no more than their features, terms and transform.

        Where one is to `take_dates`, its default features include each date and the parts of it that repeat.
        """
        spec = specs[0]
        types = dict(table.types)
        derivations = Derivations(spec.derived, types)
        types |= dict.fromkeys(derivations.expressions, "number")

        def column(name: str | None) -> str | None:
            return None if name is None else find(name, types)

        target = find(spec.target, types)
        where = parsed(spec.test.where).columns(types) if spec.test and spec.test.where is not None else []
        grouping = column(spec.cv.column if spec.cv else None)
        weights = column(spec.weights)
        exposure = column(spec.exposure)
        reserved = dict.fromkeys([*where, grouping], "it decides the test rows or the folds")
        reserved |= {weights: "the weights come from it", exposure: "the exposure comes from it"}
        reasons = {name: reason for name, reason in reserved.items() if name is not None}

        formulas = []
        notes: list[Note] = []
        in_order: list[str] = []
        calendar: dict[str, str] = {}
        choices: dict[tuple[object, ...], tuple[list[str], list[Note]]] = {}  # entries that ask alike share one
        for each, dates in zip(specs, take_dates, strict=True):
            in_terms = [factor.column for product in with_terms([], each.terms, types) for factor in product]
            asked = (tuple(each.features or ()), tuple(in_terms), dates)
            if asked not in choices:
                choices[asked] = choose_features(table, each, derivations, target, reasons, in_terms, dates=dates)
            features, feature_notes = choices[asked]
            if dates and each.features is None:
                parts = calendar_parts(table, features, taken=derivations.names)
                calendar |= parts
                features = [*features, *parts]
            formulas.append(with_terms(features, each.terms, types))
            notes += feature_notes
            in_order += [*features, *in_terms]
        roles = cls(
            derivations=Derivations(derivations.expressions | calendar, table.frame.columns),
            target=target,
            formulas=formulas,
            factors=_distinct_factors(formulas, in_order),
            where=where,
            grouping=grouping,
            weights=weights,
            exposure=exposure,
            notes=list(dict.fromkeys(notes)),
        )
        roles._check(table)
        return roles

    @property
    def features(self) -> list[str | AsCategory]:
        return [AsCategory(factor.column) if factor.basis == "category" else factor.column for factor in self.factors]

    @property
    def feature_columns(self) -> list[str]:
        return [factor.column for factor in self.factors]

    @property
    def required(self) -> list[str]:
        """The columns without which a row is left out, whatever `missing` says."""
        return [name for name in (self.target, self.grouping, self.exposure) if name is not None]

    @property
    def compared(self) -> list[str]:
        """The table's columns in which copies of a row are alike."""
        return self.derivations.sources([self.target, *self.feature_columns])

    @property
    def used(self) -> list[str]:
        return [*self.feature_columns, *self.required, *self.where, *([self.weights] if self.weights else [])]

    def _check(self, table: Table) -> None:
        inputs = [*self.feature_columns, *([self.exposure] if self.exposure else [])]
        if self.target in self.derivations.behind(inputs):
            detail = f"The target {quoted(self.target)} cannot be a feature, or be used by one."
            raise InvalidInput("target_as_feature", detail)
        for name in self.derivations.sources(self.used):
            if name in table.mixed_columns:
                raise InvalidInput("words_among_numbers", table.mixed_columns[name])


def _distinct_factors(formulas: list[list[Product]], columns: list[str]) -> list[Factor]:
    """One for each feature, in the order in which their `columns` first come."""
    places = {name: place for place, name in enumerate(dict.fromkeys(columns))}
    factors = {factor.feature: factor for formula in formulas for product in formula for factor in product}
    return sorted(factors.values(), key=lambda factor: places[factor.column])
