"""Charts to SVG or PNG. Only the process that draws imports this, and with it matplotlib."""

import io
import textwrap
import warnings
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from statserve.reports.charts import Bars, Chart, Field, Line, Mark, Panel, Points, Rule

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "statserve",
    "font.family": "sans-serif",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#eeeeee",
    "legend.frameon": False,
}
_PLAIN: dict[str, Any] = {"parse_math": False}  # a dollar sign in a user's name is not mathematics


def draw(chart: Chart, format: str) -> bytes:
    count = len(chart.panels)
    columns = count if count < 4 else 2 if count == 4 else 3
    rows = -(-count // columns)
    legends = [_labels(panel) for panel in chart.panels]
    shared = count > 1 and all(labels == legends[0] for labels in legends)
    height = max(
        4.4 if count == 1 else 3.5 if shared else 4.1, *(1.6 + 0.42 * len(panel.categories) for panel in chart.panels)
    )
    with mpl.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # such as a glyph that the font lacks
        width = 8 if count == 1 else (6 if chart.panels[0].categories else 4.8) * columns
        figure = Figure(figsize=(width, height * rows + 0.7), layout="constrained")
        lines = [_text(line, int(9 * width), 2) for line in (chart.title, chart.subject) if line]
        figure.suptitle("\n".join(lines), fontsize=11.5, linespacing=1.4, **_PLAIN)
        for i, panel in enumerate(chart.panels):
            axes = figure.add_subplot(rows, columns, i + 1)
            entries = _panel(axes, panel, 70 if count == 1 else 46)
            if entries and (not shared or i == 0):
                _legend(figure if shared else axes, entries, beside=count == 1)
        out = io.BytesIO()
        figure.savefig(
            out, format=format, dpi=150, metadata={"Date": None, "Creator": None} if format == "svg" else None
        )
    return out.getvalue()


def _labels(panel: Panel) -> list[str]:
    return [mark.label for mark in panel.marks if mark.label and not isinstance(mark, Field)]


def _panel(axes: Axes, panel: Panel, room: int) -> list[tuple[Any, str]]:
    entries = [(_mark(axes, mark), mark.label) for mark in panel.marks]
    axes.set_title(_text(panel.title, room, 2), fontsize=10.5, **_PLAIN)
    axes.set_xlabel(_text(panel.x_label, room, 2), **_PLAIN)
    axes.set_ylabel(_text(panel.y_label, 40, 2), **_PLAIN)
    for is_log, axis, set_scale in (
        (panel.log_x, axes.xaxis, axes.set_xscale),
        (panel.log_y, axes.yaxis, axes.set_yscale),
    ):
        if is_log:
            set_scale("log")
            low, high = sorted(axis.get_view_interval())
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)) if high < 300 * low else LogLocator(numticks=5))
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
            axis.set_minor_formatter(NullFormatter())
    if panel.whole_x and not panel.log_x:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if panel.x_ticks:
        axes.set_xticks(panel.x_ticks)
    if panel.y_range:
        axes.set_ylim(*panel.y_range)
    if panel.categories:
        axes.set_yticks(range(len(panel.categories)), [_text(name, 34, 2) for name in panel.categories], **_PLAIN)
        axes.set_ylim(len(panel.categories) - 0.4, -0.6)
    return [(artist, _text(label, 28, 2)) for artist, label in entries if artist is not None and label]


def _mark(axes: Axes, mark: Mark) -> Any:
    match mark:
        case Line():
            x, y = _floats(mark.x), _floats(mark.y)
            if mark.margin is not None:
                axes.fill_between(
                    x, y - _floats(mark.margin), y + _floats(mark.margin), color=mark.colour, alpha=0.18, lw=0
                )
            marker = "o" if mark.dots else ""
            return axes.plot(x, y, color=mark.colour, ls=mark.style, lw=mark.width, marker=marker, ms=3.5)[0]
        case Points():
            alpha = 0.9 if len(mark.x) < 50 else 0.6 if len(mark.x) < 600 else 0.35
            return axes.scatter(
                mark.x,
                mark.y,
                mark.size,
                mark.colour,
                marker=mark.shape,
                alpha=alpha,
                lw=0,
                zorder=1.5 + 2 * (mark.size > 50),
            )
        case Rule():
            rule = axes.axvline if mark.direction == "vertical" else axes.axhline
            return rule(mark.at, color=mark.colour, ls=mark.style, lw=1.3)
        case Bars(margin=None):
            return axes.barh(range(len(mark.lengths)), _floats(mark.lengths), 0.6, mark.starts, color=mark.colour)
        case Bars():
            margins = np.nan_to_num(_floats(mark.margin))
            return axes.errorbar(
                _floats(mark.lengths), range(len(margins)), xerr=margins, fmt="o", color=mark.colour, capsize=4
            )
        case Field(colours=None):
            filled = axes.contourf(mark.x, mark.y, mark.values, 12, cmap="cividis", alpha=0.75)
            axes.figure.colorbar(filled).set_label(_text(mark.label or "", 40, 2), **_PLAIN)
        case Field():
            extent = (mark.x[0], mark.x[-1], mark.y[0], mark.y[-1])
            colours = ListedColormap(list(mark.colours or ()))
            axes.imshow(
                mark.values,
                colours,
                aspect="auto",
                interpolation="nearest",
                alpha=0.2,
                vmin=-0.5,
                vmax=colours.N - 0.5,
                origin="lower",
                extent=extent,
            )
            axes.grid(False)
    return None


def _legend(owner: Any, entries: list[tuple[Any, str]], beside: bool) -> None:
    artists, labels = zip(*entries[:16], strict=True)
    if isinstance(owner, Figure):
        place: dict[str, Any] = {"loc": "outside lower center", "ncols": min(len(labels), 6)}
    elif beside:
        place = {"loc": "upper left", "bbox_to_anchor": (1.01, 1)}
    else:
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.2), "ncols": 3 if max(map(len, labels)) < 16 else 2}
    for text in owner.legend(artists, labels, fontsize=9, **place).get_texts():
        text.set_parse_math(False)


def _floats(values: Any) -> Any:
    return np.array(values, dtype=float)


def _text(text: str, width: int, lines: int) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.fill(printable, width, max_lines=lines, placeholder="…")
