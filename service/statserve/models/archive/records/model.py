"""A whole model. Its `info` and `summary` are stored as the API gives them, whose names do not change."""

from typing import Literal

from pydantic import Field

from statserve.methods.intervals import PredictionVariance
from statserve.methods.summary import Summary
from statserve.models.archive.records.base import Array, Record
from statserve.models.archive.records.fits import FamilyRecord, PathRecord
from statserve.models.archive.records.inputs import PreprocessorRecord, SchemaRecord
from statserve.models.archive.records.profile import ProfileRecord
from statserve.models.diagnostics import ClassCurves, Diagnostics
from statserve.models.info import ModelInfo, Setting
from statserve.models.intervals import Conformal, Intervals
from statserve.models.model import Model
from statserve.models.path_summaries import PathSummary
from statserve.numerics.location_scale import ColumnCurve
from statserve.selection.decisions import DecisionRule
from statserve.selection.pipeline import Pipeline


class PipelineRecord(Record, of=Pipeline):
    preprocessor: PreprocessorRecord
    path: PathRecord


class DecisionRecord(Record, of=DecisionRule):
    costs: Array | None
    threshold: float | None


class VarianceRecord(Record, of=PredictionVariance):
    centre: Array
    root: Array
    base: float
    sd: float
    df: int = Field(lt=2**63)


class ColumnCurveRecord(Record, of=ColumnCurve):
    column: int
    knots: Array
    heights: Array
    at_gap: float


class ConformalRecord(Record, of=Conformal):
    residuals: Array
    signed: bool
    variance_power: float
    never_negative: bool
    shifts: list[ColumnCurveRecord]
    factors: list[ColumnCurveRecord]


class IntervalsRecord(Record, of=Intervals):
    exact: VarianceRecord | None
    conformal: ConformalRecord | None
    preferred: Literal["t", "conformal"]


class PathSummaryRecord(Record, of=PathSummary):
    settings: list[Setting]
    terms: list[str]
    estimates: Array | None
    scales: Array | None
    errors: list[float | None]
    standard_errors: list[float | None]
    chosen: int | None
    measures: dict[str, list[float | None]] = {}


class ClassCurvesRecord(Record, of=ClassCurves):
    k: int
    auc: float | None
    roc: Array
    calibration: Array
    thresholds: Array | None


class DiagnosticsRecord(Record, of=Diagnostics):
    part: Literal["test", "cross-validated", "training"]
    y: Array
    predictions: Array
    curves: list[ClassCurvesRecord]
    inputs: Array | None
    input_y: Array | None


class ModelRecord(Record, of=Model):
    info: ModelInfo
    schema_: SchemaRecord = Field(alias="schema")  # the plain name is pydantic's
    pipeline: PipelineRecord
    family: FamilyRecord
    decision: DecisionRecord
    intervals: IntervalsRecord
    summary: Summary
    paths: list[PathSummaryRecord]
    diagnostics: DiagnosticsRecord
    profile: ProfileRecord | None
    redundancies: Array | None
    training_rows: Array | None
