"""What a method returns: its fits for a whole grid of complexities. A single fit is a path of one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from statserve.methods.parts import LinearParts, Parts
from statserve.numerics.arrays import Floats
from statserve.numerics.design import DesignMatrix
from statserve.numerics.linear.moments import Moments
from statserve.numerics.neighbors.index import Neighbors
from statserve.preprocessing.columns import DesignColumns
from statserve.preprocessing.schema import LARGEST
from statserve.values import require

LARGEST_EXPONENT = 700  # exp of it is still finite
LARGEST_INVERSE_SCALE = 1e150


class Scores(NamedTuple):
    """Predicted values (rows × grid × 1) or class probabilities (rows × grid × classes).

    `reach` is each output's share of the mean distance to the neighbours, for a method that has any.
    """

    values: Floats
    reach: Floats | None = None

    def at(self, i: int) -> Scores:
        return Scores(self.values[:, i : i + 1], None if self.reach is None else self.reach[:, i : i + 1])

    def times(self, exposure: Floats) -> Scores:
        return self._replace(values=self.values * exposure[:, np.newaxis, np.newaxis])


def stacked(parts: list[Scores]) -> Scores:
    if len(parts) == 1:
        return parts[0]
    reaches = [part.reach for part in parts if part.reach is not None]
    return Scores(np.concatenate([part.values for part in parts]), np.concatenate(reaches) if reaches else None)


class Path(ABC):
    """An immutable value. Beyond predicting, what a path can do is optional, and by default it cannot."""

    separated: bool = False  # whether the training classes were completely separated

    @property
    @abstractmethod
    def effort(self) -> int:
        """Roughly the arithmetic in predicting one row."""

    @abstractmethod
    def predict(self, X: DesignMatrix) -> Scores:
        """At exposure 1."""

    @abstractmethod
    def at(self, i: int) -> Self:
        """The path of the i-th fit alone."""

    @abstractmethod
    def check(self, p: int, n_classes: int) -> None:
        """Raise ValueError unless this is one sound fit on p columns."""

    def estimates(self, columns: DesignColumns) -> Floats | None:
        """The intercept and the named columns' coefficients (grid × (1 + p) × m), if the fit is linear in them."""
        return None

    def parts(self, columns: DesignColumns) -> Parts | None:
        """What each feature adds, if this single fit is a sum of such parts."""
        return None

    def squared_errors(self, held_out: Moments) -> Floats | None:
        """Σ weight·(y − prediction)² at each grid point, if the rows' moments give it."""
        return None

    @property
    def smearing(self) -> Floats | None:
        """The factors (grid) that turn exp(fit) into a mean, if the fit is to the log of the target."""
        return None

    @property
    def neighbors(self) -> NeighborPath | None:
        """The training rows, if predictions are made from the nearest of them."""
        return None


@dataclass(frozen=True)
class LinearPath(Path):
    """Linear predictors are intercepts (grid × m) + X·coefficients (grid × p × m). Two classes have the second's only.

    A `simplex` link projects fitted indicators onto the probabilities, and a `logistic` one takes their softmax.
    """

    intercepts: Floats
    coefficients: Floats
    n_classes: int
    link: Literal["identity", "log", "simplex", "logistic"]
    separated: bool = False

    @cached_property
    def _side_by_side(self) -> Floats:
        """The coefficients as p × (grid · m)."""
        return self.coefficients.swapaxes(0, 1).reshape(self.coefficients.shape[1], -1)

    @cached_property
    def _intercepts_side_by_side(self) -> Floats:
        return self.intercepts.reshape(1, -1)

    @property
    def effort(self) -> int:
        return self.coefficients.size

    def predict(self, X: DesignMatrix) -> Scores:
        linear = (X @ self._side_by_side + self._intercepts_side_by_side).reshape(X.n, *self.intercepts.shape)
        return Scores(linear if self.link == "identity" else inverse_link(linear, self.link, self.n_classes))

    def at(self, i: int) -> Self:
        return replace(self, intercepts=self.intercepts[i : i + 1], coefficients=self.coefficients[i : i + 1].copy())

    def check(self, p: int, n_classes: int) -> None:
        m = n_classes if n_classes > 2 else 1
        is_for_classes = self.link in ("simplex", "logistic")
        require(self.n_classes == n_classes and is_for_classes == (n_classes > 0), "its classes disagree")
        require((self.intercepts.shape, self.coefficients.shape) == ((1, m), (1, p, m)), "its coefficients do not fit")

    def estimates(self, columns: DesignColumns) -> Floats:
        intercepts, coefficients = columns.uncentred(self.intercepts, self.coefficients)
        return np.concatenate([intercepts[:, np.newaxis], coefficients], axis=1)

    def parts(self, columns: DesignColumns) -> Parts:
        return LinearParts(columns, self.link, self.intercepts[0], self.coefficients[0])

    def squared_errors(self, held_out: Moments) -> Floats | None:
        if self.link != "identity":
            return None
        return held_out.squared_errors(self.intercepts[:, 0], self.coefficients[:, :, 0])


