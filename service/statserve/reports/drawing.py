"""Charts to SVG or PNG, in the shape of a slide. Only the process that draws imports this, and with it matplotlib."""

import io
import textwrap
import warnings
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import CenteredNorm, ListedColormap
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, NullLocator

from statserve.reports.charts import BLACK, Bars, Boundary, Chart, Field, Heatmap, Line, Mark, Panel, Points, Rule

ASPECT = 16 / 9
DPI = 150
# In inches.
LEAST_WIDTH = 8.8
HEADING_HEIGHT = 1.0
PANEL_WIDTH = 4.6
PANEL_HEIGHT = 3.0
CATEGORY_HEIGHT = 0.3
AXIS_HEIGHT = 0.9
LEGEND_HEIGHT = 0.6
LETTERS_PER_INCH = 10

LEGEND_ENTRIES = 16
LEGEND_LETTERS = 30
CATEGORY_LETTERS = 36
FEW_DECADES = 300  # a ratio up to which a log axis has ticks at 2 and 5 too
MOST_TICKS = 6
HIGHLIGHTED_POINTS = 1  # so few are drawn on top of the lines

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "statserve",
    "font.family": "sans-serif",
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#eeeeee",
    "legend.frameon": False,
}
_PLAIN: dict[str, Any] = {"parse_math": False}  # a dollar sign in a user's name is not mathematics

LegendEntries = dict[str, Any]  # an artist for each label


def draw(chart: Chart, format: str) -> bytes:
    with mpl.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # such as a glyph that the font lacks
        out = io.BytesIO()
        metadata = {"Date": None, "Creator": None} if format == "svg" else None
        figure_of(chart).savefig(out, format=format, dpi=DPI, metadata=metadata)
    return out.getvalue()


