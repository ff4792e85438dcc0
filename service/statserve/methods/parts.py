"""A fit that is a sum: link(prediction) = intercept + a part for each feature, and for some groups of features."""

from abc import ABC, abstractmethod
from typing import Literal

import numpy as np

from statserve.numerics.arrays import Floats, Ints
from statserve.numerics.design import UNSEEN, DesignMatrix
from statserve.preprocessing.columns import DesignColumns

Link = Literal["identity", "log", "simplex", "logistic"]


class Parts(ABC):
    """Of one fit with m outputs: 1, or one for each of more than two classes.

    `Path.parts` makes a new one each time, so a path that wraps another may change its link.
    """

    link: Link
    intercepts: Floats  # m
    groups: list[tuple[int, ...]]  # the features behind each part

    @abstractmethod
    def contributions(self, X: DesignMatrix) -> Floats:
        """Rows × groups × m, in a new array. Any constant may be in a part, if it is not in `intercepts`."""

    def standard_errors(self, group: int, X: DesignMatrix) -> Floats | None:
        """Of one part about its training mean (rows × m), if the fit itself knows them."""
        return None


class LinearParts(Parts):
    """A feature's powers, spline and indicator of gaps make one part, and an interaction another."""

    def __init__(self, columns: DesignColumns, link: Link, intercepts: Floats, coefficients: Floats) -> None:
        self.link = link
        self.intercepts = intercepts
        self._coefficients = coefficients  # p × m
        self.groups, self._group_of_column = column_groups(columns)
        self._is_one_to_one = np.array_equal(self._group_of_column, np.arange(len(coefficients)))
        # The codes of a baseline and of an unseen level are negative, and so index the zeros.
        self._by_code = np.vstack([coefficients, np.zeros((-UNSEEN, coefficients.shape[1]))])

        is_dense = [term.kind != "category" for term in columns.terms for _ in term.names]
        dense_groups = self._group_of_column[is_dense]
        self._dense_coefficients = coefficients[is_dense]
        self._dense_order = dense_groups.argsort(kind="stable")
        self._dense_groups, self._dense_starts = np.unique(dense_groups[self._dense_order], return_index=True)

    def contributions(self, X: DesignMatrix) -> Floats:
        products = X.numbers.values[:, :, np.newaxis] * self._dense_coefficients
        if X.is_dense and self._is_one_to_one:
            return products
        products = products.take(self._dense_order, axis=1)
        if len(self._dense_groups) < len(self._dense_order):
            products = np.add.reduceat(products, self._dense_starts, axis=1)
        out = np.zeros((X.n, len(self.groups), len(self.intercepts)))
        out[:, self._dense_groups] = products

        categories = X.categories
        of_levels = self._by_code[categories.codes]
        is_unseen = categories.codes == UNSEEN
        if np.count_nonzero(is_unseen):
            for j, span in enumerate(categories.spans):
                of_levels[is_unseen[:, j], j] = categories.shares[span] @ self._coefficients[span]
        has_columns = categories.stops > categories.starts
        out[:, self._group_of_column[categories.starts[has_columns]]] += of_levels[:, has_columns]
        return out


def column_groups(columns: DesignColumns) -> tuple[list[tuple[int, ...]], Ints]:
    """The sets of features behind the design's terms, as they were first written, and each column's place in them."""
    places: dict[int | frozenset[int], int] = {}
    groups: list[tuple[int, ...]] = []
    group_of_column: list[int] = []
    for term in columns.terms:
        features = tuple(dict.fromkeys(term.features) if len(term.features) > 1 else term.features)
        place = places.setdefault(frozenset(features) if len(features) > 1 else features[0], len(places))
        if place == len(groups):
            groups.append(features)
        group_of_column += [place] * len(term.names)
    return groups, np.array(group_of_column)
