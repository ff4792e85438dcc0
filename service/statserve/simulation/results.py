"""What a simulation answers. A term that does not apply is left out, and one that is not finite is null."""

from typing import Annotated

import numpy as np
from pydantic import (
    Field,
    JsonValue,
    PlainSerializer,
    PlainValidator,
    SerializerFunctionWrapHandler,
    WithJsonSchema,
    model_serializer,
)

from statserve.numerics.arrays import Floats
from statserve.values import Label, Note, Value

NEGATIVE_BIAS = "negative_bias_estimate"  # a note's code

# Kept as an array, because a result may hold millions of these numbers.
Array = Annotated[
    Floats,
    PlainValidator(lambda values: np.ascontiguousarray(values, dtype=float)),
    PlainSerializer(np.ndarray.tolist, when_used="json"),
    WithJsonSchema({"type": "array", "items": {}}),
]


class _Sparse(Value):
    """A field that was never set is left out, rather than null."""

    # With a return type, OpenAPI would show that type in place of the fields.
    @model_serializer(mode="wrap")
    def _without_unset(self, serialize: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        return {name: value for name, value in serialize(self).items() if name in self.model_fields_set}


class _Terms[T](_Sparse):
    bayes_error: T | None = Field(None, description="For classes: the error of the best possible rule.")
    bias: T | None = Field(None, description="For classes: what the commonest prediction adds to the Bayes error.")
    bias2: T | None = Field(None, description="An unbiased estimate of the squared bias, so it can be negative.")
    bias2_plus_noise: T | None = Field(None, description="For a dataset, whose truth is unknown, the two come as one.")
    variance: T | None = Field(None, description="Of the prediction, over training sets.")
    variance_effect: T | None = Field(
        None, description="For classes: what varying adds to the error. It can be negative."
    )
    noise: T | None = Field(None, description="The variance of y around the truth.")
    test_error: T | None = Field(description="The sum of the parts: a mean squared error, or an error rate.")
    probability_mse: T | None = Field(None, description="For classes: the probabilities' squared errors, summed.")
    neighbor_distance: T | None = Field(None, description="For KNN: the mean distance to the neighbours.")


class ErrorTerms(_Terms[float]):
    """Means over the test points, or their Monte Carlo standard errors."""

    train_error: float | None


class Pointwise(_Terms[Array]):
    """One entry for each test point. For classes, `truth` and the predictions are lists of probabilities."""

    x: Array = Field(description="The inputs of each test point.")
    truth: Array = Field(description="For a dataset, the observed target.")
    mean_prediction: Array
    fits: Array = Field(description="The predictions of the first ten replicates.")


class _Setting(Value):
    method: dict[str, JsonValue] = Field(description="As it was asked for, at one complexity. Null marks a tuned one.")
    dimension: int
    n_train: int
    noise_sd: float | None
    mean_chosen: float | None = Field(None, description="For a tuned method: the mean complexity chosen.")
    median_chosen: float | None = Field(None, description="For a tuned method: the median.")


class SimulationRow(ErrorTerms, _Setting):
    """One method, at one complexity, in one scenario."""

    se: ErrorTerms
    pointwise: Pointwise | None = Field(None, description="If it was asked for.")


class SimulationResult(Value):
    rows: list[SimulationRow]
    notes: list[Note]
    replicates: int
    seed: int
    classes: list[Label] | None
    boundary: bool = Field(default=False, description="Whether there is a Bayes boundary over two inputs to draw.")
    curves: bool = Field(description="Whether there are fits along one input to draw.")
