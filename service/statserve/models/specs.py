"""What to fit a model on, and how to assess it."""

from typing import Annotated

from pydantic import Field

from statserve.preprocessing.specs import ColumnSpec
from statserve.selection.specs import CrossValidation, Holdout


class TrainingSpec(ColumnSpec):
    """All of a fit but its method."""

    test: Holdout | None = None
    cv: CrossValidation | None = None
    costs: dict[str, dict[str, Annotated[float, Field(ge=0, le=1e100)]]] | None = Field(
        None, description="{true class: {predicted class: cost}}. Errors that are not listed cost 1."
    )
