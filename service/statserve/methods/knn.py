"""k nearest neighbours."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from statserve.methods.base import SECONDS_A_FIT, Count, Hyperparameter, Many, Method
from statserve.methods.paths import NeighborPath, Scores
from statserve.numerics.arrays import FLOAT_BYTES, Floats
from statserve.numerics.linear.data import LEAST_SD
from statserve.numerics.linear.moments import Moments, moments
from statserve.preprocessing.design import Design, DesignShape
from statserve.preprocessing.encoding import Encoding

FIRST_AUTOMATIC_K = 50
LARGEST_AUTOMATIC_K = 2_000
NEAR_THE_END = 0.6  # of an automatic grid
GROWTH = 4
EXTENSION_POINTS = 16
CANCELLATION = 1e-2  # a row that leaves under this share of a column's sum of squares is not subtracted from it

SECONDS_AN_INDEXED_VALUE = 3e-8
SECONDS_A_MEASURED_VALUE = 1.5e-10
SECONDS_A_NEIGHBOR = 1.5e-7
MEASURED_A_CORNER = 30  # points, for each neighbour and each of the 2ᵖ corners of a box


class Knn(Method):
    """The mean, or the vote, of the k nearest training rows. Rows tied with the k-th share its place."""

    kind: Literal["knn"]
    k: Count | Many[Count] | None = None
    standardize: bool = Field(default=True, description="Measure each number, and each category as a whole, in its sd.")
    weighting: Literal["uniform", "distance"] = "uniform"
    metric: Literal["euclidean", "manhattan"] = "euclidean"

    hyperparameters: ClassVar[tuple[Hyperparameter, ...]] = (Hyperparameter("k", whole=True, simpler_when_larger=True),)
    from_moments: ClassVar[bool] = False

    @property
    def encoding(self) -> Encoding:
        return Encoding(all_levels=True)

    def fit(self, train: Design, grid: Floats) -> NeighborPath:
        return NeighborPath(
            X=train.X.dense(),
            y=train.y,
            inverse_scales=self._inverse_scales(train, _margins(train).sd ** 2)
            if self.standardize
            else np.ones(train.p),
            n_classes=train.family.n_classes,
            ks=[int(k) for k in grid],
            by_distance=self.weighting == "distance",
            manhattan=self.metric == "manhattan",
            row_weights=train.weights,
        )

    def leave_one_out(self, train: Design, grid: Floats) -> Scores:
        """One search, in which each row measures with the scales that the other rows give."""
        path = self.fit(train, grid)
        scales = self._inverse_scales(train, _variances_without(train)) if self.standardize else np.ones_like(path.X)
        return Scores(*path.index.votes_of_the_others(np.array(path.ks), scales, by_distance=path.by_distance))

    def automatic_grid(self, train: Design, smallest: int) -> Floats:
        return np.arange(min(smallest, FIRST_AUTOMATIC_K), 0, -1.0)

    def extend_grid(self, train: Design, smallest: int, grid: Floats, best: int) -> Floats:
        most = min(GROWTH * grid[0], smallest, LARGEST_AUTOMATIC_K)
        if grid[best] <= NEAR_THE_END * grid[0] or most <= grid[0]:
            return np.empty(0)
        return np.setdiff1d(np.geomspace(grid[0], most, EXTENSION_POINTS).round(), grid)

    def why_infeasible(self, value: float | None, n: int, p: int) -> str | None:
        return f"k is {value:,.0f}, but there are only {n:,} training rows" if value and value > n else None

    def effort(self, shape: DesignShape, predictions: int) -> float:
        k = max(self.values or [FIRST_AUTOMATIC_K])
        measured = min(shape.n, MEASURED_A_CORNER * k * 2 ** min(shape.p, 20))
        a_prediction = measured * shape.p * SECONDS_A_MEASURED_VALUE + k * SECONDS_A_NEIGHBOR
        return float(SECONDS_A_FIT + shape.n * shape.p * SECONDS_AN_INDEXED_VALUE + predictions * a_prediction)

    def memory(self, shape: DesignShape) -> int:
        """Its rows are dense, and are copied into a tree or a screen."""
        return FLOAT_BYTES * shape.n * (3 * shape.p + shape.indicators + 8)

    def _inverse_scales(self, train: Design, variances: Floats) -> Floats:
        """From the columns' variances (… × p).

        A category's indicators share the sum of theirs, so it adds as much to a squared distance as a number does.
        """
        variances = variances.copy()
        for term, columns in zip(train.columns.terms, train.columns.slices, strict=True):
            if term.kind == "category" and len(term.names) > 1:
                total = variances[..., columns].sum(axis=-1, keepdims=True)
                # Two levels differ in two indicators, which count as √2 by Euclid's measure, but as 2 by Manhattan's.
                variances[..., columns] = total * (2 if self.metric == "manhattan" else 1)
        sd = np.sqrt(variances)
        return np.asarray(np.divide(1, sd, out=np.zeros_like(sd), where=sd > LEAST_SD))


def _margins(train: Design, without: int | None = None) -> Moments:
    rows = np.arange(train.n) if without is None else np.delete(np.arange(train.n), without)
    return moments(train.X, np.empty((train.n, 0)), rows, train.weights, gram=False)


def _variances_without(train: Design) -> Floats:
    """Each column's variance with each row left out: n × p."""
    whole = _margins(train)
    weights = np.ones((train.n, 1)) if train.weights is None else train.weights[:, np.newaxis]
    rest = whole.weight - weights
    deviations = (train.X.dense() - whole.origin) - whole.offset
    with np.errstate(all="ignore"):
        squares = whole.squares - deviations**2 * (weights * whole.weight / rest)
        variances = np.where(whole.varies, squares / rest, 0)
    is_doubtful = (whole.varies & ~(squares > CANCELLATION * whole.squares)) | (rest < CANCELLATION * whole.weight)
    for row in np.flatnonzero(is_doubtful.any(axis=1)).tolist():
        variances[row] = _margins(train, without=row).sd ** 2
    return variances
