"""The kinds of input. Each turns one part of a specification into a form's text, and back.

They check nothing: the specification's own type does, so a form and the API refuse the same things in the same words.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from statserve.values import as_list

Entries = Mapping[str, Sequence[str]]  # what a form holds: the texts under each name


@dataclass(frozen=True)
class Input:
    """One line of text. `name` is its place in the specification, such as `cv.folds`."""

    name: str
    label: str
    hint: str = ""
    _: KW_ONLY
    placeholder: str = ""

    widget: ClassVar[str] = "line"

    def text(self, entries: Entries) -> str:
        return "".join(entries.get(self.name, ())[:1])

    def read(self, entries: Entries) -> Any:
        """None where it is left blank."""
        text = self.text(entries)
        return self.parse(text) if text.strip() else None

    def write(self, value: Any) -> Entries:
        return {self.name: [self.format(value)]}

    def parse(self, text: str) -> Any:
        return text.strip()

    def format(self, value: Any) -> str:
        return str(value).lower() if isinstance(value, bool) else str(value)


class Numbers(Input):
    """A number, or several with commas between them."""

    def parse(self, text: str) -> Any:
        numbers = _numbers(text)
        return numbers[0] if len(numbers) == 1 else numbers

    def format(self, value: Any) -> str:
        return ", ".join(str(number).removesuffix(".0") for number in as_list(value))


class Flag(Input):
    """A box that is clear by default."""

    widget = "flag"

    def parse(self, text: str) -> Any:
        return text == "true"


@dataclass(frozen=True, kw_only=True)
class Choice(Input):
    """`choices` has each value's label. `placeholder` labels the blank choice; with none, one must be made."""

    choices: Mapping[str, str]

    widget: ClassVar[str] = "select"

    def parse(self, text: str) -> Any:
        return text

    def offered(self, entries: Entries) -> Mapping[str, str]:
        """What the form already holds is always on offer, so that sending it back loses nothing."""
        return {text: text for text in entries.get(self.name, ()) if text} | dict(self.choices)


class YesOrNo(Choice):
    def parse(self, text: str) -> Any:
        return text == "true"


class Checks(Choice):
    widget = "checks"

    def read(self, entries: Entries) -> Any:
        return list(entries.get(self.name, ())) or None

    def write(self, value: Any) -> Entries:
        return {self.name: value}


class Lines(Input):
    widget = "lines"

    def parse(self, text: str) -> Any:
        return _lines(text)

    def format(self, value: Any) -> str:
        return "\n".join(value)


class Definitions(Lines):
    """Lines of `name = expression`."""

    def parse(self, text: str) -> Any:
        parts = (line.partition("=") for line in _lines(text))
        return {name.strip(): expression.strip() for name, _, expression in parts}

    def format(self, value: Any) -> str:
        return "\n".join(f"{name} = {' '.join(expression.splitlines())}" for name, expression in value.items())


class Points(Lines):
    """A line of coordinates for each point."""

    def parse(self, text: str) -> Any:
        return [_numbers(line) for line in _lines(text)]

    def format(self, value: Any) -> str:
        return "\n".join(", ".join(map(str, point)) for point in value)


@dataclass(frozen=True, kw_only=True)
class Costs(Input):
    """A square of cells, with a row for each true class and a column for each predicted one."""

    classes: Sequence[str]

    widget: ClassVar[str] = "costs"

    def cell(self, true: str, predicted: str) -> Numbers:
        name = f"{self.name}.{self.classes.index(true)}.{self.classes.index(predicted)}"
        return Numbers(name, f"Truly {true}, predicted {predicted}", placeholder="0" if true == predicted else "1")

    def read(self, entries: Entries) -> Any:
        costs: dict[str, dict[str, float]] = {}
        for true in self.classes:
            for predicted in self.classes:
                if (cost := self.cell(true, predicted).read(entries)) is not None:
                    costs.setdefault(true, {})[predicted] = cost
        return costs or None

    def write(self, value: Any) -> Entries:
        return {
            self.cell(true, predicted).name: [str(cost).removesuffix(".0")]
            for true, row in value.items()
            for predicted, cost in row.items()
            if true in self.classes and predicted in self.classes
        }


def as_choices(names: Sequence[str]) -> dict[str, str]:
    return {name: name for name in names}


def _numbers(text: str) -> list[float | str]:
    return [_number(word) for word in re.findall(r"[^\s,]+", text)]


def _number(word: str) -> float | str:
    """Any other word, such as `loo`, is left for the specification to take or refuse."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(word)
    return word


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]
