"""What to fit a model on, and how to assess it."""

from typing import Annotated, Any

from pydantic import Field, PlainSerializer, ValidationInfo, field_validator

from statserve.methods import AnyMethod
from statserve.methods.automatic import Automatic
from statserve.methods.base import Method
from statserve.preprocessing.schema import Unseen
from statserve.preprocessing.specs import ColumnSpec
from statserve.selection.specs import CrossValidation, Holdout
from statserve.values import Label, Spec

Costs = dict[str, dict[str, Annotated[float, Field(ge=0, le=1e100)]]]


class TrainingSpec(ColumnSpec):
    """All of a fit but its method."""

    name: str | None = Field(None, max_length=200, description="Free text, shown in lists and reports.")
    test: Holdout | None = None
    cv: CrossValidation | None = None
    costs: Costs | None = Field(
        None, description="{true class: {predicted class: cost}}. Errors that are not listed cost 1."
    )
    positive: Label | None = Field(
        None,
        description="The one of two classes that thresholds, coefficients and curves are about. Default: the last.",
    )
    threshold: float | None = Field(None, ge=0, le=1, description="Predict `positive` from this probability up.")
    unseen: Unseen = Field("refuse", description="What predictions do with a level or a gap that training did not see.")


class FitSpec(TrainingSpec):
    method: AnyMethod = Field(
        Automatic(kind="auto"), validate_default=True, description="Default: chosen from the rows; see `notes`."
    )
    alias: str | None = Field(None, description="Points this alias at the model once it is fitted.")
    force: bool = Field(default=False, description="Move `alias` even if that would break its callers.")

    @field_validator("method")
    @classmethod
    def _keep_the_scale_that_was_asked_for(cls, method: Method, info: ValidationInfo) -> Method:
        names_a_scale = info.data.get("transform") or info.data.get("family") == "gaussian"
        if names_a_scale and isinstance(method, Automatic):
            return method.model_copy(update={"log_link": False})
        return method

    @property
    def asks_for_cv(self) -> bool:
        return self.cv is not None or self.method.is_automatic


def as_written(spec: Spec) -> dict[str, Any]:
    """Only the fields that were given, so that posting it again asks for the same."""
    return spec.model_dump(mode="json", exclude_unset=True)


WrittenFitSpec = Annotated[FitSpec, PlainSerializer(as_written)]
