"""k nearest neighbours."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from statserve.methods.base import Count, Many, Method
from statserve.methods.paths import Path, Scores
from statserve.numerics.arrays import Floats, lazy
from statserve.numerics.moments import moments
from statserve.numerics.neighbors import Neighbors
from statserve.preprocessing.encoding import Encoding
from statserve.preprocessing.sample import Design
from statserve.preprocessing.schema import LARGEST
from statserve.preprocessing.stored import Stored, require

LARGEST_AUTOMATIC_K = 2_000


@dataclass(frozen=True)
class NeighborPath:
    """The training rows, in their own units, and how much a difference in each column counts."""

    X: Stored
    y: Stored
    weights: Stored
    n_classes: int
    ks: list[int]
    by_distance: bool
    manhattan: bool

    @lazy
    def neighbors(self) -> Neighbors:
        return Neighbors(self.X, self.y, self.n_classes, self.weights, self.manhattan)

    @lazy
    def effort(self) -> int:
        """A tree prunes nearly everything in few dimensions, and nothing in many."""
        n, p = self.X.shape
        return int(min(n, 40 * self.ks[0] << min(p, 30)) * p + 200 * self.ks[0])

    def predict(self, X: Floats) -> Scores:
        return Scores(*self.neighbors.votes(X, np.array(self.ks), self.by_distance))

    def at(self, i: int) -> Self:
        return replace(self, ks=self.ks[i : i + 1])

    def check(self, p: int, n_classes: int) -> None:
        n = self.y.size
        require((self.X.shape, self.y.shape, self.weights.shape) == ((n, p), (n,), (p,)), "its rows do not fit")
        require(len(self.ks) == 1 and 1 <= self.ks[0] <= n, "k is not between 1 and the number of rows")
        require(self.n_classes == n_classes, "its classes disagree")
        require(not n_classes or np.isin(self.y, np.arange(n_classes)).all(), "a row has no such class")
        largest = np.abs(self.X).max(axis=0)
        require(
            largest.max() <= LARGEST and self.weights.min() >= 0 and self.weights.max() <= 1e150, "a scale is absurd"
        )
        require((largest * self.weights).max() <= LARGEST, "a scale is absurd")


class Knn(Method):
    """The mean, or the vote, of the k nearest training rows. Rows tied with the k-th share its place."""

    kind: Literal["knn"]
    k: Count | Many[Count] | None = None
    standardize: bool = Field(True, description="Measure each column in its training sd.")
    weighting: Literal["uniform", "distance"] = "uniform"
    metric: Literal["euclidean", "manhattan"] = "euclidean"

    forms: ClassVar[tuple[str, ...]] = ("k",)
    restraints: ClassVar[tuple[str, ...]] = ("k",)
    counts: ClassVar[bool] = True
    path_type: ClassVar[type[Path]] = NeighborPath
    from_moments: ClassVar[bool] = False

    @property
    def layout(self) -> Encoding:
        return Encoding(all_levels=True)

    def fit(self, train: Design, grid: Floats) -> NeighborPath:
        weights = np.ones(train.p)
        if self.standardize:
            sd = moments(train.X, np.empty((train.n, 0)), np.arange(train.n), gram=False).sd
            weights = np.divide(1, sd, out=np.zeros(train.p), where=sd > 1e-150)
        ks = [int(k) for k in grid]
        by_distance, manhattan = self.weighting == "distance", self.metric == "manhattan"
        return NeighborPath(train.X, train.y, weights, train.n_classes, ks, by_distance, manhattan)

    def automatic_grid(self, train: Design, smallest: int) -> Floats:
        return np.arange(min(smallest, 50), 0, -1.0)

    def further(self, train: Design, smallest: int, grid: Floats, best: int) -> Floats:
        most = min(4 * grid[0], smallest, LARGEST_AUTOMATIC_K)
        if grid[best] <= 0.6 * grid[0] or most <= grid[0]:
            return np.empty(0)
        return np.setdiff1d(np.geomspace(grid[0], most, 16).round(), grid)

    def obstacle(self, value: float | None, n: int, p: int) -> str | None:
        return f"k is {value:,.0f}, but there are only {n:,} training rows" if value and value > n else None

    def effort(self, n: int, p: int, n_classes: int, predictions: int) -> float:
        k = max(self.given or [50])
        return 3e-4 + n * p * 3e-8 + predictions * (min(n, 30 * k * 2 ** min(p, 20)) * p * 1.5e-10 + k * 1.5e-7)

    def memory(self, n: int, p: int, n_classes: int) -> int:
        return 8 * n * (3 * p + 6)
