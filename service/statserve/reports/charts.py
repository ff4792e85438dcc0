"""A picture as plain data. It is described where the model is, and drawn in another process."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Numbers = Any  # a sequence or array, with None or NaN for gaps

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, BLACK, YELLOW = PALETTE = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#222222",
    "#F0E442",
)
GREY = "#999999"


@dataclass(frozen=True)
class Line:
    """With `margin`, a band of that half-width around it."""

    x: Numbers
    y: Numbers
    label: str | None = None
    colour: str = BLUE
    style: str = "-"
    width: float = 1.8
    margin: Numbers = None
    dots: bool = False


@dataclass(frozen=True)
class Points:
    x: Numbers
    y: Numbers
    label: str | None = None
    colour: str = BLUE
    shape: str = "o"
    size: float = 14


@dataclass(frozen=True)
class Rule:
    direction: Literal["vertical", "horizontal"]
    at: float
    label: str | None = None
    colour: str = GREY
    style: str = "--"


@dataclass(frozen=True)
class Bars:
    """One for each of the panel's `categories`; with `margin`, a dot with an error bar instead."""

    lengths: Numbers
    starts: Numbers = 0
    label: str | None = None
    colour: str = BLUE
    margin: Numbers = None


@dataclass(frozen=True)
class Field:
    """Values on a grid: class indices, one colour each, or numbers on a scale that `label` names."""

    x: Numbers
    y: Numbers
    values: Numbers
    colours: Sequence[str] | None = None
    label: str | None = None


Mark = Line | Points | Rule | Bars | Field


@dataclass(frozen=True)
class Panel:
    x_label: str
    y_label: str
    marks: list[Mark]
    title: str = ""
    log_x: bool = False
    log_y: bool = False
    whole_x: bool = False
    x_ticks: Sequence[float] = ()
    y_range: tuple[float, float] | None = None
    categories: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Chart:
    title: str
    panels: list[Panel]
    subject: str = ""  # a second line, so that the picture can stand alone on a slide


def colour(i: int) -> str:
    return PALETTE[i % len(PALETTE)]


def style(i: int) -> str:
    """Changes each time the colours start again."""
    return ("-", "--", ":", "-.")[i // len(PALETTE) % 4]


def spans_decades(values: Sequence[float | None], ratio: float = 25) -> bool:
    known = [value for value in values if value is not None]
    return len(known) > 2 and min(known) > 0 and max(known) >= ratio * min(known)


def method_label(method: dict[str, Any]) -> str:
    """Such as `knn, k = 5`."""
    return ", ".join(
        [str(method["kind"]), *(setting_label(name, value) for name, value in method.items() if name != "kind")]
    )


def setting_label(name: str, value: Any) -> str:
    if value is None or isinstance(value, list):
        return f"{name} tuned"
    if isinstance(value, bool):
        return name if value else f"no {name}".replace("no standardize", "unscaled")
    return (
        value
        if isinstance(value, str)
        else f"{name} = {value:,.4g}"
        if isinstance(value, float)
        else f"{name} = {value:,}"
    )
