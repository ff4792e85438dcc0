"""What a comparison of stored models is asked, and what it answers."""

from typing import Annotated, Any

from pydantic import Discriminator, Field, Tag

from statserve.models.comparison_specs import ComparisonSpec
from statserve.selection.metrics import Metrics
from statserve.selection.specs import Metric
from statserve.values import Note, Spec, Value


class ModelComparisonSpec(Spec):
    """Stored models, on rows that none of them was trained on."""

    name: str | None = Field(None, max_length=200, description="Free text, shown in lists and reports.")
    models: list[str] = Field(min_length=1, max_length=100, description="Ids or aliases.")
    dataset: str = Field(description="Its rows must carry the target.")
    metric: Metric | None = Field(None, description="Default: the one that tuned the models, or `mse` or `brier`.")


def _kind(spec: object) -> str:
    return "of models" if "models" in (spec if isinstance(spec, dict) else dir(spec)) else "of methods"


AnyComparisonSpec = Annotated[
    Annotated[ComparisonSpec, Tag("of methods")] | Annotated[ModelComparisonSpec, Tag("of models")],
    Discriminator(_kind),
]


class ModelErrors(Value):
    error: float | None
    difference: float | None


class RankedModel(Value):
    rank: int
    model: str = Field(description="Its id.")
    ref: str = Field(description="The id or alias that it was asked for by.")
    name: str | None
    method: dict[str, Any]
    metric: Metric
    error: float | None = Field(description="The mean of `metric` over the rows.")
    difference: float | None = Field(description="From the best, row by row.")
    se: ModelErrors
    test: Metrics


class ModelComparisonResult(Value):
    rows: list[RankedModel]
    target: str
    n: int = Field(description="The rows that every model was scored on.")
    notes: list[Note]
