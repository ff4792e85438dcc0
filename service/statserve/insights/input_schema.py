"""One row of a model's input, as JSON Schema."""

from typing import Any

from statserve.insights.attribution import training_quantiles
from statserve.insights.effects import iso_date
from statserve.models.model import Model
from statserve.preprocessing.schema import MISSING_LEVEL
from statserve.tables.table import ColumnType
from statserve.values import Label

Json = dict[str, Any]

DIALECT = "https://json-schema.org/draft/2020-12/schema"

_JSON_TYPES: dict[ColumnType, str] = {"number": "number", "boolean": "boolean", "category": "string", "date": "string"}
_PLACEHOLDERS: dict[ColumnType, Label] = {"number": 1, "boolean": False, "category": "text", "date": "2000-01-01"}


def input_schema(model: Model, *, with_training_values: bool) -> Json:
    """Levels, ranges and a typical row come from the training rows, which not every caller may learn about."""
    inputs = model.schema.inputs
    properties = {name: _column(model, name) for name in inputs}
    example = {name: _PLACEHOLDERS[kind] for name, kind in inputs.items()}
    if with_training_values:
        _add_levels(model, properties, example)
        _add_profile(model, properties, example)
    return {
        "$schema": DIALECT,
        "title": "Row",
        "description": f"One row to predict with the model {model.info.id}. Other properties are ignored.",
        "type": "object",
        "properties": properties,
        "required": list(inputs),
        "examples": [example],
    }


def _column(model: Model, name: str) -> Json:
    kind = model.schema.inputs[name]
    column: Json = {"type": [_JSON_TYPES[kind], "null"] if _accepts_gap(model, name) else _JSON_TYPES[kind]}
    if kind == "date":
        column["description"] = "An ISO 8601 date, with or without a time."
    if name == model.schema.exposure:
        column["minimum"] = 0
    return column


def _accepts_gap(model: Model, name: str) -> bool:
    schema = model.schema
    averages = schema.unseen == "average" and schema.averages_gaps
    return name != schema.exposure and (averages or schema.accepts_gap(name))


def _add_levels(model: Model, properties: dict[str, Json], example: dict[str, Label]) -> None:
    """As `enum` where any other is refused, and otherwise as `examples`."""
    schema = model.schema
    for feature in schema.features:
        name = feature.source
        texts = [level for level in feature.levels or () if level != MISSING_LEVEL]
        if not texts or schema.inputs.get(name) not in ("category", "number"):
            continue
        levels: list[Label] = [*texts] if schema.inputs[name] == "category" else list(map(float, texts))
        example[name] = levels[0]
        if feature.accepts_new_levels or schema.unseen == "average":
            properties[name]["examples"] = levels
        else:
            properties[name]["enum"] = [*levels, None] if _accepts_gap(model, name) else levels


def _add_profile(model: Model, properties: dict[str, Json], example: dict[str, Label]) -> None:
    """A value out of range is predicted, with a note, so the range is no constraint."""
    if model.profile is None:
        return
    profile = model.profile.inputs
    ranges = {feature.name: feature.range for feature in model.schema.features}
    categories = [name for name, kind in model.schema.inputs.items() if kind == "category"]
    for name, quantiles in training_quantiles(model).items():
        kind = model.schema.inputs[name]
        median = _as_sent(kind, float(quantiles[len(quantiles) // 2]))
        if median in properties[name].get("enum", [median]):
            example[name] = median
        if kind != "boolean" and (ends := ranges.get(name)):
            properties[name]["x-training-range"] = [_as_sent(kind, end) for end in ends]
    for name, levels in zip(categories, profile.categories, strict=True):
        allowed = set(properties[name].get("enum", levels.counts))
        example[name] = next((level for level in levels.counts if level in allowed), example[name])


def _as_sent(kind: ColumnType, value: float) -> Label:
    if kind == "date":
        return iso_date(value)
    return bool(value) if kind == "boolean" else value
