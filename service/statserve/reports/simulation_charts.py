"""A simulation's test error and its parts: lines along whatever was swept, and bars for the rest."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from statserve.reports import charts
from statserve.reports.charts import Bars, Chart, Line, Mark, Panel, Points, Rule, method_label, rough_label
from statserve.reports.glossary import method_name
from statserve.reports.sweeps import (
    SCENARIO,
    axis_label,
    axis_of,
    error_of,
    family_of,
    grouped,
    joined,
    row_label,
    scenario_label,
    scenario_of,
    sweep_label,
    tuned_setting,
    typical_choice,
    value_of,
    varied,
)
from statserve.simulation.results import NEGATIVE_BIAS, SimulationResult, SimulationRow

Rows = list[SimulationRow]

MOST_PANELS = 12
MOST_BARS = 24
MOST_DOTS = 24
MOST_TICKS = 25
STANDARD_ERRORS = 2
WELL_MEASURED = 0.15  # a standard error up to this share of its figure
WIDEST_BAND = 0.6  # as a share of the error
USUAL_PERCENTILE = 70
TIMES_USUAL_ERROR = 6
TIMES_STEADY_ERROR = 1.6
HEADROOM = 1.08
SHARED_SCALE_RATIO = 4  # panels whose tops differ by more keep their own scales


class Look(NamedTuple):
    label: str
    colour: str
    style: str = "-"


FLOORS = {"noise": Look("noise", charts.GREY), "bayes_error": Look("Bayes error", charts.GREY)}
PARTS = FLOORS | {
    "bias2": Look("bias²", charts.BLUE),
    "bias": Look("bias", charts.BLUE),
    "bias2_plus_noise": Look("bias² + noise", charts.BLUE),
    "variance": Look("variance", charts.ORANGE),
    "variance_effect": Look("variance effect", charts.ORANGE),
}
TERMS = PARTS | {
    "probability_mse": Look("probability MSE", charts.PURPLE, "--"),
    "train_error": Look("training error", charts.GREEN, "--"),
    "test_error": Look("test error", charts.BLACK),
}
SQUARED_BIASES = ("bias2", "bias2_plus_noise")


def error_chart(result: SimulationResult, asked_axis: str | None) -> Chart:
    rows = result.rows
    scenario_names = varied(rows)
    axes = {family: axis_of(members, asked_axis) for family, members in grouped(rows, family_of).items()}
    by_axis = grouped(rows, lambda row: axes[family_of(row)])
    unswept = by_axis.pop(None, [])

    panels: list[Panel] = []
    sweeps: list[Rows] = []
    for axis, swept in by_axis.items():
        assert axis is not None
        ordered = sorted(swept, key=partial(value_of, name=axis))
        if axis in SCENARIO:
            panels += _overviews(ordered, axis, [name for name in scenario_names if name != axis])
        for title, sweep in grouped(ordered, partial(sweep_label, axis=axis, scenario_names=scenario_names)).items():
            sweeps.append(sweep)
            panels.append(_terms(sweep, axis, title, unswept))
    panels = _on_one_scale(panels)
    for sweep in sweeps:
        panels += _causes(sweep, axes[family_of(sweep[0])] or "", is_alone=len(sweeps) == 1)

    footnotes = []
    if unswept or len(panels) > MOST_PANELS:
        contenders = unswept + [min(sweep, key=error_of) for sweep in sweeps]
        if len(panels) >= MOST_PANELS:
            footnotes.append(f"Only the first {MOST_PANELS - 1} of {len(panels):,} sweeps' panels are drawn.")
        if len(contenders) > MOST_BARS:
            footnotes.append(f"The bars show the best {MOST_BARS} of {len(contenders):,} settings.")
        panels = [*panels[: MOST_PANELS - 1], _bars(contenders, scenario_names)]
    title = f"Test error and its parts, ± {STANDARD_ERRORS} standard errors"
    return Chart(title, panels, footnote=" ".join(footnotes + _footnotes(result, panels)))


def _footnotes(result: SimulationResult, panels: list[Panel]) -> list[str]:
    rows = result.rows
    footnotes = []
    if any(note.code == NEGATIVE_BIAS for note in result.notes):
        footnotes.append("An estimate of bias² below 0 is within its error of 0, and is drawn at 0.")
    if any(map(_runs_off_the_scale, panels)):
        worst = max(row.test_error or 0 for row in rows)
        footnotes.append(f"Some errors run off the scale, up to about {rough_label(worst)}.")
    if any(isinstance(mark, Line) for panel in panels for mark in panel.marks) and not all(map(_has_band, rows)):
        footnotes.append("Where a band or a line is missing, the figure is barely known.")
    if not any(row.test_error for row in rows):
        footnotes.append("Every error is 0, to within rounding.")
    return footnotes


def _runs_off_the_scale(panel: Panel) -> bool:
    heights = [y for mark in panel.marks if isinstance(mark, Line) for y in mark.y]
    lengths = [length for mark in panel.marks if isinstance(mark, Bars) for length in mark.lengths]
    scale = panel.y_range or panel.x_range
    return scale is not None and max(filter(None, heights + lengths), default=0) > scale[1]


def _terms(sweep: Rows, axis: str, title: str, unswept: Rows) -> Panel:
    marks: list[Mark] = [_line(sweep, axis, name, look) for name, look in TERMS.items() if _has(sweep[0], name)]
    if axis not in SCENARIO:
        best = min(sweep, key=error_of)
        x = [value_of(best, axis)]
        marks.append(Points(x, [error_of(best)], "best of the sweep", charts.VERMILION, size=charts.HIGHLIGHT_SIZE))
    rivals = [row for row in unswept if scenario_of(row) == scenario_of(sweep[0])]
    if rivals:
        rival = min(rivals, key=error_of)
        marks.append(Rule("horizontal", error_of(rival), f"test error of {method_label(rival.method)}", charts.SKY))
    return _along(sweep, axis, _error_name(sweep[0]), marks, title, y_range=_error_range(sweep, marks))


def _overviews(rows: Rows, axis: str, other_names: list[str]) -> list[Panel]:
    """Where several methods share a sweep, their test errors together."""
    panels = []
    for scenario, members in grouped(rows, lambda row: scenario_label(row, other_names)).items():
        methods = grouped(members, lambda row: method_label(row.method))
        if len(methods) == 1:
            continue
        marks: list[Mark] = [
            _line(sweep, axis, "test_error", Look(label, charts.colour(i), charts.style(i)))
            for i, (label, sweep) in enumerate(methods.items())
        ]
        longest = max(methods.values(), key=len)
        marks += [_line(longest, axis, name, look) for name, look in FLOORS.items() if _has(longest[0], name)]
        title = joined("all methods", scenario)
        panels.append(_along(members, axis, "test error", marks, title, y_range=_error_range(members, marks)))
    return panels


def _causes(sweep: Rows, axis: str, *, is_alone: bool) -> list[Panel]:
    """What lies behind the error: what tuning chose, the prediction at a lone test point, the neighbours' distance."""
    panels = []
    first = sweep[0]
    x = [value_of(row, axis) for row in sweep]
    if typical_choice(first) is not None:
        chosen = [typical_choice(row) for row in sweep]
        line = Line(x, chosen, colour=charts.VERMILION, dots=True)
        title = f"what tuning chose for {method_name(str(first.method['kind']))}"
        panel = _along(sweep, axis, tuned_setting(first), [line], title)
        panels.append(replace(panel, log_y=all(chosen) and charts.spans_decades(chosen)))
    pointwise = [row.pointwise for row in sweep if row.pointwise and row.pointwise.truth.shape == (1,)]
    if is_alone and pointwise:
        truth = Line(x, [point.truth[0] for point in pointwise], "truth", charts.BLACK, "--")
        means = [point.mean_prediction[0] for point in pointwise]
        mean = Line(x, means, "mean prediction", charts.VERMILION, dots=True)
        panels.append(_along(sweep, axis, "y", [truth, mean], "at the test point"))
    if is_alone and axis == "dimension" and _has(first, "neighbor_distance"):
        distance = _line(sweep, axis, "neighbor_distance", Look("distance to the neighbours", charts.PURPLE))
        panels.append(_along(sweep, axis, "mean distance", [distance], "the neighbours"))
    return panels


