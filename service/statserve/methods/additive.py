"""The additive model as a method."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from statserve.methods.additive_path import AdditivePath
from statserve.methods.base import FitSummary, Hyperparameter, Many, Method
from statserve.numerics.additive.backfitting import Backfitting
from statserve.numerics.additive.fit import MOST_INTERACTIONS, add_interactions, fit_main_effects
from statserve.numerics.additive.rows import BinnedRows
from statserve.numerics.arrays import FLOAT_BYTES, Floats
from statserve.numerics.glm.families import Link
from statserve.preprocessing.design import Design, DesignShape
from statserve.preprocessing.encoding import Encoding

Smoothing = Annotated[float, Field(ge=1e-6, le=1e12, strict=True)]

MOST_PAIRS = 200
DEFAULT_FOLDS = 5

SECONDS_A_FIT = 0.02
SECONDS_A_ROW_AND_TERM = 1e-7
BYTES_A_ROW_AND_FEATURE = 32  # its line, its distinct values, and its bins at each resolution
BYTES_A_ROW_AND_TERM = 2
BYTES_AN_INTERACTION = 2**21
BYTES_A_TABLE = 2**15
ROW_VECTORS = 12
VECTORS_AN_OUTPUT = 4
GRAM_COPIES = 4


class RawColumns(Method):
    """A method that takes each feature as it is, gaps and dates included, and builds its own basis."""

    links: ClassVar[tuple[Link, ...]] = ("identity", "logistic", "log")
    default_folds: ClassVar[int] = DEFAULT_FOLDS
    from_moments: ClassVar[bool] = False

    @property
    def encoding(self) -> Encoding:
        return Encoding(raw=True)

    @property
    def most_interactions(self) -> int:
        return MOST_INTERACTIONS

    def effort(self, shape: DesignShape, predictions: int) -> float:
        terms = shape.p - shape.indicators + self.most_interactions
        return shape.family.outputs * (SECONDS_A_FIT + (shape.n + predictions) * terms * SECONDS_A_ROW_AND_TERM)

    def memory(self, shape: DesignShape) -> int:
        numbers = shape.p - shape.indicators
        features = numbers + min(shape.indicators // 2, MOST_INTERACTIONS)  # categories are counted only by levels
        vectors = ROW_VECTORS + VECTORS_AN_OUTPUT * shape.family.outputs
        row = features * BYTES_A_ROW_AND_FEATURE + self.most_interactions * BYTES_A_ROW_AND_TERM + vectors * FLOAT_BYTES
        tables = self.most_interactions * (BYTES_AN_INTERACTION + BYTES_A_TABLE * shape.family.outputs)
        return shape.n * row + tables + GRAM_COPIES * FLOAT_BYTES * numbers**2


class Additive(RawColumns):
    """A curve for each number, an effect for each level, and the interactions that it finds."""

    kind: Literal["additive"]
    pairs: int | None = Field(
        None,
        ge=0,
        le=MOST_PAIRS,
        description=f"The most pairs; 0 gives curves alone. Default: up to {MOST_INTERACTIONS} pairs and triples.",
    )
    smoothing: Smoothing | Many[Smoothing] = Field(1.0, description="Multiplies every penalty that the data chose.")

    hyperparameters: ClassVar[tuple[Hyperparameter, ...]] = (Hyperparameter("smoothing", simpler_when_larger=True),)

    @property
    def most_interactions(self) -> int:
        return MOST_INTERACTIONS if self.pairs is None else self.pairs

    def fit(self, train: Design, grid: Floats) -> AdditivePath:
        return self._fit(train, grid)[0]

    def fit_final(self, train: Design, grid: Floats, chosen: int) -> FitSummary:
        path, df = self._fit(train, grid)
        return FitSummary(path, path.at(chosen), {"df": float(df[chosen])}, path_measures={"df": df})

    def _fit(self, train: Design, grid: Floats) -> tuple[AdditivePath, Floats]:
        rows = binned_rows(train)
        fit = fit_main_effects(rows, train.family, train.offset)
        add_interactions(fit, rows, self.pairs)
        return settled_path(fit, rows, grid, train.family.link)


def binned_rows(train: Design) -> BinnedRows:
    X = train.X
    return BinnedRows(
        list(X.numbers.values.T), list(X.categories.codes.T), train.y, train.family.n_classes, train.weights
    )


def settled_path(fit: Backfitting, rows: BinnedRows, smoothings: Floats, link: Link) -> tuple[AdditivePath, Floats]:
    """The fit at each smoothing, and its degrees of freedom there."""
    fits = []
    df = []
    for smoothing in smoothings:
        settled = fit.settled(smoothing)
        fits.append(settled.tables())
        df.append(settled.df)
    return AdditivePath(fits, rows.n_columns, rows.n_classes, link), np.array(df)