def inverse_link(linear: Floats, link: str, n_classes: int) -> Floats:
    """Means or class probabilities, from linear predictors (rows × grid × m)."""
    if link == "identity":
        return linear
    if link == "log":
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(linear))
    if link == "simplex":
        return _onto_simplex(linear, n_classes)
    if n_classes == 2:
        odds_against = np.exp(np.concatenate([linear, -linear], axis=2).clip(max=LARGEST_EXPONENT))
        return np.asarray(1 / (1 + odds_against))
    odds = np.exp(linear - linear.max(axis=2, keepdims=True))
    return np.asarray(odds / odds.sum(axis=2, keepdims=True))


def _onto_simplex(fitted: Floats, n_classes: int) -> Floats:
    """The nearest probabilities: subtract the one threshold that leaves positive parts summing to 1."""
    if n_classes == 2:
        second = fitted.clip(0, 1)
        return np.concatenate([1 - second, second], axis=2)
    totals = np.sort(fitted, axis=2)[..., ::-1].cumsum(axis=2)
    threshold = ((totals - 1) / np.arange(1, n_classes + 1)).max(axis=2, keepdims=True)
    return np.asarray(np.maximum(fitted - threshold, 0))


@dataclass(frozen=True)
class NeighborPath(Path):
    """The training rows, in their own units. A difference in column j counts `inverse_scales[j]` times."""

    X: Floats
    y: Floats
    inverse_scales: Floats
    n_classes: int
    ks: list[int]
    by_distance: bool
    manhattan: bool
    row_weights: Floats | None = None

    @cached_property
    def index(self) -> Neighbors:
        return Neighbors(
            self.X, self.y, self.n_classes, self.inverse_scales, self.row_weights, manhattan=self.manhattan
        )

    @property
    def neighbors(self) -> Self:
        return self

    @cached_property
    def effort(self) -> int:
        """A tree prunes nearly everything in few dimensions, and nothing in many."""
        n, p = self.X.shape
        k = self.ks[0]
        rows_measured = min(n, 40 * k << min(p, 30))
        return int(rows_measured * p + 200 * k)

    def predict(self, X: DesignMatrix) -> Scores:
        return Scores(*self.index.votes(X.dense(), np.array(self.ks), by_distance=self.by_distance))

    def at(self, i: int) -> Self:
        return replace(self, ks=self.ks[i : i + 1])

    def check(self, p: int, n_classes: int) -> None:
        n = self.y.size
        scales = self.inverse_scales
        require((self.X.shape, self.y.shape, scales.shape) == ((n, p), (n,), (p,)), "its rows do not fit")
        require(len(self.ks) == 1 and 1 <= self.ks[0] <= n, "k is not between 1 and the number of rows")
        require(self.n_classes == n_classes, "its classes disagree")
        require(not n_classes or np.isin(self.y, np.arange(n_classes)).all(), "a row has no such class")
        if self.row_weights is not None:
            require(self.row_weights.shape == (n,) and self.row_weights.min() > 0, "its weights do not fit")
        largest = np.abs(self.X).max(axis=0)
        require(largest.max() <= LARGEST, "a value is absurd")
        require(scales.min() >= 0 and scales.max() <= LARGEST_INVERSE_SCALE, "a scale is absurd")
        require((largest * scales).max() <= LARGEST, "a scale is absurd")