def _bars(rows: Rows, scenario_names: list[str]) -> Panel:
    """The best first, so that the winner is never among those left out."""
    rows = sorted(rows, key=error_of)[:MOST_BARS]
    ends = np.zeros(len(rows))
    marks: list[Mark] = []
    for name, look in PARTS.items():
        if _has(rows[0], name):
            lengths = np.array([_height(row, name) or 0 for row in rows])
            marks.append(Bars(lengths, ends, look.label, look.colour))
            ends = ends + lengths
    errors = Bars([row.test_error for row in rows], label="test error", colour=charts.BLACK)
    marks.append(replace(errors, margin=[_margin(row, "test_error") for row in rows]))
    names = [row_label(row, scenario_names) for row in rows]
    x_range = (0, _error_range(rows, [])[1])
    title = "each method at its best, the winner first"
    return Panel(_error_name(rows[0]), "", marks, title, x_range=x_range, categories=names)


def _error_name(row: SimulationRow) -> str:
    return "error rate" if _has(row, "variance_effect") else "mean squared error"


def _has(row: SimulationRow, term: str) -> bool:
    return term in row.model_fields_set


def _height(row: SimulationRow, term: str) -> float | None:
    value: float | None = getattr(row, term)
    return max(value, 0) if value is not None and term in SQUARED_BIASES else value


