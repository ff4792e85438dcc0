"""Choosing methods. Their settings come from their own schemas, so a new method needs nothing here."""

from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

from statserve.methods import METHODS
from statserve.reports.glossary import method_name
from statserve.web.forms.inputs import Choice, Entries, Input, Numbers, as_choices

SPARE_ROWS = 2

_YES_OR_NO = {"true": "yes", "false": "no"}


@dataclass(frozen=True)
class MethodInput(Input):
    """A kind of method, and the settings of each kind, under names such as `method.knn.k`."""

    widget: ClassVar[str] = "method"

    @property
    def kind(self) -> Choice:
        names = {kind: method_name(kind).capitalize() for kind in METHODS}
        return Choice(self.name, self.label, placeholder=self.placeholder, choices=names)

    def settings(self, kind: str) -> dict[str, Input]:
        return {name: _setting(f"{self.name}.{kind}.{name}", name, schema) for name, schema in _schemas(kind).items()}

    def read(self, entries: Entries) -> Any:
        if (kind := self.kind.read(entries)) is None:
            return None
        values = {name: setting.read(entries) for name, setting in self.settings(kind).items()}
        return {"kind": kind} | {name: value for name, value in values.items() if value is not None}

    def write(self, value: Any) -> Entries:
        kind = value["kind"]
        entries = dict(self.kind.write(kind))
        for name, setting in self.settings(kind).items():
            if value.get(name) not in (None, _schemas(kind)[name].get("default")):
                entries |= setting.write(value[name])
        return entries


@dataclass(frozen=True)
class MethodList(Input):
    """A row for each method, and spare ones to add more."""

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
        return MethodInput(f"{self.name}.{index}", f"Method {index + 1}", placeholder="None")


@cache
def _schemas(kind: str) -> dict[str, dict[str, Any]]:
    properties = METHODS[kind].model_json_schema()["properties"] if kind in METHODS else {}
    return {name: schema for name, schema in properties.items() if name != "kind"}


def _setting(name: str, label: str, schema: dict[str, Any]) -> Input:
    hint = schema.get("description", "").replace("`", "")
    default = schema.get("default")
    if schema.get("type") == "boolean":
        return Choice(name, label, hint, placeholder=f"Default: {'yes' if default else 'no'}", choices=_YES_OR_NO)
    if "enum" in schema:
        return Choice(name, label, hint, placeholder=f"Default: {default}", choices=as_choices(schema["enum"]))
    return Numbers(name, label, hint, placeholder="Automatic" if default is None else str(default))
