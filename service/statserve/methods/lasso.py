"""The elastic net minimises L + λ(α‖β‖₁ + ½(1 − α)‖β‖²), where L is half the deviance. The lasso has α = 1."""

from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from statserve.errors import InvalidInput
from statserve.methods.base import FitSummary, Hyperparameter, Many
from statserve.methods.penalised import BOUND, LAMBDA, NonNegative, Penalised, Share
from statserve.methods.penalties import PenalisedLoss
from statserve.numerics.arrays import Floats
from statserve.values import as_list

FRACTION = Hyperparameter("fraction")
MOST_DF_COLUMNS = 100  # the elastic net's df takes a decomposition at each point of the path


class Lasso(Penalised):
    """Shrinks coefficients, some to exactly 0. With a class target it is penalised logistic regression."""

    kind: Literal["lasso"]
    bound: NonNegative | Many[NonNegative] | None = Field(None, description="t in Σ|β| ≤ t.")
    fraction: Share | Many[Share] | None = Field(None, description="`bound` over its value with no penalty.")

    hyperparameters: ClassVar[tuple[Hyperparameter, ...]] = (LAMBDA, BOUND, FRACTION)

    @property
    def alpha(self) -> float:
        return 1.0

    def penalty_for(self, problem: PenalisedLoss, value: float) -> float:
        if self.hyperparameter != FRACTION:
            return super().penalty_for(problem, value)
        if problem.unpenalised_size is None:
            raise InvalidInput(
                "no_unique_fit",
                "fraction is a share of the unpenalised fit, which is not unique here: there are too many or redundant"
                " columns (as with a category of over two levels), or separated classes. Give lambda or bound.",
            )
        return problem.penalty_for_bound(value * problem.unpenalised_size)

    def why_infeasible(self, value: float | None, n: int, p: int) -> str | None:
        if self.hyperparameter == FRACTION and p > n - self.intercept:
            return (
                f"fraction needs a unique unpenalised fit, which {n:,} rows of {p:,} columns lack; give lambda or bound"
            )
        return None

    def described(
        self, fit: FitSummary, problem: PenalisedLoss, penalties: Floats, B: Floats, chosen: int
    ) -> FitSummary:
        bounds = np.abs(B).sum(axis=(1, 2))
        measures = {"df": B.any(axis=2).sum(axis=1).astype(float)}
        complexity = {"lambda": float(penalties[chosen]), "bound": float(bounds[chosen]), "fraction": None}
        if problem.unpenalised_size:
            measures["fraction"] = bounds / problem.unpenalised_size
            complexity["fraction"] = float(measures["fraction"][chosen])
        return replace(fit, complexity=complexity, path_measures=measures)


class ElasticNet(Penalised):
    """Between ridge and the lasso: it sets some coefficients to 0, and keeps correlated columns together."""

    kind: Literal["elastic_net"]
    l1_ratio: Share | Many[Share] = Field(0.5, description="α, the lasso's share of the penalty. A list is tuned.")

    hyperparameters: ClassVar[tuple[Hyperparameter, ...]] = (LAMBDA,)

    @property
    def alpha(self) -> float:
        return max(as_list(self.l1_ratio))

    def variants(self) -> list[Self]:
        ratios = dict.fromkeys(as_list(self.l1_ratio))
        if not isinstance(self.l1_ratio, list):
            return super().variants()
        return [variant.model_copy(update={"l1_ratio": ratio}) for variant in super().variants() for ratio in ratios]

    def setting(self, value: float | None) -> dict[str, Any]:
        return {"l1_ratio": self.l1_ratio} | super().setting(value)

    def described(
        self, fit: FitSummary, problem: PenalisedLoss, penalties: Floats, B: Floats, chosen: int
    ) -> FitSummary:
        measures = {}
        if len(penalties) > 1 and 0 < problem.Z.q <= MOST_DF_COLUMNS:
            ridges = penalties * (1 - self.alpha) / problem.loss.curvature
            measures["df"] = np.array([_df(problem.Z.gram, *point) for point in zip(B, ridges, strict=True)])
        return replace(fit, complexity={"lambda": float(penalties[chosen])}, path_measures=measures)


def _df(gram: Floats, B: Floats, ridge: float) -> float:
    """Ridge's df on the columns in use."""
    used = np.flatnonzero(B.any(axis=1))
    if not ridge:
        return len(used)
    eigenvalues = np.linalg.eigvalsh(gram[np.ix_(used, used)]).clip(min=0)
    return float((eigenvalues / (eigenvalues + ridge)).sum())
