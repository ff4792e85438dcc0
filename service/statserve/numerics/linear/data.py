"""Training rows, and the centred, scaled view of them that every linear method solves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from statserve.errors import InvalidInput
from statserve.numerics.arrays import Floats, Ints, Mask
from statserve.numerics.design import BASELINE, CategoryBlock, DenseBlock, DesignMatrix
from statserve.numerics.linear.moments import Moments, moments, scale_rows

LEAST_SD = 1e-150  # its square is still a normal number


class Fits(NamedTuple):
    """Linear predictors at Z = 0 (grid × outputs), and coefficients on Z (grid × q × outputs)."""

    intercepts: Floats
    coefficients: Floats


class Data:
    """Some `rows` of inputs X, responses Y and positive `weights`.

    Pass `find_moments` where there is a quicker way to them than from the rows. Turn `expects_gram` off if the fit
    is unlikely to need the Gram matrix, which otherwise is found in the same pass as the means.
    `centred_powers` names the columns that hold the powers of some x − c, and that c.
    """

    def __init__(
        self,
        X: DesignMatrix,
        Y: Floats,
        weights: Floats | None = None,
        rows: Ints | None = None,
        *,
        find_moments: Callable[[], Moments] | None = None,
        expects_gram: bool = True,
        centred_powers: Sequence[tuple[slice, float]] = (),
    ) -> None:
        self.X = X
        self.Y = Y
        self.weights = weights
        self.rows = np.arange(X.n) if rows is None else rows
        self.n = len(self.rows)
        self.p = X.p
        self.tall = self.n > self.p
        self.centred_powers = centred_powers
        self._find_moments = find_moments
        self._expects_gram = expects_gram

    def part(self, rows: Ints | None, find_moments: Callable[[], Moments] | None) -> Data:
        return Data(
            self.X,
            self.Y,
            self.weights,
            rows,
            find_moments=find_moments,
            expects_gram=self._expects_gram,
            centred_powers=self.centred_powers,
        )

    def moments_of(self, rows: Ints, *, gram: bool = True) -> Moments:
        return moments(self.X, self.Y, rows, self.weights, gram=gram)

    @cached_property
    def moments(self) -> Moments:
        """With the Gram matrix, if there are more rows than columns."""
        return self._find_moments() if self._find_moments else self.moments_of(self.rows, gram=self.tall)

    @cached_property
    def margins(self) -> Moments:
        """The moments, for a caller that needs no Gram matrix."""
        if self._find_moments or self._expects_gram or "moments" in vars(self):
            return self.moments
        return self.moments_of(self.rows, gram=False)


@dataclass(frozen=True)
class Factored:
    """Z = matrix·diag(factors) − means. Numbers are scaled in the matrix itself, while indicators stay codes."""

    matrix: DesignMatrix
    factors: Floats
    means: Floats

    @staticmethod
    def of(Z: Floats) -> Factored:
        return Factored(DesignMatrix.of(Z), np.ones(Z.shape[1]), np.zeros(Z.shape[1]))

    def __matmul__(self, B: Floats) -> Floats:
        """Z·B, for B of q or q × m."""
        product = self.matrix @ (B.T * self.factors).T
        product -= self.means @ B
        return product

    def dense(self) -> Floats:
        return self.matrix.dense() if self.matrix.is_dense else self.matrix.dense() * self.factors - self.means


class Standardized:
    """The q `live` columns, which vary, as Z: centred if there is an intercept, and scaled if `unit_sd`.

    Y is centred too, or with no intercept measured from `y_origin`. Columns marked `excluded` are not live.
    """

    def __init__(
        self,
        data: Data,
        *,
        intercept: bool = True,
        unit_sd: bool = True,
        y_origin: float = 0,
        excluded: Mask | None = None,
    ) -> None:
        self.data = data
        self.intercept = intercept
        margins = data.margins
        p = data.p
        width = len(margins.mean)
        if (margins.varies & (margins.sd < LEAST_SD)).any():
            raise InvalidInput("out_of_range", f"A column varies by less than {LEAST_SD}. Change its units.")
        is_live = margins.varies[:p] if intercept else margins.varies[:p] | (margins.mean[:p] != 0)
        self.live = np.flatnonzero(is_live if excluded is None else is_live & ~excluded)
        self.q = len(self.live)
        sd = margins.sd[self.live]
        self.scale = np.where(unit_sd & (sd > 0), sd, 1.0)
        self.weight = margins.weight
        self.centre = margins.mean if intercept else np.where(np.arange(width) < p, 0.0, y_origin)
        self._columns = np.concatenate([self.live, np.arange(p, width)])
        self._factors = np.concatenate([1 / self.scale, np.ones(width - p)])

    @property
    def y_centre(self) -> Floats:
        return self.centre[self.data.p :]

    @cached_property
    def norms(self) -> Floats:
        """The weighted length of each column of [Z Y]."""
        margins = self.data.margins
        squares = margins.squares + self.weight * (margins.mean - self.centre) ** 2
        return np.asarray(np.sqrt(squares[self._columns]) * self._factors)

    @cached_property
    def gram(self) -> Floats:
        """[Z Y]ᵀW[Z Y]."""
        if not self.data.tall:
            rows = self.rows()
            return rows.T @ rows
        cross = self.data.moments.cross
        if not self.intercept:
            shift = self.data.margins.mean - self.centre
            cross = cross + self.weight * np.outer(shift, shift)
        if self.q < self.data.p:
            cross = cross[np.ix_(self._columns, self._columns)]
        gram: Floats = cross * self._factors
        gram *= self._factors[:, np.newaxis]
        return gram

    @cached_property
    def root_weights(self) -> Floats:
        data = self.data
        return np.ones(data.n) if data.weights is None else np.sqrt(data.weights[data.rows])

    def responses(self) -> Floats:
        """Y, unweighted."""
        no_columns = np.empty(0, dtype=np.int64)
        return self._scaled(self.data.X.numbers.values, self.data.Y, self.data.rows, no_columns, slice(self.q, None))

    def rows(self, block: slice = slice(None)) -> Floats:
        """Dense rows of √W·[Z Y], whose plain least squares is the weighted least squares of the data."""
        data = self.data
        rows = data.rows[block]
        if data.X.is_dense:
            out = self._scaled(data.X.dense(), data.Y, rows, self.live, slice(None))
        else:
            out = self._scaled(data.X.take(rows).dense(), data.Y[rows], np.arange(len(rows)), self.live, slice(None))
        if data.weights is not None:
            out *= np.sqrt(data.weights[rows])[:, np.newaxis]
        return out

    def factored(self, kept: Ints | None = None) -> Factored:
        """Z, or its `kept` columns: unweighted, and with no dense copy of its indicators."""
        data = self.data
        kept = np.arange(self.q) if kept is None else kept
        columns = self.live[kept]
        numbers = data.X.numbers
        place_of_column = np.full(data.p + 1, BASELINE, dtype=np.int32)  # the last is for the baseline's own code
        place_of_column[columns] = np.arange(len(kept))
        live_numbers = np.flatnonzero(place_of_column[numbers.columns] >= 0)
        places = place_of_column[numbers.columns[live_numbers]].astype(np.int64)
        values = self._scaled(numbers.values, np.empty((0, 0)), data.rows, live_numbers, kept[places])
        if len(places) == len(kept):
            return Factored.of(values)

        categories = data.X.categories
        factors = 1 / self.scale[kept]
        means = self.centre[columns] * factors
        factors[places] = 1
        means[places] = 0
        codes = categories.codes if data.n == data.X.n else categories.take(data.rows).codes
        indicators = CategoryBlock(
            codes=codes if len(kept) == data.p else place_of_column[codes],
            starts=np.searchsorted(columns, categories.starts),
            stops=np.searchsorted(columns, categories.stops),
            shares=categories.shares[columns],
        )
        return Factored(DesignMatrix([DenseBlock(values, places), indicators], len(kept)), factors, means)

    def in_units(self, B: Floats, at_centre: Floats | None = None) -> tuple[Floats, Floats]:
        """Intercepts (grid × outputs) and coefficients (grid × p × outputs) in the columns' own units.

        B holds coefficients on Z, and `at_centre` the fits at Z = 0, by default Y's centre.
        """
        p = self.data.p
        coefficients = np.divide(B, self.scale[:, np.newaxis], order="C")
        if self.q < p:
            of_live = coefficients
            coefficients = np.zeros((len(B), p, B.shape[2]))
            coefficients[:, self.live] = of_live
        at_centre = self.y_centre if at_centre is None else at_centre
        return at_centre - self.centre[:p] @ coefficients, coefficients

    def _scaled(self, X: Floats, Y: Floats, rows: Ints, columns: Ints, places: Ints | slice) -> Floats:
        """Rows of [X[:, columns] Y], whose columns are at these `places` in [Z Y]."""
        margins = self.data.margins
        sources = self._columns[places]
        origin = (margins.origin if self.intercept else self.centre)[sources]
        offset = margins.offset[sources] * self.intercept
        out = np.empty((len(rows), len(sources)))
        scale_rows(X, Y, rows, columns, origin, offset, self._factors[places], out)
        return out
