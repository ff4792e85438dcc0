"""What to simulate."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from statserve.errors import InvalidInput
from statserve.methods import AnyMethod
from statserve.methods.base import Count, Many
from statserve.preprocessing.specs import ColumnSpec
from statserve.selection.specs import CrossValidation
from statserve.simulation.populations import Binary, Function, Mixture, Number
from statserve.values import Seed, Spec


class Resampled(ColumnSpec):
    """Training sets are drawn, with replacement, from an upload."""

    kind: Literal["dataset"]


class TestPoints(Spec):
    n: Count | None = Field(None, description="Default: 1,000 drawn from the population, or 5,000 of a dataset's rows.")
    points: Literal["origin"] | Many[Many[Number]] | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.n is not None and self.points is not None:
            raise ValueError("give n or points, not both")
        return self


class SimulationSpec(Spec):
    """A list is a sweep. A complexity that is left out is tuned inside every replicate."""

    name: str | None = Field(None, max_length=200, description="Free text, shown in lists and reports.")
    population: Annotated[Function | Binary | Mixture | Resampled, Field(discriminator="kind")]
    n_train: Count | Many[Count] | None = Field(None, description="Default: 100, or a dataset's number of rows.")
    methods: list[AnyMethod] = Field(min_length=1, max_length=100)
    test: TestPoints = TestPoints()
    design: Literal["random", "fixed"] = Field("random", description="`fixed` keeps one X and redraws only y.")
    cv: CrossValidation | None = Field(None, description="For the methods that are tuned.")
    pointwise: bool = Field(default=False, description="Add the terms at each test point, and some replicates' fits.")
    replicates: int = Field(200, ge=2)
    seed: Seed = 0

    def check(self) -> None:
        """Refuse fields that do not go together."""
        if self.cv and (self.cv.column is not None or self.cv.ordered):
            detail = "Drawn rows have no groups or order, so cv takes no column or ordered."
            raise InvalidInput("impossible_method", detail)
        points = self.test.points
        if isinstance(self.population, Resampled):
            if points is not None or self.design == "fixed":
                detail = "A dataset has no known truth, so it allows neither test.points nor a fixed design."
                raise InvalidInput("impossible_population", detail)
            return
        self.population.check()
        dimensions = self.population.dimensions
        if isinstance(points, list) and len({*map(len, points), *dimensions}) > 1:
            detail = f"Each of test.points needs one number for each input, and dimension is {dimensions}."
            raise InvalidInput("impossible_population", detail)


class SampleSpec(Spec):
    population: Annotated[Function | Binary | Mixture, Field(discriminator="kind")]
    n: Count
    seed: Seed | None = Field(None, description="Default: a fresh one, which the reply gives.")
    truth: bool = Field(default=False, description="Add the true mean or class probabilities as `true_*` columns.")
    name: str | None = Field(None, max_length=200)
