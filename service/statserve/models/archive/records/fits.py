"""A model's family and its one fit."""

from typing import Annotated, Literal

from pydantic import Field

from statserve.methods.additive_path import AdditivePath
from statserve.methods.log_target import LogTargetPath
from statserve.methods.paths import LinearPath, NeighborPath
from statserve.models.archive.records.base import TAG, Array, Record
from statserve.numerics.additive.tables import Axis, Tables, Term
from statserve.numerics.glm.families import Binomial, Gaussian, Multinomial, Tweedie


class GaussianRecord(Record, of=Gaussian):
    record: Literal["gaussian"] = "gaussian"


class BinomialRecord(Record, of=Binomial):
    record: Literal["binomial"] = "binomial"


class MultinomialRecord(Record, of=Multinomial):
    record: Literal["multinomial"] = "multinomial"
    n_classes: int = Field(ge=1)


class TweedieRecord(Record, of=Tweedie):
    record: Literal["tweedie"] = "tweedie"
    power: float = Field(ge=1, le=2)


FamilyRecord = Annotated[GaussianRecord | BinomialRecord | MultinomialRecord | TweedieRecord, Field(discriminator=TAG)]


class LinearRecord(Record, of=LinearPath):
    record: Literal["linear"] = "linear"
    intercepts: Array
    coefficients: Array
    n_classes: int
    link: Literal["identity", "log", "simplex", "logistic"]
    separated: bool


class NeighborsRecord(Record, of=NeighborPath):
    record: Literal["neighbors"] = "neighbors"
    X: Array
    y: Array
    inverse_scales: Array
    n_classes: int
    ks: list[int]
    by_distance: bool
    manhattan: bool
    row_weights: Array | None


class AxisRecord(Record, of=Axis):
    feature: int
    knots: Array
    categorical: bool


class TableRecord(Record, of=Term):
    axes: tuple[int, ...]
    values: Array
    standard_errors: Array | None


class TablesRecord(Record, of=Tables):
    intercepts: Array
    axes: list[AxisRecord]
    terms: list[TableRecord]


class AdditiveRecord(Record, of=AdditivePath):
    record: Literal["additive"] = "additive"
    fits: list[TablesRecord]
    n_features: int
    n_classes: int
    link: Literal["identity", "log", "logistic"]


DirectRecord = LinearRecord | NeighborsRecord | AdditiveRecord


class LogTargetRecord(Record, of=LogTargetPath):
    record: Literal["log_target"] = "log_target"
    on_log_scale: Annotated[DirectRecord, Field(discriminator=TAG)]
    factors: Array


PathRecord = Annotated[DirectRecord | LogTargetRecord, Field(discriminator=TAG)]
