"""What to simulate."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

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

    population: Annotated[Function | Binary | Mixture | Resampled, Field(discriminator="kind")]
    n_train: Count | Many[Count] | None = Field(None, description="Default: 100, or a dataset's number of rows.")
    methods: list[AnyMethod] = Field(min_length=1, max_length=100)
    test: TestPoints = TestPoints()
    design: Literal["random", "fixed"] = Field("random", description="`fixed` keeps one X and redraws only y.")
    cv: CrossValidation | None = Field(None, description="For the methods that are tuned.")
    pointwise: bool = Field(False, description="Add the terms at each test point, and some replicates' fits.")
    replicates: int = Field(200, ge=2)
    seed: Seed = 0


class SampleSpec(Spec):
    population: Annotated[Function | Binary | Mixture, Field(discriminator="kind")]
    n: Count
    seed: Seed | None = Field(None, description="Default: a fresh one, which the reply gives.")
    truth: bool = Field(False, description="Add the true mean or class probabilities as `true_*` columns.")
    name: str | None = Field(None, max_length=200)
