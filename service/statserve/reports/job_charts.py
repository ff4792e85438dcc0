"""The pictures of a simulation or a comparison."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from statserve.methods import METHODS
from statserve.reports.charts import (
    BLACK,
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    SKY,
    VERMILION,
    Bars,
    Chart,
    Line,
    Mark,
    Panel,
    Points,
    Rule,
    colour,
    method_label,
    setting_label,
    spans_decades,
    style,
)

Row = dict[str, Any]

MOST_PANELS = 12
MOST_BARS = 30
SCENARIO = ("dimension", "n_train", "noise_sd")
COMPLEXITY = {each.name for method in METHODS.values() for each in method.hyperparameters} | {"degree"}
PARTS = {
    "noise": ("noise", GREY),
    "bayes_error": ("Bayes error", GREY),
    "bias2": ("bias²", BLUE),
    "bias": ("bias", BLUE),
    "bias2_plus_noise": ("bias² + noise", BLUE),
    "variance": ("variance", ORANGE),
    "variance_effect": ("variance effect", ORANGE),
}
FLOORS = ("noise", "bayes_error")
TOTALS = {
    "probability_mse": ("probability MSE", PURPLE),
    "train_error": ("training error", GREEN),
    "test_error": ("test error", BLACK),
}


def result_chart(result: dict[str, Any], spec: dict[str, Any], x: str | None) -> Chart:
    rows = result["rows"]
    if "rank" in rows[0]:
        return _ranking(result, spec["target"])
    varied = [name for name in SCENARIO if len({row[name] for row in rows}) > 1]
    subject = _subject(spec["population"], {name: rows[0][name] for name in SCENARIO if name not in varied})
    axes = {family: _axis(own, x) for family, own in _grouped(rows, _family).items()}
    if not any(axes.values()):
        return Chart("Test error and its parts, ± 2 standard errors", [_stacked(rows, varied)], subject)
    flat = [row for row in rows if not axes[_family(row)]]
    panels = []
    for axis in SCENARIO:
        swept = [row for row in rows if axes[_family(row)] == axis]
        panels += _overviews(swept, axis, [name for name in varied if name != axis])
    for (axis, title), own in _grouped(rows, lambda row: _panel_of(row, axes[_family(row)], varied)).items():
        if axis:
            beside = [row for row in flat if all(row[name] == own[0][name] for name in SCENARIO)]
            panels.append(_terms(own, axis, title, beside))
    panels = _on_one_scale(panels)
    if len(panels) == 1 and panels[0].x_label == "dimension" and "neighbor_distance" in rows[0]:
        distances = _line(rows, "dimension", "neighbor_distance", "mean distance", PURPLE, "-", True)
        panels.append(replace(panels[0], y_label="distance", marks=[distances], title="the neighbours", y_range=None))
    shown = f" (the first {MOST_PANELS} of {len(panels):,} panels)" if len(panels) > MOST_PANELS else ""
    return Chart(f"Test error and its parts, ± 2 standard errors{shown}", panels[:MOST_PANELS], subject)


def fits_chart(result: dict[str, Any]) -> Chart:
    """For each method, its simplest, its best and its most flexible setting."""
    rows = [row for row in result["rows"] if row["dimension"] == 1]
    varied, panels = [name for name in SCENARIO if len({row[name] for row in rows}) > 1], []
    for own in _grouped(rows, _family).values():
        best = min(range(len(own)), key=lambda i: _error(own[i]))
        for i in sorted({0, best if 0 < best < len(own) - 1 else len(own) // 2, len(own) - 1}):
            points = {name: np.array(values, dtype=float) for name, values in own[i]["pointwise"].items()}
            order = np.argsort(points["x"][:, 0])
            x, last = points["x"][order, 0], (..., order, -1) if result["classes"] else (..., order)
            truth = points["truth"][last]
            marks: list[Mark] = [
                Line(x, fit, None if r else "single fits", SKY, width=0.7) for r, fit in enumerate(points["fits"][last])
            ]
            marks += [
                Line(x, points["mean_prediction"][last], "mean fit", VERMILION),
                Line(x, truth, "truth", BLACK, "--"),
            ]
            y_label = f"probability of {result['classes'][-1]}" if result["classes"] else "y"
            room = 0.6 * np.ptp(truth) + 2 * (own[i]["noise_sd"] or 0)
            y_range = (truth.min() - room, truth.max() + room) if room and not result["classes"] else None
            panels.append(Panel("x1", y_label, marks, _label(own[i], varied), y_range=y_range))
    return Chart("Fits to different training sets", panels[:MOST_PANELS])


def _subject(population: dict[str, Any], fixed: dict[str, Any]) -> str:
    match population:
        case {"truth": truth}:
            source = f"y = {truth}"
        case {"probability": probability}:
            source = f"P(y = 1) = {probability}"
        case {"classes": classes}:
            source = f"a mixture of {len(classes)} classes"
        case _:
            source = f"{population['target']} in {population['dataset']}"
    return ", ".join([source, *(setting_label(name, value) for name, value in fixed.items() if value is not None)])


def _on_one_scale(panels: list[Panel]) -> list[Panel]:
    """Panels side by side invite comparison, so they share their vertical range unless that would flatten one."""
    tops = [panel.y_range[1] for panel in panels if panel.y_range]
    if len(tops) < len(panels) or max(tops) > 10 * min(tops):
        return panels
    bottom = min(panel.y_range[0] for panel in panels if panel.y_range)
    return [replace(panel, y_range=(bottom, max(tops))) for panel in panels]


def _ranking(result: dict[str, Any], target: str) -> Chart:
    rows, baseline = result["rows"][:MOST_BARS], result.get("baseline") or np.inf
    names = [f"{row['rank']}. {method_label(row['method'])}{' (tuned)' if row['tuned'] else ''}" for row in rows]
    errors, gaps = (
        Bars([row[name] for row in rows], margin=[row["se"][name] for row in rows])
        for name in ("cv_error", "difference")
    )
    near = baseline < 5 * max(row["cv_error"] or 0 for row in rows)
    marks: list[Mark] = [Rule("vertical", baseline, "baseline, with no features", VERMILION, ":")] if near else []
    panels = [
        Panel(f"cross-validated {rows[0]['metric']}", "", [*marks, errors], categories=names),
        Panel(
            "above the best, fold by fold",
            "",
            [Rule("vertical", 0), gaps],
            categories=[str(row["rank"]) for row in rows],
        ),
    ]
    return Chart(f"Methods on the same {result['folds']:,} folds, ± 1 standard error", panels, f"predicting {target}")


def _terms(rows: list[Row], axis: str, title: str, beside: list[Row]) -> Panel:
    rows = sorted(rows, key=lambda row: _value(row, axis))
    marks: list[Mark] = [
        _line(
            rows,
            axis,
            name,
            label,
            hue,
            "--" if name in ("train_error", "probability_mse") else "-",
            name == "test_error",
        )
        for name, (label, hue) in (PARTS | TOTALS).items()
        if name in rows[0]
    ]
    best = min(rows, key=_error)
    marks.append(Points([_value(best, axis)], [_error(best)], "least test error", VERMILION, size=70))
    for i, row in enumerate(beside[:4]):
        marks.append(
            Rule(
                "horizontal",
                _error(row),
                f"test error of {method_label(row['method'])}",
                (SKY, VERMILION)[i % 2],
                (":", "-.")[i // 2],
            )
        )
    return _along(rows, axis, "error", marks, title)


def _overviews(rows: list[Row], axis: str, others: list[str]) -> list[Panel]:
    """Where several methods share a sweep, their test errors together."""
    panels = []
    for title, own in _grouped(rows, lambda row: ", ".join(setting_label(name, row[name]) for name in others)).items():
        if len(methods := _grouped(own, lambda row: method_label(row["method"]))) > 1:
            sweeps = [sorted(each, key=lambda row: row[axis]) for each in methods.values()]
            marks: list[Mark] = [
                _line(sweep, axis, "test_error", label, colour(i), style(i), True)
                for i, (label, sweep) in enumerate(zip(methods, sweeps, strict=True))
            ]
            marks += [_line(sweeps[0], axis, name, *PARTS[name], "-", False) for name in FLOORS if name in own[0]]
            panels.append(_along(own, axis, "test error", marks, ", ".join(filter(None, ["all methods", title]))))
    return panels


def _line(rows: list[Row], axis: str, name: str, label: str, hue: str, dashes: str, bold: bool) -> Line:
    margins = [2 * (row["se"][name] or 0) for row in rows]
    x, y = [_value(row, axis) for row in rows], [row[name] for row in rows]
    return Line(x, y, label, hue, dashes, 2.2 if bold else 1.5, margins, dots=bold and len(rows) < 25)


def _along(rows: list[Row], axis: str, y_label: str, marks: list[Mark], title: str) -> Panel:
    x = [_value(row, axis) for row in rows]
    log_x, whole_x, distinct = spans_decades(x), isinstance(x[0], int), sorted(set(x))
    room_for_ticks = whole_x and not log_x and min(np.diff(distinct), default=0) > np.ptp(x) / 25
    ticks, y_range = distinct if room_for_ticks else [], _error_range(rows, marks)
    return Panel(axis, y_label, marks, title, log_x, whole_x=whole_x, x_ticks=ticks, y_range=y_range)


def _error_range(rows: list[Row], marks: list[Mark]) -> tuple[float, float] | None:
    """One wild setting must not flatten the rest, so the range stops at a few times the usual error."""
    lines = [mark for mark in marks if isinstance(mark, Line)]
    bands = [(y or 0, margin) for line in lines for y, margin in zip(line.y, line.margin, strict=True)]
    usual = float(np.percentile([_error(row) for row in rows], 70))
    top = min(1.05 * max(y + margin for y, margin in bands), 6 * usual)
    top = max([top, *(1.05 * mark.at for mark in marks if isinstance(mark, Rule))])
    bottom = max(min(0, *(y for y, _ in bands)), -top / 4) - 0.03 * top
    return (bottom, top) if 0 < top < np.inf else None


def _stacked(rows: list[Row], varied: list[str]) -> Panel:
    rows, start = rows[:MOST_BARS], np.zeros(len(rows[:MOST_BARS]))
    marks: list[Mark] = []
    for name, (label, hue) in PARTS.items():
        if name in rows[0]:
            lengths = np.array([row[name] or 0 for row in rows])
            marks.append(Bars(lengths, start, label, hue))
            start = start + lengths
    marks.append(
        Bars(start, label="test error", colour=BLACK, margin=[2 * (row["se"]["test_error"] or 0) for row in rows])
    )
    return Panel("error", "", marks, categories=[_label(row, varied) for row in rows])


def _grouped(rows: Iterable[Row], key: Callable[[Row], Hashable]) -> dict[Any, list[Row]]:
    groups: dict[Hashable, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def _family(row: Row) -> str:
    """A method, whatever its complexity. A tuned one is a family of its own."""
    return repr({name: value is None if name in COMPLEXITY else value for name, value in row["method"].items()})


def _axis(rows: list[Row], asked: str | None) -> str | None:
    """The longest sweep, among those asked for if one of them varies."""
    names = [*(name for name in rows[0]["method"] if name in COMPLEXITY), *SCENARIO]
    counts = {name: count for name in names if (count := len({_value(row, name) for row in rows})) > 1}
    wanted = [name for name in counts if name == asked or (asked == "complexity" and name in COMPLEXITY)]
    return max(wanted or counts, key=counts.__getitem__, default=None)


def _panel_of(row: Row, axis: str | None, varied: list[str]) -> tuple[str | None, str]:
    method = {name: value for name, value in row["method"].items() if name != axis}
    return axis, _label(row | {"method": method}, [name for name in varied if name != axis])


def _label(row: Row, varied: list[str]) -> str:
    return ", ".join([method_label(row["method"]), *(setting_label(name, row[name]) for name in varied)])


def _value(row: Row, axis: str) -> Any:
    return row[axis] if axis in SCENARIO else row["method"][axis]


def _error(row: Row) -> float:
    return float("inf") if row["test_error"] is None else float(row["test_error"])
