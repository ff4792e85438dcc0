"""What a model remembers of its training rows."""

from statserve.models.archive.records.base import Array, Record
from statserve.models.input_profile import InputProfile, LevelProfile, NumberProfile
from statserve.models.profile import TrainingProfile


class NumberProfileRecord(Record, of=NumberProfile):
    n: int
    present: Array
    quantiles: Array
    low: Array
    high: Array


class LevelProfileRecord(Record, of=LevelProfile):
    counts: dict[str, int]
    gaps: int
    unlisted: int


class InputProfileRecord(Record, of=InputProfile):
    numbers: NumberProfileRecord
    categories: list[LevelProfileRecord]


class ProfileRecord(Record, of=TrainingProfile):
    inputs: InputProfileRecord
    mean_scores: Array
    part_means: Array | None
    part_sds: Array | None
    background: Array | None
    background_gaps: Array | None
