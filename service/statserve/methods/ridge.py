"""Ridge: minimises L + ½λ‖β‖², where L is half the deviance."""

from dataclasses import replace
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from statserve.methods.base import FitSummary, Hyperparameter, Many
from statserve.methods.penalised import BOUND, LAMBDA, Penalised
from statserve.methods.penalties import PenalisedLoss
from statserve.methods.summary import Summary
from statserve.numerics.arrays import Floats
from statserve.numerics.linear.ridge import avoids_svd
from statserve.values import Note

Positive = Annotated[float, Field(gt=0, strict=True)]

DF = Hyperparameter("df")


class Ridge(Penalised):
    """Shrinks every coefficient. With a class target it is penalised logistic regression."""

    kind: Literal["ridge"]
    df: Positive | Many[Positive] | None = Field(None, description="The degrees of freedom, Σ d²/(d² + λ).")
    bound: Positive | Many[Positive] | None = Field(None, description="S in βᵀβ ≤ S.")

    hyperparameters: ClassVar[tuple[Hyperparameter, ...]] = (LAMBDA, DF, BOUND)

    @property
    def alpha(self) -> float:
        return 0.0

    def penalty_for(self, problem: PenalisedLoss, value: float) -> float:
        if self.hyperparameter != DF:
            return super().penalty_for(problem, value)
        svd = problem.Z.svd
        if value >= len(svd.d):
            return 0.0
        curvature = problem.loss.curvature
        return problem.invert(lambda penalty: float(svd.shrinkage(penalty / curvature).sum()), value)

    def why_infeasible(self, value: float | None, n: int, p: int) -> str | None:
        most = min(p, n - self.intercept)
        if self.hyperparameter == DF and value is not None and value > most:
            return f"df is {value:g}, but {n:,} rows of {p:,} columns allow at most {most:,}"
        return None

    def described(
        self, fit: FitSummary, problem: PenalisedLoss, penalties: Floats, B: Floats, chosen: int
    ) -> FitSummary:
        penalty = float(penalties[chosen])
        complexity = {"lambda": penalty, "df": None, "bound": problem.size(B[chosen])}
        if not penalty and self.hyperparameter and self.hyperparameter != LAMBDA:
            message = f"The {self.hyperparameter.name} asked for needs no penalty, so lambda is 0."
            fit.notes.append(Note(code="no_shrinkage", message=message))
        if avoids_svd(problem.Z):
            return replace(fit, complexity=complexity)
        svd = problem.Z.svd
        shrinkage = svd.shrinkage(penalties[:, np.newaxis] / problem.loss.curvature)
        df = shrinkage.sum(axis=1)
        return replace(
            fit,
            complexity=complexity | {"df": float(df[chosen])},
            path_measures={"df": df},
            summary=Summary(singular_values=svd.d.tolist(), shrinkage=shrinkage[chosen].tolist()),
        )
