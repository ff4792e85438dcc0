"""What a comparison is asked, and what it answers."""

import operator
from functools import reduce
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, create_model, model_validator

from statserve.methods import METHODS
from statserve.methods.base import Method
from statserve.models.specs import FitSpec, TrainingSpec, WrittenFitSpec, as_written
from statserve.preprocessing.specs import Predictors
from statserve.selection.metrics import Metrics
from statserve.selection.specs import Metric
from statserve.values import Note, Value

if TYPE_CHECKING:
    Entry = Method
else:
    _ENTRIES = [
        create_model(f"{method.__name__}Entry", __base__=(Predictors, method), __doc__=method.__doc__)
        for method in METHODS.values()
    ]
    Entry = Annotated[reduce(operator.or_, _ENTRIES), Field(discriminator="kind")]


class ComparisonSpec(TrainingSpec):
    methods: list[Entry] = Field(
        min_length=1, max_length=100, description="Each may have `features`, `terms` and `transform` of its own."
    )

    @model_validator(mode="after")
    def _entries_are_fits(self) -> Self:
        """An entry may contradict the shared fields, as a `transform` does a `family`."""
        self.fits()
        return self

    def fits(self) -> list[FitSpec]:
        """The fit that each entry stands for."""
        shared = {field: value for field, value in as_written(self).items() if field not in ("methods", "name")}
        fits = []
        for entry in self.methods:
            method = as_written(entry)
            varied = {field: method.pop(field) for field in Predictors.model_fields if field in method}
            fits.append(FitSpec.model_validate(shared | varied | {"method": method}))
        return fits


class ComparisonErrors(Value):
    cv_error: float | None
    difference: float | None


class ComparisonRow(Value):
    rank: int
    method: dict[str, Any] = Field(description="The entry, with the complexity that all the training rows chose.")
    tuned: bool
    test: Metrics | None = Field(None, exclude_if=lambda value: value is None)
    metric: Metric
    cv_error: float | None
    difference: float | None = Field(description="From the best, on the same rows.")
    se: ComparisonErrors
    rmse: float | None = Field(None, exclude_if=lambda value: value is None)
    spec: WrittenFitSpec | None = Field(None, description="Post it to /v1/models to fit this entry.")


class ComparisonResult(Value):
    rows: list[ComparisonRow]
    baseline: float | None = Field(None, description="The error with no features at all.")
    notes: list[Note]
    folds: int
    seed: int
