"""A model in one line of a list."""

from typing import Any, Self

from statserve.models.info import ModelInfo
from statserve.reports.glossary import method_name
from statserve.reports.templating import figure, percent, settings_of
from statserve.reports.verdict import SPOKEN_DIGITS
from statserve.values import Value


class _Error(Value):
    rmse: float | None = None
    error_rate: float | None = None


class _Errors(Value):
    train: _Error
    test: _Error | None = None
    cv: _Error | None = None


class _Request(Value):
    terms: list[str] = []
    transform: str | None = None
    family: str | None = None


class ModelCard(Value):
    """It reads only these fields of a model's record, which may have thousands of coefficients."""

    id: str
    name: str | None = None
    created_at: str
    dataset: str
    target: str
    features: list[str]
    method: dict[str, Any]
    n_train: int
    metrics: _Errors
    spec: _Request | None = None

    @classmethod
    def of(cls, info: ModelInfo) -> Self:
        return cls.model_validate(info, from_attributes=True)

    @property
    def title(self) -> str:
        method = "" if self.method.get("automatic") else f" with {method_name(self.method['kind'])}"
        return self.name or f"Predicting {self.target}{method}"

    @property
    def settings(self) -> str:
        return settings_of(self.method | (self.spec.model_dump() if self.spec else {}))

    @property
    def error(self) -> str:
        errors = self.metrics.test or self.metrics.cv or self.metrics.train
        if errors.error_rate is not None:
            return f"{percent(errors.error_rate)} wrong"
        return f"RMSE {figure(errors.rmse, SPOKEN_DIGITS)}"


def model_title(info: ModelInfo) -> str:
    return ModelCard.of(info).title