def _margin(row: SimulationRow, term: str) -> float:
    return STANDARD_ERRORS * (getattr(row.se, term) or 0.0)


def _line(sweep: Rows, axis: str, term: str, look: Look) -> Line:
    is_total = term == "test_error"
    return Line(
        x=[value_of(row, axis) for row in sweep],
        y=[None if _is_lost(row, term) else _height(row, term) for row in sweep],
        label=look.label,
        colour=look.colour,
        style=look.style,
        width=2.2 if is_total else 1.5,
        margin=[_margin(row, term) if _has_band(row) else None for row in sweep],
        dots=is_total and len(sweep) <= MOST_DOTS,
    )


def _along(
    rows: Rows, axis: str, y_label: str, marks: list[Mark], title: str, y_range: tuple[float, float] | None = None
) -> Panel:
    x = sorted({value_of(row, axis) for row in rows})
    is_log = charts.spans_decades(x)
    is_whole = isinstance(x[0], int)
    has_room = min(np.diff(x), default=0) > np.ptp(x) / MOST_TICKS
    ticks = x if is_whole and has_room and not is_log else []
    x_label = axis_label(axis)
    return Panel(x_label, y_label, marks, title, log_x=is_log, whole_x=is_whole, x_ticks=ticks, y_range=y_range)


def _is_well_measured(row: SimulationRow) -> bool:
    return row.test_error is not None and (row.se.test_error or 0) <= WELL_MEASURED * row.test_error


def _has_band(row: SimulationRow) -> bool:
    """One as wide as the error itself would cover the panel."""
    return _margin(row, "test_error") <= WIDEST_BAND * error_of(row)


def _is_lost(row: SimulationRow, term: str) -> bool:
    """Beside a wild variance, an estimate of bias² is mostly chance, and would be drawn as a spike."""
    return term == "bias2" and not _has_band(row) and abs(row.bias2 or 0) < _margin(row, term)


def _error_range(rows: Rows, marks: list[Mark]) -> tuple[float, float]:
    """Wild settings must not flatten the rest. Their errors are far above the usual one, or barely known."""
    errors = [row.test_error for row in rows if row.test_error is not None] or [0.0]
    tops = [(row.test_error or 0) + _margin(row, "test_error") for row in rows]
    steady_tops = [top for top, row in zip(tops, rows, strict=True) if _is_well_measured(row)]
    top = max(steady_tops, default=float(np.median(tops)))
    if len(steady_tops) < len(rows):
        top = max(top, min(max(tops), TIMES_STEADY_ERROR * max(top, min(errors))))
    top = min(top, TIMES_USUAL_ERROR * float(np.percentile(errors, USUAL_PERCENTILE)) or top)
    top = max([top, *(row.probability_mse or 0 for row in rows if marks)])
    top = max([top, *(mark.at for mark in marks if isinstance(mark, Rule) and mark.at < TIMES_USUAL_ERROR * top)])
    top = HEADROOM * top or 1.0
    lowest = min(0, *(row.variance_effect or 0 for row in rows))
    return lowest - (HEADROOM - 1) / 2 * top, top


def _on_one_scale(panels: list[Panel]) -> list[Panel]:
    """Panels side by side invite comparison, so they share their vertical range unless that would flatten one."""
    ranges = [panel.y_range for panel in panels if panel.y_range]
    if not ranges:
        return panels
    bottoms, tops = zip(*ranges, strict=True)
    if max(tops) > SHARED_SCALE_RATIO * min(tops):
        return panels
    return [replace(panel, y_range=(min(bottoms), max(tops))) for panel in panels]
