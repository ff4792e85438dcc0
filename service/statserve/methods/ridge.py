"""Ridge: minimises L + ½λ‖β‖², where L is ½ RSS, or for classes the negative log-likelihood."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from statserve.methods.base import FitSummary, Hyperparameter, Many
from statserve.methods.paths import Path
from statserve.methods.penalised import LAMBDA, Penalised, Shrinker
from statserve.methods.summary import Summary
from statserve.numerics.arrays import Floats, lazy
from statserve.numerics.glm.logistic import LogisticRidge
from statserve.numerics.linear.ridge import SVD, spectrum
from statserve.preprocessing.design import Design
from statserve.values import Note

Positive = Annotated[float, Field(gt=0, strict=True)]


class _Squares(Shrinker):
    @lazy
    def spectrum(self) -> SVD:
        return spectrum(self.scaled)

    @property
    def typical(self) -> float:
        return float(self.spectrum.d[0] ** 2)

    @lazy
    def _logistic(self) -> LogisticRidge:
        """On the principal components, which the penalty cannot tell from the columns, and which are at most n."""
        assert self.present
        components = self.scaled.rows()[:, : self.scaled.q] @ self.spectrum.V
        return LogisticRidge(components, self.present.labels, self.scaled.intercept)

    def positive(self, penalties: Floats) -> tuple[Floats, Floats]:
        if not self.present:
            return np.tile(self.scaled.centre[-1:], (len(penalties), 1)), self.spectrum.path(penalties)
        levels, B = zip(*(self._logistic.solve(penalty)[:2] for penalty in penalties), strict=True)
        return np.array(levels), self.spectrum.V @ np.array(B)

    def size(self, B: Floats) -> float:
        return float(np.vdot(B, B))

    def middle(self, B: Floats) -> Floats:
        return np.asarray(B.mean(axis=1, keepdims=True))

    def penalty_for(self, form: str, value: float) -> float:
        if form != "df":
            return super().penalty_for(form, value)
        if value >= len(self.spectrum.d):
            return 0.0
        return self.reaching(lambda penalty: float(self.spectrum.shrinkage(penalty).sum()), value)


class Ridge(Penalised):
    """Shrinks every coefficient. With a class target it is penalised logistic regression."""

    kind: Literal["ridge"]
    df: Positive | Many[Positive] | None = Field(None, description="The degrees of freedom, Σ d²/(d² + λ).")
    bound: Positive | Many[Positive] | None = Field(None, description="S in βᵀβ ≤ S.")

    hyperparameters: ClassVar[tuple[Hyperparameter, ...]] = (LAMBDA, Hyperparameter("df"), Hyperparameter("bound"))

    def shrinker(self, train: Design) -> _Squares:
        return _Squares(train, train.standardized(intercept=self.intercept, unit_sd=self.standardize))

    def automatic_grid(self, train: Design, smallest: int) -> Floats:
        """From where every direction is shrunk away to where none is shrunk at all."""
        d = self.shrinker(train).spectrum.d
        if not len(d):
            return np.ones(1)
        if train.family.n_classes:
            return np.geomspace(1e3 * d[0] ** 2, 1e-4 * max(d[-1] ** 2, 1e-8 * d[0] ** 2), 50)
        return np.geomspace(1e4 * d[0] ** 2, 1e-6 * d[-1] ** 2, 100)

    def floor(self, train: Design, grid: Floats) -> float:
        return float(self.shrinker(train).spectrum.d[-1] ** 2) * (10 if train.family.n_classes else 1e-3)

    def why_infeasible(self, value: float | None, n: int, p: int) -> str | None:
        most = min(p, n - self.intercept)
        if self.setting(None).popitem()[0] == "df" and value is not None and value > most:
            return f"df is {value:g}, but {n:,} rows of {p:,} columns allow at most {most:,}"
        return None

    def describe(self, shrinker: Shrinker, penalty: float, B: Floats, fitted: Path) -> FitSummary:
        assert isinstance(shrinker, _Squares)
        shrinkage = shrinker.spectrum.shrinkage(penalty)
        forms = {"lambda": penalty, "df": float(shrinkage.sum()), "bound": shrinker.size(B)}
        summary = Summary(singular_values=shrinker.spectrum.d.tolist(), shrinkage=shrinkage.tolist())
        slack = Note(
            code="no_shrinkage",
            message=f"The {self.setting(None).popitem()[0]} asked for needs no penalty, so lambda is 0.",
        )
        return FitSummary(
            fitted,
            fitted,
            {**forms},
            summary=summary,
            notes=[slack] if not penalty and self.setting(None).popitem()[0] != "lambda" else [],
        )
