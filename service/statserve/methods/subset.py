"""Least squares on a chosen subset of the encoded columns."""

from math import comb
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from statserve.methods.base import Hyperparameter, Many, Method
from statserve.methods.ols import squares_path
from statserve.methods.paths import LinearPath
from statserve.numerics.arrays import Floats
from statserve.numerics.linear import subsets
from statserve.preprocessing.design import Design, DesignShape
from statserve.settings import limits

Size = Annotated[int, Field(ge=0, le=2**53)]


class Subset(Method):
    """Subset selection. With a class target it regresses the class indicators."""

    kind: Literal["subset"]
    size: Size | Many[Size] | None = Field(None, description="How many encoded columns to keep.")
    search: Literal["best", "forward", "backward"] = "best"

    hyperparameters: ClassVar[tuple[Hyperparameter, ...]] = (Hyperparameter("size", whole=True),)

    def fit(self, train: Design, grid: Floats) -> LinearPath:
        scaled, sizes = train.standardized(), grid.astype(np.int64)
        if self.search == "best":
            chosen = subsets.best(scaled, sizes)
            B = np.concatenate([subsets.nested_fits(scaled, columns, np.array([len(columns)])) for columns in chosen])
        else:
            order = subsets.forward(scaled, int(sizes.max())) if self.search == "forward" else subsets.backward(scaled)
            B = subsets.nested_fits(scaled, order, sizes)
        return squares_path(train, scaled, B)

    def automatic_grid(self, train: Design, smallest: int) -> Floats:
        most = min(train.p, smallest - 1)
        return np.arange((min(most, 50) if self.search == "forward" else most) + 1.0)

    def extend_grid(self, train: Design, smallest: int, grid: Floats, best: int) -> Floats:
        most = min(train.p, smallest - 1, 3 * grid[-1]) if grid[best] > 0.6 * grid[-1] else 0
        return np.arange(grid[-1] + 1, most + 1)

    def why_infeasible(self, value: float | None, n: int, p: int) -> str | None:
        if value is not None and value > min(p, n - 1):
            return f"size is {value:,.0f}, but {n:,} rows of {p:,} encoded columns allow at most {min(p, n - 1):,}"
        if self.search == "backward" and p >= n:
            return f"backward search needs more rows ({n:,}) than columns ({p:,}); use search forward"
        most = limits()
        if self.search == "best" and p > most.max_subset_columns:
            size = min(p, n - 1) if value is None else int(value)
            if comb(p, min(size, p // 2, 40)) > most.max_subset_candidates:
                return (
                    f"the best subset of {p:,} columns is beyond the limits of {most.max_subset_columns} columns"
                    f" (STATSERVE_MAX_SUBSET_COLUMNS) and {most.max_subset_candidates:,} candidates"
                    " (STATSERVE_MAX_SUBSET_CANDIDATES); use search forward, or a smaller size"
                )
        return None

    def effort(self, shape: DesignShape, predictions: int) -> float:
        n, p = shape.n, shape.p
        search = 1e-6 * 1.35 ** min(p, 40) if self.search == "best" else 0
        return super().effort(shape, predictions) + 1e-4 * min(n, p) + search

    def memory(self, shape: DesignShape) -> int:
        n, p, n_classes = shape.n, shape.p, shape.family.n_classes
        depth = int(max(self.values or [min(n, p)]))
        search = 8 * p * p * depth if self.search == "best" and depth > 1 else 0
        return super().memory(shape) + search + 32 * p * len(self.values or range(depth)) * max(n_classes, 1)
