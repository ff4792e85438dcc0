"""Fits that are sums of tables, one for each feature and each interaction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from statserve.methods.parts import Parts
from statserve.methods.paths import Path, Scores, inverse_link
from statserve.numerics.additive.tables import MOST_AXES, Tables, Term
from statserve.numerics.arrays import Floats
from statserve.numerics.design import DesignMatrix
from statserve.numerics.glm.families import Link, default_family
from statserve.preprocessing.columns import DesignColumns
from statserve.values import require

STEPS_A_TERM = 40  # about what a look-up costs, in a linear fit's multiplications
NOT_ITS_FEATURES = "its tables are not those of its features"


@dataclass(frozen=True)
class AdditivePath(Path):
    """`fits` has one set of tables for each grid point. They read rows of `n_features` values."""

    fits: list[Tables]
    n_features: int
    n_classes: int
    link: Link

    @property
    def effort(self) -> int:
        return STEPS_A_TERM * sum(len(fit.terms) * len(fit.intercepts) for fit in self.fits)

    def predict(self, X: DesignMatrix) -> Scores:
        rows = self.rows(X)
        if len(self.fits) == 1:
            linear = self.fits[0].linear(rows)
        else:
            linear = np.concatenate([fit.linear(rows) for fit in self.fits], axis=1)
        return Scores(inverse_link(linear, self.link, self.n_classes))

    def rows(self, X: DesignMatrix) -> Floats:
        """As the tables read them: the numbers, and then the categories' codes."""
        rows = X.dense() if X.is_dense else np.concatenate([X.numbers.values, X.categories.codes], axis=1)
        require(rows.shape[1] == self.n_features, NOT_ITS_FEATURES)
        return rows

    def parts(self, columns: DesignColumns) -> Parts:
        return AdditiveParts(self, columns)

    def at(self, i: int) -> Self:
        return replace(self, fits=self.fits[i : i + 1])

    def check(self, p: int, n_classes: int) -> None:
        require(self.n_classes == n_classes and (self.link == "logistic") == (n_classes > 0), "its classes disagree")
        require(len(self.fits) == 1 and self.n_features <= p, "its tables do not fit")
        (fit,) = self.fits
        outputs = default_family(n_classes).outputs
        require(fit.intercepts.shape == (outputs,), "its intercepts do not fit")
        for axis in fit.axes:
            require(0 <= axis.feature < self.n_features, "a table reads no feature")
            require(axis.knots.ndim == 1 and (np.diff(axis.knots) > 0).all(), "a table's knots do not ascend")
        for term in fit.terms:
            require(1 <= len(term.axes) <= MOST_AXES, "a table has too many axes, or none")
            require(all(0 <= axis < len(fit.axes) for axis in term.axes), "a table lacks an axis")
            shape = (*(fit.axes[axis].size for axis in term.axes), outputs)
            errors = term.values if term.standard_errors is None else term.standard_errors
            require(term.values.shape == errors.shape == shape, "a table does not fit its axes")


class AdditiveParts(Parts):
    """A part for each feature, even one that has no effect, and for each set of features that interact."""

    def __init__(self, path: AdditivePath, columns: DesignColumns) -> None:
        (self._tables,) = path.fits
        self._path = path
        self.link = path.link
        self.intercepts = self._tables.intercepts
        numbers = [term.features for term in columns.terms if term.kind != "category" for _ in term.names]
        behind = numbers + [term.features for term in columns.terms if term.kind == "category"]
        require(len(behind) == path.n_features, NOT_ITS_FEATURES)

        def group(raw_features: Sequence[int]) -> tuple[int, ...]:
            return tuple(sorted({feature for raw in raw_features for feature in behind[raw]}))

        of_terms = [group(self._tables.features_of(term)) for term in self._tables.terms]
        of_features = sorted({group([raw]) for raw in range(len(behind))})
        self.groups = list(dict.fromkeys(of_features + of_terms))
        places = {features: place for place, features in enumerate(self.groups)}
        self._group_of_term = np.array([places[features] for features in of_terms], dtype=np.int64)

    def contributions(self, X: DesignMatrix) -> Floats:
        return self._tables.contributions(self._path.rows(X), self._group_of_term, len(self.groups))

    def standard_errors(self, group: int, X: DesignMatrix) -> Floats | None:
        terms = [self._tables.terms[term] for term in np.flatnonzero(self._group_of_term == group)]
        errors = [Term(term.axes, term.standard_errors) for term in terms if term.standard_errors is not None]
        if not errors:
            return None
        by_term = replace(self._tables, terms=errors).contributions(
            self._path.rows(X), np.arange(len(errors)), len(errors)
        )
        return np.asarray(np.linalg.norm(by_term, axis=1))