def figure_of(chart: Chart) -> Figure:
    count = len(chart.panels)
    rows = 1 if count <= 3 else 2 if count <= 6 else 3
    columns = -(-count // rows)
    shares_legend = count > 1 and _can_share_legend(chart.panels)
    width = _width(chart, rows, columns, shares_legend=shares_legend)
    letters = int(LETTERS_PER_INCH * width)

    figure = Figure(figsize=(width, width / ASPECT), layout="constrained")
    heading = [_text(line, letters) for line in (chart.title, chart.subject) if line]
    figure.suptitle("\n".join(heading), fontsize=12.5, linespacing=1.4, **_PLAIN)
    body: Any = figure
    if chart.footnote:
        # The legend would be drawn over a footnote in its own figure.
        body = figure.subfigures(1, 1)
        figure.supxlabel(_text(chart.footnote, int(1.2 * letters), lines=3), fontsize=9.5, color="#555555", **_PLAIN)

    all_entries: LegendEntries = {}
    for i, panel in enumerate(chart.panels):
        axes = body.add_subplot(rows, columns, i + 1)
        entries = _panel(axes, panel, int(0.85 * letters / columns))
        all_entries |= entries
        if count == 1:
            _legend(axes, entries, loc="upper left", bbox_to_anchor=(1.01, 1))
        elif not shares_legend:
            _legend(axes, entries, loc="upper center", bbox_to_anchor=(0.5, -0.11 * rows), ncols=3, columnspacing=1)
    if shares_legend:
        _legend(body, all_entries, loc="outside lower center", ncols=int(width / 2.2))
    return figure


def _can_share_legend(panels: list[Panel]) -> bool:
    """Unless one look would then stand for two things."""
    meanings: dict[tuple[object, ...], str] = {}
    for panel in panels:
        for mark in panel.marks:
            if mark.label and isinstance(mark, Line | Points | Rule | Bars):
                dashes = mark.style if isinstance(mark, Line | Rule) else type(mark)
                if meanings.setdefault((mark.colour, dashes), mark.label) != mark.label:
                    return False
    return True


def _width(chart: Chart, rows: int, columns: int, *, shares_legend: bool) -> float:
    most_categories = max(len(panel.categories) for panel in chart.panels)
    panel_height = max(PANEL_HEIGHT, AXIS_HEIGHT + CATEGORY_HEIGHT * most_categories)
    legends = 1 if shares_legend else rows
    height = HEADING_HEIGHT + rows * panel_height + legends * LEGEND_HEIGHT
    return max(LEAST_WIDTH, PANEL_WIDTH * (columns + 0.3), ASPECT * height)


def _panel(axes: Axes, panel: Panel, letters: int) -> LegendEntries:
    artists = [(_mark(axes, mark), mark.label) for mark in panel.marks]
    axes.set_title(_text(panel.title, letters), fontsize=11.5, **_PLAIN)
    axes.set_xlabel(_text(panel.x_label, letters), **_PLAIN)
    axes.set_ylabel(_text(panel.y_label, CATEGORY_LETTERS), **_PLAIN)
    _x_axis(axes, panel)
    _y_axis(axes, panel)
    return {label: artist for artist, label in artists if artist is not None and label}


def _x_axis(axes: Axes, panel: Panel) -> None:
    if panel.log_x:
        x = np.concatenate([_floats(mark.x) for mark in panel.marks if isinstance(mark, Line | Points)])
        if (x == 0).any():
            _log_axis_with_zero(axes, x[x > 0])
        else:
            axes.set_xscale("log")
            _log_ticks(axes.xaxis)
    elif panel.whole_x:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    elif panel.x_dates:
        _date_ticks(axes.xaxis)
    else:
        axes.locator_params(axis="x", nbins=MOST_TICKS)
    if panel.x_ticks:
        axes.set_xticks(panel.x_ticks)
    if panel.x_range:
        axes.set_xlim(*panel.x_range)
    if panel.x_categories:
        names = [_text(name, CATEGORY_LETTERS // 2, lines=1) for name in panel.x_categories]
        axes.set_xticks(range(len(names)), names, rotation=40, ha="right", fontsize=9.5, **_PLAIN)


def _y_axis(axes: Axes, panel: Panel) -> None:
    if panel.log_y:
        axes.set_yscale("log")
        _log_ticks(axes.yaxis)
    elif panel.y_dates:
        _date_ticks(axes.yaxis)
    else:
        axes.locator_params(axis="y", nbins=MOST_TICKS)
    if panel.y_range:
        axes.set_ylim(*panel.y_range)
    if panel.categories:
        names = [_text(name, CATEGORY_LETTERS) for name in panel.categories]
        axes.set_yticks(range(len(names)), names, fontsize=9.5, linespacing=0.95, **_PLAIN)
        axes.set_ylim(len(names) - 0.5, -0.5)


def _log_ticks(axis: Axis) -> None:
    low, high = sorted(axis.get_view_interval())
    is_short = high < FEW_DECADES * low
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)) if is_short else LogLocator(numticks=MOST_TICKS))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axis.set_minor_formatter(NullFormatter())


def _log_axis_with_zero(axes: Axes, positive: Any) -> None:
    """Linear from 0 to the first power of ten, and logarithmic from there."""
    first = np.floor(np.log10(positive.min()))
    last = np.floor(np.log10(positive.max()))
    step = np.ceil((last - first + 1) / MOST_TICKS)
    axes.set_xscale("symlog", linthresh=10**first, linscale=0.6 * step)
    axes.set_xticks([0, *10 ** np.arange(first, last + 1, step)])
    axes.set_xlim(-0.3 * 10**first, 1.3 * positive.max())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axes.xaxis.set_minor_locator(NullLocator())


