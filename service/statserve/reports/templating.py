"""The templates' surroundings, which the workbench and the reports share. Autoescaping keeps users' text text."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from statserve.reports import glossary
from statserve.reports.charts import setting_label
from statserve.values import counted, listed

ROWS_SHOWN = 300
DIGITS = 4
ERROR_DIGITS = 2
MOST_DECIMALS = 6
YEARS_END = 10_000
LISTED_NAMES = 4
FINE_SHARE = 0.0995  # within this of none or all, a percentage has decimals
WHOLE_NUMBERS = (1e3, 1e15)  # in this range a figure is written out in full, with no decimals

_QUIET_SETTINGS: dict[str, tuple[object, ...]] = {
    "degree": (1,),
    "standardize": (True,),
    "intercept": (True,),
    "weighting": ("uniform",),
    "metric": ("euclidean",),
    "link": ("identity", "logistic"),
    "automatic": (True,),
}

Row = Mapping[str, Any]


class Estimate(NamedTuple):
    """A table's cell that has a standard error."""

    value: float
    error: float

    def text(self, number: float) -> str:
        """Of the value or the error. Both end at the error's last digit."""
        decimals = ERROR_DIGITS - 1 - math.floor(math.log10(abs(self.error)))
        rounded = round(number, decimals) + 0.0  # the sum turns −0 into 0
        return f"{rounded:,.{decimals}f}" if 0 < decimals <= MOST_DECIMALS else figure(rounded)


@dataclass(frozen=True)
class Picture:
    """`source` is an address on a page, and the picture itself in a report. `downloads` has addresses by file name."""

    name: str
    source: str
    downloads: Mapping[str, str] = field(default_factory=dict)


def figure(value: object, digits: int | None = None) -> str:
    """To so many significant digits. By default a large number keeps all of its whole part."""
    if digits and isinstance(value, float):
        value = float(f"{value:.{digits}g}")
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case int():
            return f"{value:,}"
        case float() if WHOLE_NUMBERS[0] <= abs(value) < WHOLE_NUMBERS[1]:
            return f"{value:,.0f}"
        case float():
            rounded = float(f"{value:.{DIGITS}g}") + 0.0  # the sum turns −0 into 0
            return f"{rounded:g}"
    return str(value)


def cell(value: object) -> str:
    """One of a column's own values. Four digits may well be a year, so they take no thousands mark."""
    is_short = isinstance(value, int | float) and abs(value) < YEARS_END
    return figure(value).replace(",", "") if is_short else figure(value)


def percent(share: float) -> str:
    """With enough decimals that only none is 0%, and only all is 100%."""
    gap = min(abs(share), abs(1 - share))
    decimals = max(1, -math.floor(math.log10(100 * gap))) if 0 < gap < FINE_SHARE else 0
    return f"{share:.{decimals}%}"


def prose(message: str) -> Markup:
    """A message of the API's, which puts an option's name in backticks. One that a form offers gets its label."""

    def shown(match: re.Match[str]) -> str:
        name = match[1]
        return f"“{glossary.OPTIONS[name]}”" if name in glossary.OPTIONS else f"<code>{name}</code>"

    return Markup(re.sub(r"`([\w.]+)`", shown, str(escape(message))))


def settings_of(method: Row) -> str:
    """Those that say something, such as `k = 5`."""
    return ", ".join(
        _setting(name, value)
        for name, value in method.items()
        if name != "kind" and value not in (None, [], *_QUIET_SETTINGS.get(name, ()))
    )


def _setting(name: str, value: Any) -> str:
    if name in ("features", "terms"):
        return f"{name} {listed(value, most=LISTED_NAMES)}"
    return f"{value} {name}" if name in ("link", "transform") else setting_label(name, value)


def with_errors(row: Row) -> Row:
    """Each standard error, such as `mse_se`, goes into its figure's cell."""
    return {
        name: Estimate(value, row[f"{name}_se"]) if value is not None and row.get(f"{name}_se") else value
        for name, value in row.items()
        if not name.endswith("_se")
    }


def filled_columns(rows: Sequence[Row]) -> dict[str, bool]:
    """The columns that hold anything, and whether each is of numbers."""
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        if cells := [row[name] for row in rows if row.get(name) is not None]:
            columns[name] = not any(isinstance(value, str | bool) for value in cells)
    return columns


def outline(spec: Row) -> str:
    """As JSON, a field to a line."""
    fields = (f"  {json.dumps(name)}: {json.dumps(value, ensure_ascii=False)}" for name, value in spec.items())
    return "{\n" + ",\n".join(fields) + "\n}"


def environment(*packages: str) -> Environment:
    """For the shared templates, and those of further packages."""
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, "statserve.reports")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    filters = (figure, cell, percent, prose, counted, settings_of, filled_columns, outline)
    wording = (glossary.heading, glossary.method_name, glossary.plot_entry)
    templates.filters |= {function.__name__: function for function in filters + wording}
    templates.tests["estimate"] = lambda value: isinstance(value, Estimate)
    templates.globals |= {"ROWS_SHOWN": ROWS_SHOWN, "FIGURES": glossary.FIGURES}
    return templates
