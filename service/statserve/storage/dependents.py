"""What depends on a dataset or a model, for whoever is about to delete it."""

from collections.abc import Mapping

from pydantic import Field

from statserve.values import Value

MODELS_SHOWN = 20


class Reference(Value):
    id: str
    name: str | None


class Dependents(Value):
    models: list[Reference] = Field([], description=f"The newest {MODELS_SHOWN} made from it. They outlive it.")
    n_models: int = 0
    jobs: list[Reference] = Field([], description="Unfinished jobs that need it, and so prevent its deletion.")
    aliases: list[str] = Field([], description="Aliases that point at it, and so prevent its deletion.")


def references(names: Mapping[str, str | None]) -> list[Reference]:
    return [Reference(id=item_id, name=name) for item_id, name in names.items()]