def _date_ticks(axis: Axis) -> None:
    locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    axis.set_major_locator(locator)
    axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def _mark(axes: Axes, mark: Mark) -> Any:
    """Draw it, and return what stands for it in a legend."""
    match mark:
        case Line():
            return _line(axes, mark)
        case Points():
            return _points(axes, mark)
        case Rule():
            rule = axes.axvline if mark.direction == "vertical" else axes.axhline
            return rule(mark.at, color=mark.colour, ls=mark.style, lw=1.3)
        case Bars(margin=None):
            places = range(len(mark.lengths))
            return axes.barh(places, _floats(mark.lengths), height=0.6, left=mark.starts, color=mark.colour)
        case Bars():
            margins = np.nan_to_num(_floats(mark.margin))
            places = range(len(margins))
            return axes.errorbar(_floats(mark.lengths), places, xerr=margins, fmt="o", color=mark.colour, capsize=4)
        case Boundary():
            return _boundary(axes, mark)
        case Heatmap():
            cells = axes.pcolormesh(mark.x, mark.y, mark.values, cmap="RdBu_r", norm=CenteredNorm(), rasterized=True)
            _colour_bar(axes, cells, mark.label)
        case Field(colours=None):
            _colour_bar(axes, axes.contourf(mark.x, mark.y, mark.values, 12, cmap="cividis", alpha=0.75), mark.label)
        case Field():
            _regions(axes, mark)
    return None


def _line(axes: Axes, line: Line) -> Any:
    x = _floats(line.x)
    y = _floats(line.y)
    if line.margin is not None:
        margin = _floats(line.margin)
        axes.fill_between(x, y - margin, y + margin, color=line.colour, alpha=0.18, lw=0)
    marker = "o" if line.dots else ""
    return axes.plot(x, y, color=line.colour, ls=line.style, lw=line.width, marker=marker, ms=3.5)[0]


def _points(axes: Axes, points: Points) -> Any:
    count = len(points.x)
    opacity = np.interp(count, [50, 600], [0.9, 0.35])
    layer = 3.5 if count <= HIGHLIGHTED_POINTS else 1.5
    return axes.scatter(
        points.x, points.y, s=points.size, c=points.colour, marker=points.shape, alpha=opacity, lw=0, zorder=layer
    )


def _regions(axes: Axes, field: Field) -> None:
    colours = ListedColormap(list(field.colours or ()))
    axes.imshow(
        field.values,
        colours,
        aspect="auto",
        interpolation="nearest",
        alpha=0.2,
        vmin=-0.5,
        vmax=colours.N - 0.5,
        origin="lower",
        extent=(field.x[0], field.x[-1], field.y[0], field.y[-1]),
    )
    axes.grid(visible=False)


def _boundary(axes: Axes, boundary: Boundary) -> Any:
    probabilities = boundary.probabilities
    runner_up, winner = np.moveaxis(np.sort(probabilities, axis=2)[:, :, -2:], 2, 0)
    likeliest = probabilities.argmax(axis=2)
    for k in np.unique(likeliest)[1:]:
        lead = probabilities[:, :, k] - np.where(likeliest == k, runner_up, winner)
        axes.contour(boundary.x, boundary.y, lead, levels=[0], colors=BLACK, linewidths=1.6)
    return Line2D([], [], color=BLACK, lw=1.6)


def _colour_bar(axes: Axes, mappable: Any, label: str | None) -> None:
    axes.figure.colorbar(mappable, ax=axes).set_label(_text(label or "", CATEGORY_LETTERS), **_PLAIN)


def _legend(owner: Any, entries: LegendEntries, **placement: Any) -> None:
    labels = list(entries)[:LEGEND_ENTRIES]
    if not labels:
        return
    texts = [_text(label, LEGEND_LETTERS) for label in labels]
    legend = owner.legend([entries[label] for label in labels], texts, fontsize=10, **placement)
    for text in legend.get_texts():
        text.set_parse_math(parse_math=False)


def _floats(values: Any) -> Any:
    return np.array(values, dtype=float)


def _text(text: str, letters: int, lines: int = 2) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.fill(printable, letters, max_lines=lines, placeholder="…")
