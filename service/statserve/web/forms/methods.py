"""Choosing methods. Their settings come from their own schemas, so a new method needs nothing here."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar

from statserve.methods import METHODS
from statserve.reports.glossary import method_name
from statserve.web.forms.inputs import Choice, Entries, Input, Lines, Numbers, YesOrNo, as_choices

SPARE_ROWS = 2

_YES_OR_NO = {"true": "yes", "false": "no"}


@dataclass(frozen=True)
class MethodInput(Input):
    """A kind of method, and the settings of each kind, under names such as `method.knn.k`."""

    varies_predictors: bool = field(default=False, kw_only=True)

    widget: ClassVar[str] = "method"

    @property
    def kind(self) -> Choice:
        names = {kind: method_name(kind).capitalize() for kind in sorted(METHODS, key=method_name)}
        return Choice(self.name, self.label, placeholder=self.placeholder, choices=names)

    def settings(self, kind: str) -> dict[str, Input]:
        return {name: _setting(f"{self.name}.{kind}.{name}", name, schema) for name, schema in _schemas(kind).items()}

    @property
    def predictors(self) -> dict[str, Input]:
        """What an entry of a comparison may have of its own."""
        if not self.varies_predictors:
            return {}
        shared = "As below"
        return {
            "features": Lines(f"{self.name}.features", "features", "One column to a line."),
            "terms": Lines(f"{self.name}.terms", "terms", "One to a line."),
            "transform": Choice(f"{self.name}.transform", "transform", placeholder=shared, choices={"log": "log"}),
        }

    def read(self, entries: Entries) -> Any:
        if (kind := self.kind.read(entries)) is None:
            return None
        values = {name: setting.read(entries) for name, setting in (self.settings(kind) | self.predictors).items()}
        return {"kind": kind} | {name: value for name, value in values.items() if value is not None}

    def write(self, value: Any) -> Entries:
        kind = value["kind"]
        entries = dict(self.kind.write(kind))
        for name, setting in (self.settings(kind) | self.predictors).items():
            if value.get(name) not in (None, _schemas(kind).get(name, {}).get("default")):
                entries |= setting.write(value[name])
        return entries


@dataclass(frozen=True)
class MethodList(Input):
    """A row for each method, and spare ones to add more."""

    varies_predictors: bool = field(default=False, kw_only=True)

    widget: ClassVar[str] = "methods"

    def rows(self, entries: Entries) -> list[MethodInput]:
        count = 0
        while self._row(count).name in entries:
            count += 1
        while count and not self._row(count - 1).text(entries):
            count -= 1
        return [self._row(index) for index in range(count + SPARE_ROWS)]

    def read(self, entries: Entries) -> Any:
        return [method for row in self.rows(entries) if (method := row.read(entries))]

    def write(self, value: Any) -> Entries:
        rows = (self._row(index).write(method) for index, method in enumerate(value))
        return {name: texts for row in rows for name, texts in row.items()}

    def _row(self, index: int) -> MethodInput:
        name = f"{self.name}.{index}"
        return MethodInput(name, f"Method {index + 1}", placeholder="None", varies_predictors=self.varies_predictors)


@cache
def _schemas(kind: str) -> dict[str, dict[str, Any]]:
    properties = METHODS[kind].model_json_schema()["properties"] if kind in METHODS else {}
    return {name: schema for name, schema in properties.items() if name != "kind"}


def _setting(name: str, label: str, schema: dict[str, Any]) -> Input:
    hint = schema.get("description", "").replace("`", "")
    default = schema.get("default")
    if schema.get("type") == "boolean":
        return YesOrNo(name, label, hint, placeholder=f"Default: {'yes' if default else 'no'}", choices=_YES_OR_NO)
    if "enum" in schema:
        return Choice(name, label, hint, placeholder=f"Default: {default}", choices=as_choices(schema["enum"]))
    return Numbers(name, label, hint, placeholder="Automatic" if default is None else str(default))
