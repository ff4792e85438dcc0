"""A fit to the log of the target, which predicts the mean in the target's own units."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from statserve.methods.parts import Parts
from statserve.methods.paths import NeighborPath, Path, Scores
from statserve.numerics.arrays import Floats
from statserve.numerics.design import DesignMatrix
from statserve.preprocessing.columns import DesignColumns
from statserve.preprocessing.design import Design
from statserve.runtime.threads import blocks
from statserve.values import require

BLOCK_ROWS = 4_096
NEIGHBOR_ROWS = 5_000  # a search for every training row would cost more than all the rest


@dataclass(frozen=True)
class LogTargetPath(Path):
    """exp(fit) is about the median. Duan's smearing multiplies it by the mean of exp(residual) to give the mean."""

    on_log_scale: Path
    factors: Floats  # one for each grid point

    @classmethod
    def of(cls, path: Path, train: Design) -> Self:
        """From a path that was fitted on `train`, whose target is the log."""
        rows = np.arange(0, train.n, -(-train.n // NEIGHBOR_ROWS) if path.neighbors else 1)
        weights = np.ones(train.n) if train.weights is None else train.weights
        totals = []
        for block in blocks(len(rows), BLOCK_ROWS):
            some = rows[block]
            residuals = train.y[some, np.newaxis] - path.predict(train.X.take(some)).values[:, :, 0]
            with np.errstate(over="ignore"):
                totals.append(weights[some] @ np.exp(residuals))
        return cls(path, np.sum(totals, axis=0) / weights[rows].sum())

    @property
    def smearing(self) -> Floats:
        return self.factors

    @property
    def effort(self) -> int:
        return self.on_log_scale.effort

    @property
    def neighbors(self) -> NeighborPath | None:
        return self.on_log_scale.neighbors

    def predict(self, X: DesignMatrix) -> Scores:
        scores = self.on_log_scale.predict(X)
        with np.errstate(over="ignore"):
            return scores._replace(values=np.exp(scores.values) * self.factors[:, np.newaxis])

    def at(self, i: int) -> Self:
        return replace(self, on_log_scale=self.on_log_scale.at(i), factors=self.factors[i : i + 1])

    def check(self, p: int, n_classes: int) -> None:
        require(not n_classes and self.factors.shape == (1,) and self.factors[0] > 0, "its smearing is amiss")
        self.on_log_scale.check(p, n_classes)

    def parts(self, columns: DesignColumns) -> Parts | None:
        parts = self.on_log_scale.parts(columns)
        if parts is not None:
            parts.link = "log"
            parts.intercepts = parts.intercepts + np.log(self.factors)
        return parts

    def estimates(self, columns: DesignColumns) -> Floats | None:
        return self.on_log_scale.estimates(columns)
