"""Least squares on a few combinations of the standardised columns. With a class target it regresses the indicators."""

from abc import abstractmethod
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from statserve.methods.base import Count, FitSummary, Hyperparameter, Many, Method
from statserve.methods.losses import squares_path
from statserve.methods.paths import LinearPath
from statserve.methods.summary import Summary
from statserve.methods.unpenalised import constant_notes
from statserve.numerics.arrays import Floats, Ints
from statserve.numerics.linear.components import partial_least_squares, principal_components
from statserve.numerics.linear.decompositions import SVD
from statserve.preprocessing.design import Design
from statserve.preprocessing.encoding import Encoding

FIRST_COMPONENTS = 50
NEAR_THE_END = 0.6  # of an automatic grid
GROWTH = 3


class Components(Method):
    components: Count | Many[Count] | None = Field(None, description="How many directions to regress on.")

    hyperparameters: ClassVar[tuple[Hyperparameter, ...]] = (Hyperparameter("components", whole=True),)

    @abstractmethod
    def coefficients(self, svd: SVD, counts: Ints) -> Floats: ...

    @property
    def encoding(self) -> Encoding:
        return Encoding(all_levels=True)

    def fit(self, train: Design, grid: Floats) -> LinearPath:
        Z = train.standardized()
        return squares_path(train, Z, self.coefficients(Z.svd, grid.astype(np.int64)))

    def fit_final(self, train: Design, grid: Floats, chosen: int) -> FitSummary:
        Z = train.standardized()
        path = self.fit(train, grid)
        summary = Summary(singular_values=Z.svd.d.tolist())
        return FitSummary(path, path.at(chosen), summary=summary, notes=constant_notes(train, Z))

    def automatic_grid(self, train: Design, smallest: int) -> Floats:
        return np.arange(1.0, min(_most(train, smallest), FIRST_COMPONENTS) + 1)

    def extend_grid(self, train: Design, smallest: int, grid: Floats, best: int) -> Floats:
        if grid[best] <= NEAR_THE_END * grid[-1]:
            return np.empty(0)
        return np.arange(grid[-1] + 1, min(_most(train, smallest), GROWTH * grid[-1]) + 1)

    def why_infeasible(self, value: float | None, n: int, p: int) -> str | None:
        most = min(p, n - 1)
        if value is not None and value > most:
            return f"components is {value:,.0f}, but {n:,} rows of {p:,} encoded columns allow at most {most:,}"
        return None


class Pcr(Components):
    """Principal-components regression: least squares on the directions in which the columns vary most."""

    kind: Literal["pcr"]

    def coefficients(self, svd: SVD, counts: Ints) -> Floats:
        return principal_components(svd, counts)

    def automatic_grid(self, train: Design, smallest: int) -> Floats:
        """Every count, since the components take no notice of the target, and the last may matter most."""
        return np.arange(1.0, _most(train, smallest) + 1)


class Pls(Components):
    """Partial least squares: least squares on the directions that covary most with the target."""

    kind: Literal["pls"]

    def coefficients(self, svd: SVD, counts: Ints) -> Floats:
        return partial_least_squares(svd, counts)


def _most(train: Design, smallest: int) -> int:
    return max(min(len(train.standardized().svd.d), smallest - 1), 1)
