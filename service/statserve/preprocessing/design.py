"""What a method is given: a design matrix with its target, whole or as the training part of a fold."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from statserve.numerics.arrays import Floats, Ints, Mask
from statserve.numerics.design import DesignMatrix
from statserve.numerics.glm.families import Family
from statserve.numerics.linear.data import Data
from statserve.numerics.linear.decompositions import Decomposed
from statserve.numerics.linear.moments import Moments, pooled
from statserve.preprocessing.columns import DesignColumns
from statserve.runtime.threads import parallel

MOST_CELLS = 32
CELL_BUDGET = 2**22  # numbers that the cells' moments may always take, however small the matrix
CELLS_A_STORED_VALUE = 4  # and beyond that, in all, for each number and code of a matrix with categories
CHEAP_GRAM_COLUMNS = 100  # up to here, the Gram matrix costs little more than the means
THREADED_SIZE = 10**5  # a smaller matrix is not worth a thread


@dataclass(frozen=True)
class DesignShape:
    """The size of a fit, known before its matrix is made."""

    n: int
    p: int
    family: Family
    indicators: int = 0  # how many of the p columns are held as categories' codes


class Design:
    """A design matrix and its target, which for classes holds their indices. Everything derived is lazy and cached.

    `weights` are positive, `offset` is the log of the exposure, and `groups` numbers each row's cluster.
    """

    def __init__(
        self,
        X: DesignMatrix,
        y: Floats,
        family: Family,
        columns: DesignColumns,
        weights: Floats | None = None,
        offset: Floats | None = None,
        groups: Ints | None = None,
    ) -> None:
        self.family = family
        self.columns = columns
        self.n = X.n
        self.p = X.p
        # A part shares these arrays with its whole, and copies its rows out only for a method that asks.
        self._X = X
        self._y = y
        self._weights = weights
        self._offset = offset
        self._groups = groups
        self._rows: Ints | None = None
        self._standardized: dict[tuple[bool, bool], Decomposed] = {}

    @cached_property
    def X(self) -> DesignMatrix:
        return self._X if self._rows is None else self._X.take(self._rows)

    @cached_property
    def y(self) -> Floats:
        return self._y if self._rows is None else self._y[self._rows]

    @cached_property
    def weights(self) -> Floats | None:
        return self._weights if self._rows is None or self._weights is None else self._weights[self._rows]

    @cached_property
    def offset(self) -> Floats | None:
        return self._offset if self._rows is None or self._offset is None else self._offset[self._rows]

    @cached_property
    def groups(self) -> Ints | None:
        return self._groups if self._rows is None or self._groups is None else self._groups[self._rows]

    @cached_property
    def data(self) -> Data:
        """With the target as one response, or as class indicators. Two classes need only the second's."""
        Y = self._y[:, np.newaxis]
        if self.family.has_classes and self.family.n_classes != 2:
            Y = (np.arange(self.family.n_classes) == Y).astype(float)
        expects_gram = self._X.is_dense and (self.family.is_gaussian or self.p < CHEAP_GRAM_COLUMNS)
        terms = zip(self.columns.terms, self.columns.slices, strict=True)
        centred_powers = [(columns, term.centre) for term, columns in terms if term.centre]
        return Data(self._X, Y, self._weights, expects_gram=expects_gram, centred_powers=centred_powers)

    @property
    def sd(self) -> Floats:
        """Of each column, weighted."""
        return self.data.margins.sd[: self.p]

    def standardized(self, *, intercept: bool = True, unit_sd: bool = True) -> Decomposed:
        if (intercept, unit_sd) not in self._standardized:
            # Regressing both of two indicators, and projecting, is the same as regressing the second from ½.
            origin = 0.5 if self.family.n_classes == 2 else 0
            self._standardized[intercept, unit_sd] = Decomposed(
                self.data, intercept=intercept, unit_sd=unit_sd, y_origin=origin
            )
        return self._standardized[intercept, unit_sd]

    def part(self, rows: Ints | None, find_moments: Callable[[], Moments] | None = None) -> Design:
        """Some rows, or all, of a whole design. Pass `find_moments` if there is a quicker way than from the rows."""
        part = Design(self._X, self._y, self.family, self.columns, self._weights, self._offset, self._groups)
        part._rows = rows
        part.data = self.data.part(rows, find_moments)
        part.n = part.data.n
        return part


class ScoredByMoments(Protocol):
    def squared_errors(self, held_out: Moments) -> Floats | None: ...


class FoldDesigns:
    """The training parts of one design. Ordered folds train on the folds before them, and others on all the rest.

    For a method that works `from_moments`, those of a few cells of folds are found once, and pooled into each part's.
    """

    def __init__(self, design: Design, fold_of_row: Ints, *, ordered: bool, from_moments: bool) -> None:
        self.whole = design
        self._fold_of_row = fold_of_row
        self._ordered = ordered
        sizes = np.bincount(fold_of_row)
        self._n_folds = len(sizes)
        self._cells: list[Moments] = []
        n = design.n
        p = design.p
        smallest_training = sizes[0] if ordered else n - sizes.max()
        # A part has a Gram matrix only if it is tall, so cells serve where the whole and all its parts are alike.
        are_alike = smallest_training > p or n <= p
        n_cells = _cell_count(design, self._n_folds) if from_moments and are_alike else 0
        if n_cells:
            self._cell_of_row = fold_of_row * n_cells // self._n_folds
            members = [self._cell_of_row == cell for cell in range(n_cells)]
            design.data  # noqa: B018 - built once, before the threads need it
            self._cells = parallel(self._moments, members, worthwhile=n * p > THREADED_SIZE)
            self.whole = design.part(None, partial(pooled, self._cells))

    def training(self, fold: int) -> Design:
        is_training = self._fold_of_row < fold if self._ordered else self._fold_of_row != fold
        find_moments = partial(self._pooled, fold, is_training) if self._cells else None
        return self.whole.part(np.flatnonzero(is_training), find_moments)

    def squared_errors(self, fold: int, path: ScoredByMoments) -> Floats | None:
        """Σ weight·(y − prediction)² over the fold's rows at each grid point, where their moments give it."""
        if len(self._cells) != self._n_folds or not self.whole.data.tall:
            return None
        return path.squared_errors(self._cells[fold])

    def _moments(self, is_member: Mask) -> Moments:
        return self.whole.data.moments_of(np.flatnonzero(is_member), gram=self.whole.data.tall)

    def _pooled(self, fold: int, is_training: Mask) -> Moments:
        cell = fold * len(self._cells) // self._n_folds
        parts = self._cells[:cell] + ([] if self._ordered else self._cells[cell + 1 :])
        if len(self._cells) < self._n_folds:
            rest_of_cell = is_training & (self._cell_of_row == cell)
            if rest_of_cell.any():
                parts.append(self._moments(rest_of_cell))
        return pooled(parts)


def _cell_count(design: Design, n_folds: int) -> int:
    """As many as the folds, if their Gram matrices take no more room than the design; 0 if pooling would not pay."""
    wanted = min(n_folds, MOST_CELLS)
    X = design.data.X
    if not design.data.tall:
        return wanted
    if X.is_dense:
        return min(wanted, max(X.stored_size, CELL_BUDGET) // max(X.p, 1) ** 2)
    # Codes give a Gram matrix so quickly that cells pay only by scoring the held-out rows, or where they are small.
    budget = max(CELLS_A_STORED_VALUE * X.stored_size * design.family.is_gaussian, CELL_BUDGET)
    return wanted if wanted * X.p**2 <= budget else 0
