"""Least squares on a chosen subset of the encoded columns."""

from math import comb
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from statserve.methods.base import Hyperparameter, Many, Method
from statserve.methods.losses import squares_path
from statserve.methods.paths import LinearPath
from statserve.numerics.arrays import FLOAT_BYTES, Floats
from statserve.numerics.linear import subsets
from statserve.preprocessing.design import Design, DesignShape
from statserve.settings import limits

Size = Annotated[int, Field(ge=0, le=2**53)]

FIRST_FORWARD_SIZES = 50
NEAR_THE_END = 0.6  # of an automatic grid
GROWTH = 3
ENOUGH_TO_COUNT = 40  # subsets of this size are beyond any limit, so larger ones need not be counted
SECONDS_A_STEP = 1e-4
SECONDS_A_NODE = 1e-6
NODES_A_COLUMN = 1.35  # the factor by which each column lengthens a typical search
PATH_COPIES = 4


class Subset(Method):
    """Subset selection. With a class target it regresses the class indicators."""

    kind: Literal["subset"]
    size: Size | Many[Size] | None = Field(None, description="How many encoded columns to keep.")
    search: Literal["best", "forward", "backward"] = "best"

    hyperparameters: ClassVar[tuple[Hyperparameter, ...]] = (Hyperparameter("size", whole=True),)

    def fit(self, train: Design, grid: Floats) -> LinearPath:
        Z = train.standardized()
        sizes = grid.astype(np.int64)
        if self.search == "best":
            chosen = subsets.best(Z, sizes)
            B = np.concatenate([subsets.nested_fits(Z, columns, np.array([len(columns)])) for columns in chosen])
        else:
            order = subsets.forward(Z, int(sizes.max())) if self.search == "forward" else subsets.backward(Z)
            B = subsets.nested_fits(Z, order, sizes)
        return squares_path(train, Z, B)

    def automatic_grid(self, train: Design, smallest: int) -> Floats:
        most = min(train.p, smallest - 1)
        if self.search == "forward":
            most = min(most, FIRST_FORWARD_SIZES)
        return np.arange(most + 1.0)

    def extend_grid(self, train: Design, smallest: int, grid: Floats, best: int) -> Floats:
        if grid[best] <= NEAR_THE_END * grid[-1]:
            return np.empty(0)
        return np.arange(grid[-1] + 1, min(train.p, smallest - 1, GROWTH * grid[-1]) + 1)

    def why_infeasible(self, value: float | None, n: int, p: int) -> str | None:
        largest = min(p, n - 1)
        if value is not None and value > largest:
            return f"size is {value:,.0f}, but {n:,} rows of {p:,} encoded columns allow at most {largest:,}"
        if self.search == "backward" and p >= n:
            return f"backward search needs more rows ({n:,}) than columns ({p:,}); use search forward"
        most = limits()
        if self.search == "best" and p > most.max_subset_columns:
            size = largest if value is None else int(value)
            if comb(p, min(size, p // 2, ENOUGH_TO_COUNT)) > most.max_subset_candidates:
                return (
                    f"the best subset of {p:,} columns is beyond the limits of {most.max_subset_columns} columns"
                    f" (STATSERVE_MAX_SUBSET_COLUMNS) and {most.max_subset_candidates:,} candidates"
                    " (STATSERVE_MAX_SUBSET_CANDIDATES); use search forward, or a smaller size"
                )
        return None

    def effort(self, shape: DesignShape, predictions: int) -> float:
        search = SECONDS_A_NODE * NODES_A_COLUMN ** min(shape.p, ENOUGH_TO_COUNT) if self.search == "best" else 0
        return super().effort(shape, predictions) + SECONDS_A_STEP * min(shape.n, shape.p) + search

    def memory(self, shape: DesignShape) -> int:
        p = shape.p
        depth = int(max(self.values or [min(shape.n, p)]))
        search = p * p * depth if self.search == "best" and depth > 1 else 0
        path = PATH_COPIES * p * len(self.values or range(depth)) * shape.family.outputs
        return super().memory(shape) + FLOAT_BYTES * (search + path)
