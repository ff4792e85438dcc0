"""A picture as plain data. It is described where the model is, and drawn in another process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from statserve.reports.glossary import method_name

Numbers = Any  # a sequence or array, with None or NaN for gaps

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
BLUE = "#0072B2"
VERMILION = "#D55E00"
GREEN = "#009E73"
PURPLE = "#CC79A7"
ORANGE = "#E69F00"
SKY = "#56B4E9"
BLACK = "#222222"
YELLOW = "#F0E442"
PALETTE = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, BLACK, YELLOW)
GREY = "#999999"
PALE_GREY = "#cccccc"

DASHES = ("-", "--", ":", "-.")
SHAPES = "o^sDvP*X"
HIGHLIGHT_SIZE = 70  # of a point that marks a choice
LOG_AXIS_RATIO = 25  # of the largest value to the least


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
    """Values on a grid (y × x): class indices, one colour each, or numbers on a scale that `label` names."""

    x: Numbers
    y: Numbers
    values: Numbers
    colours: Sequence[str] | None = None
    label: str | None = None


@dataclass(frozen=True)
class Heatmap:
    """A cell for each value (y × x), coloured by its distance above or below 0 on a scale that `label` names."""

    x: Numbers
    y: Numbers
    values: Numbers
    label: str | None = None


@dataclass(frozen=True)
class Boundary:
    """The lines where the likeliest class changes, from probabilities on a grid (y × x × classes)."""

    x: Numbers
    y: Numbers
    probabilities: Numbers
    label: str | None = None


Mark = Line | Points | Rule | Bars | Field | Heatmap | Boundary


@dataclass(frozen=True)
class Panel:
    x_label: str
    y_label: str
    marks: list[Mark]
    title: str = ""
    log_x: bool = False  # a 0 is then drawn one step to the left of the rest
    log_y: bool = False
    whole_x: bool = False
    x_ticks: Sequence[float] = ()
    x_range: tuple[float, float] | None = None
    y_range: tuple[float, float] | None = None
    categories: list[str] = field(default_factory=list)  # down the side, at 0, 1, …
    x_categories: list[str] = field(default_factory=list)
    x_dates: bool = False  # in days since 1970
    y_dates: bool = False


@dataclass(frozen=True)
class Chart:
    title: str
    panels: list[Panel]
    subject: str = ""  # a second line, so that the picture can stand alone on a slide
    footnote: str = ""


def colour(i: int) -> str:
    return PALETTE[i % len(PALETTE)]


def style(i: int) -> str:
    """Changes each time the colours start again."""
    return DASHES[i // len(PALETTE) % len(DASHES)]


def shape(i: int) -> str:
    """Changes with the colour, and shifts each time the colours start again."""
    return SHAPES[(i + i // len(PALETTE)) % len(SHAPES)]


def spans_decades(values: Sequence[float | None], ratio: float = LOG_AXIS_RATIO) -> bool:
    """Whether a log axis suits them. A 0 among them, such as no penalty, does not stand in the way."""
    known = [value for value in values if value is not None]
    positive = [value for value in known if value > 0]
    return len(known) > 2 and min(known) >= 0 and len(positive) > 1 and max(positive) >= ratio * min(positive)


def method_label(method: Mapping[str, Any]) -> str:
    """Such as `nearest neighbours, k = 5`."""
    settings = [setting_label(name, value) for name, value in method.items() if name != "kind"]
    return ", ".join([method_name(method["kind"]), *settings])


def setting_label(name: str, value: Any) -> str:
    match value:
        case None | list():
            return f"{name} tuned"
        case True:
            return name
        case False:
            return "unscaled" if name == "standardize" else f"no {name}"
        case int() | float():
            return f"{name} = {number_label(value)}"
    return str(value)


def rough_label(value: float) -> str:
    """To two digits."""
    return f"{float(f'{value:.2g}'):,g}"


def number_label(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:,.4g}"
