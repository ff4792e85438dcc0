"""A model's input schema and fitted steps."""

from typing import Annotated, Literal

from pydantic import Field

from statserve.models.archive.records.base import TAG, Array, Record
from statserve.preprocessing.columns import Term
from statserve.preprocessing.preprocessor import Preprocessor
from statserve.preprocessing.schema import Feature, InputSchema
from statserve.preprocessing.steps.indicators import FittedIndicators
from statserve.preprocessing.steps.interaction import FittedInteraction
from statserve.preprocessing.steps.missing import FittedMissingIndicators
from statserve.preprocessing.steps.powers import FittedPowers
from statserve.preprocessing.steps.spline import FittedSpline
from statserve.values import Label

ColumnType = Literal["number", "category", "boolean", "date"]


class FeatureRecord(Record, of=Feature):
    name: str
    type: ColumnType
    levels: list[str] | None
    column: str | None
    accepts_new_levels: bool
    range: tuple[float, float] | None


class SchemaRecord(Record, of=InputSchema):
    types: dict[str, ColumnType]
    derived: dict[str, str]
    features: list[FeatureRecord]
    target: str
    classes: list[Label] | None
    missing: Literal["auto", "drop", "impute", "refuse"]
    gaps: list[str]
    averages_gaps: bool
    unseen: Literal["refuse", "average"]
    exposure: str | None
    weights: str | None
    units: dict[str, str]


class TermRecord(Record, of=Term):
    name: str
    kind: Literal["number", "missing", "category", "spline", "interaction"]
    features: list[int]
    names: list[str]
    centre: float


class PowersRecord(Record, of=FittedPowers):
    record: Literal["powers"] = "powers"
    terms: list[TermRecord]
    means: Array | None


class MissingIndicatorsRecord(Record, of=FittedMissingIndicators):
    record: Literal["missing"] = "missing"
    terms: list[TermRecord]


class IndicatorsRecord(Record, of=FittedIndicators):
    record: Literal["indicators"] = "indicators"
    terms: list[TermRecord]
    places: list[list[int]]
    shares: Array


class SplineRecord(Record, of=FittedSpline):
    record: Literal["spline"] = "spline"
    terms: list[TermRecord]
    knots: Array
    pieces: Array
    mean: float


class InteractionRecord(Record, of=FittedInteraction):
    record: Literal["interaction"] = "interaction"
    terms: list[TermRecord]
    factors: list[Annotated[PowersRecord | IndicatorsRecord | SplineRecord, Field(discriminator=TAG)]]


StepRecord = PowersRecord | MissingIndicatorsRecord | IndicatorsRecord | SplineRecord | InteractionRecord


class PreprocessorRecord(Record, of=Preprocessor):
    steps: list[Annotated[StepRecord, Field(discriminator=TAG)]]
