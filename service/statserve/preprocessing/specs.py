"""Which columns a model is made of."""

from typing import Literal

from pydantic import Field

from statserve.values import Spec

Task = Literal["regression", "classification"]
Missing = Literal["drop", "impute", "refuse"]


class ColumnSpec(Spec):
    """Which columns of which dataset."""

    dataset: str
    target: str
    features: list[str] | None = Field(
        None, min_length=1, description="Default: all others, less identifiers and dates; see `notes`."
    )
    exclude: list[str] = []
    derived: dict[str, str] = Field({}, description="Named expressions, computed again at prediction.")
    task: Task | None = Field(None, description="Default: regression for a number target.")
    missing: Missing = "drop"
