"""A form: its inputs, what they hold, and why it was refused."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

from fastapi import Depends, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from starlette.datastructures import ImmutableMultiDict

from statserve.api.http.problems import as_problem
from statserve.errors import Problem
from statserve.settings import limits
from statserve.web.forms.inputs import Entries, Input

Json = dict[str, Any]


@dataclass(frozen=True)
class Group:
    """Inputs that belong together. One with a title is folded away until it is opened, or holds something."""

    inputs: Sequence[Input]
    title: str = ""
    summary: str = ""


@dataclass(frozen=True)
class Form:
    """It edits `base`, so the parts of a specification that it has no input for come through unchanged."""

    groups: Sequence[Group]
    base: Mapping[str, Any] = field(default_factory=dict)
    entries: Entries = field(default_factory=dict)
    problem: Problem | None = None

    @classmethod
    def showing(cls, groups: Sequence[Group], spec: Mapping[str, Any]) -> Self:
        entries: dict[str, Sequence[str]] = {}
        for group in groups:
            for each in group.inputs:
                value = _get(spec, each.name)
                if value is not None and value is not False:
                    entries |= each.write(value)
        return cls(groups, spec, entries)

    @property
    def inputs(self) -> list[Input]:
        return [each for group in self.groups for each in group.inputs]

    @property
    def status(self) -> int:
        return self.problem.status if self.problem else 200

    @property
    def blamed(self) -> Input | None:
        """The input that the refusal is about. Without one, it is shown above the form."""
        detail = self.problem.detail if self.problem else ""
        return next((each for each in self.inputs if detail.startswith((f"{each.name}:", f"{each.name}["))), None)

    def filled(self, entries: Entries) -> Self:
        return replace(self, entries=entries)

    def refused(self, problem: Problem) -> Self:
        return replace(self, problem=problem)

    def is_open(self, group: Group) -> bool:
        return any(each is self.blamed or each.read(self.entries) is not None for each in group.inputs)

    def spec(self) -> Json:
        spec = deepcopy(dict(self.base))
        for each in self.inputs:
            _put(spec, each.name, each.read(self.entries))
        return spec


def validated[M: BaseModel](kind: type[M], spec: Mapping[str, Any]) -> M:
    """Refused in the API's words."""
    try:
        return kind.model_validate(spec)
    except ValidationError as error:
        located = [each | {"loc": ("form", *each["loc"])} for each in error.errors()]
        raise as_problem(RequestValidationError(located)) from None


def entries_of(fields: ImmutableMultiDict[str, Any]) -> Entries:
    entries: dict[str, list[str]] = {}
    for name, value in fields.multi_items():
        if isinstance(value, str):
            entries.setdefault(name, []).append(value)
    return entries


async def _posted(request: Request) -> Entries:
    # A form may have a box for every column.
    return entries_of(await request.form(max_files=0, max_fields=limits().max_columns))


Posted = Annotated[Entries, Depends(_posted)]


def _get(spec: Mapping[str, Any], name: str) -> Any:
    value: Any = spec
    for step in name.split("."):
        value = (value or {}).get(step)
    return value


def _put(spec: Json, name: str, value: Any) -> None:
    """None takes the field out, and with it a part that has nothing else."""
    step, _, rest = name.partition(".")
    if rest:
        part = spec.get(step) or {}
        _put(part, rest, value)
        value = part or None
    if value is None:
        spec.pop(step, None)
    else:
        spec[step] = value
