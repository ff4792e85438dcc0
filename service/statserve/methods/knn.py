"""k nearest neighbours."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from statserve.methods.base import Count, Hyperparameter, Many, Method
from statserve.methods.paths import NeighborPath, Path
from statserve.numerics.arrays import Floats
from statserve.numerics.linear.moments import moments
from statserve.preprocessing.design import Design, DesignShape
from statserve.preprocessing.encoding import Encoding

LARGEST_AUTOMATIC_K = 2_000


class Knn(Method):
    """The mean, or the vote, of the k nearest training rows. Rows tied with the k-th share its place."""

    kind: Literal["knn"]
    k: Count | Many[Count] | None = None
    standardize: bool = Field(True, description="Measure each column in its training sd.")
    weighting: Literal["uniform", "distance"] = "uniform"
    metric: Literal["euclidean", "manhattan"] = "euclidean"

    hyperparameters: ClassVar[tuple[Hyperparameter, ...]] = (Hyperparameter("k", whole=True, simpler_when_larger=True),)
    path_type: ClassVar[type[Path]] = NeighborPath
    from_moments: ClassVar[bool] = False

    @property
    def encoding(self) -> Encoding:
        return Encoding(all_levels=True)

    def fit(self, train: Design, grid: Floats) -> NeighborPath:
        weights = np.ones(train.p)
        if self.standardize:
            sd = moments(train.X.dense(), np.empty((train.n, 0)), np.arange(train.n), gram=False).sd
            weights = np.divide(1, sd, out=np.zeros(train.p), where=sd > 1e-150)
        ks = [int(k) for k in grid]
        by_distance, manhattan = self.weighting == "distance", self.metric == "manhattan"
        return NeighborPath(train.X.dense(), train.y, weights, train.family.n_classes, ks, by_distance, manhattan)

    def automatic_grid(self, train: Design, smallest: int) -> Floats:
        return np.arange(min(smallest, 50), 0, -1.0)

    def extend_grid(self, train: Design, smallest: int, grid: Floats, best: int) -> Floats:
        most = min(4 * grid[0], smallest, LARGEST_AUTOMATIC_K)
        if grid[best] <= 0.6 * grid[0] or most <= grid[0]:
            return np.empty(0)
        return np.setdiff1d(np.geomspace(grid[0], most, 16).round(), grid)

    def why_infeasible(self, value: float | None, n: int, p: int) -> str | None:
        return f"k is {value:,.0f}, but there are only {n:,} training rows" if value and value > n else None

    def effort(self, shape: DesignShape, predictions: int) -> float:
        n, p = shape.n, shape.p
        k = max(self.values or [50])
        return 3e-4 + n * p * 3e-8 + predictions * (min(n, 30 * k * 2 ** min(p, 20)) * p * 1.5e-10 + k * 1.5e-7)

    def memory(self, shape: DesignShape) -> int:
        n, p = shape.n, shape.p
        return 8 * n * (3 * p + 6)
