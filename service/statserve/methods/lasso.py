"""The lasso: minimises L + λ‖β‖₁, where L is ½ RSS, or for classes the negative log-likelihood."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from statserve.errors import InvalidInput
from statserve.methods.base import FitSummary, Hyperparameter, Many
from statserve.methods.paths import Path
from statserve.methods.penalised import LAMBDA, NonNegative, Penalised, Shrinker
from statserve.numerics.arrays import Floats, lazy
from statserve.numerics.glm.logistic import LogisticLasso
from statserve.numerics.linear.lasso import GramLasso, WorkingSetLasso, lasso
from statserve.preprocessing.design import Design

Share = Annotated[float, Field(ge=0, le=1, strict=True)]


class _Absolutes(Shrinker):
    @lazy
    def solver(self) -> GramLasso | WorkingSetLasso:
        if not self.present:
            return lasso(self.scaled)
        Z = self.scaled.rows()[:, : self.scaled.q]
        return WorkingSetLasso(Z, LogisticLasso(Z[:, :0], self.present.labels, self.scaled.intercept))

    @property
    def typical(self) -> float:
        """The least λ that leaves no coefficient, and a hair more against rounding."""
        return self.solver.ceiling * (1 + 1e-12) or 1.0

    def positive(self, penalties: Floats) -> tuple[Floats, Floats]:
        return self.solver.path(penalties)

    def size(self, B: Floats) -> float:
        return float(np.abs(B).sum())

    def middle(self, B: Floats) -> Floats:
        return np.asarray(np.median(B, axis=1, keepdims=True))

    def penalty_for(self, form: str, value: float) -> float:
        if form != "fraction":
            return super().penalty_for(form, value)
        if self.free_size is None:
            raise InvalidInput(
                "no_unique_fit",
                "fraction is a share of the unpenalised fit, which is not unique here: there are too many or redundant"
                " columns (as with a category of over two levels), or separated classes. Give lambda or bound.",
            )
        return super().penalty_for("bound", value * self.free_size)


class Lasso(Penalised):
    """Shrinks coefficients, some to exactly 0. With a class target it is penalised logistic regression."""

    kind: Literal["lasso"]
    bound: NonNegative | Many[NonNegative] | None = Field(None, description="t in Σ|β| ≤ t.")
    fraction: Share | Many[Share] | None = Field(None, description="`bound` over its value with no penalty.")

    hyperparameters: ClassVar[tuple[Hyperparameter, ...]] = (
        LAMBDA,
        Hyperparameter("bound"),
        Hyperparameter("fraction"),
    )

    def shrinker(self, train: Design) -> Shrinker:
        return _Absolutes(train, train.standardized(intercept=self.intercept, unit_sd=self.standardize))

    def automatic_grid(self, train: Design, smallest: int) -> Floats:
        shrinker = self.shrinker(train)
        if shrinker.trivial:
            return np.ones(1)
        if train.family.n_classes or smallest <= train.p:
            return shrinker.typical * np.geomspace(
                1, 1e-3 if smallest > train.p else 1e-2, 60 if train.family.n_classes else 100
            )
        # Correlated columns may lower the error only near least squares, so a few long steps go all the way there.
        tail = np.geomspace(1e-3, 1e-10 * self._lateness(train), 11)[1:]
        return shrinker.typical * np.concatenate([np.geomspace(1, 1e-3, 90), tail])

    def floor(self, train: Design, grid: Floats) -> float:
        return float(grid[0]) * self._lateness(train) * (1e4 if train.family.n_classes or not train.data.tall else 10)

    def _lateness(self, train: Design) -> float:
        """A column in small units enters the path that much later."""
        norms = train.standardized(intercept=self.intercept, unit_sd=self.standardize).norms[: -train.data.Y.shape[1]]
        return float(norms.min() / norms.max())

    def why_infeasible(self, value: float | None, n: int, p: int) -> str | None:
        if self.setting(None).popitem()[0] == "fraction" and p > n - self.intercept:
            return (
                f"fraction needs a unique unpenalised fit, which {n:,} rows of {p:,} columns lack; give lambda or bound"
            )
        return None

    def describe(self, shrinker: Shrinker, penalty: float, B: Floats, fitted: Path) -> FitSummary:
        bound, free = shrinker.size(B), shrinker.free_size
        return FitSummary(
            fitted, fitted, {"lambda": penalty, "bound": bound, "fraction": bound / free if free else None}
        )
