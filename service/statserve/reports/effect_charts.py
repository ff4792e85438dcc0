"""What matters to a model, and how."""

from datetime import datetime, timedelta

import numpy as np

from statserve.insights.effects import BAND_LEVEL, EPOCH, effects
from statserve.insights.results import Effect, Effects
from statserve.models.model import Model
from statserve.numerics.arrays import Floats, Ints
from statserve.reports import charts
from statserve.reports.charts import Bars, Chart, Heatmap, Line, Mark, Panel, Rule
from statserve.tables.table import ColumnType
from statserve.values import Label

COLUMNS_RANKED = 20
COLUMNS_DRAWN = 6
LEVELS_DRAWN = 10
MOST_DOTS = 12
HEADROOM = 0.06
SCALE_HINTS = {"log": "0.1 more raises the prediction by about a tenth.", "log_odds": "0.7 more doubles the odds."}


def importance_chart(model: Model) -> Chart:
    result = effects(model, limit=COLUMNS_RANKED + 1)
    rows = _that_matter(result.rows[:COLUMNS_RANKED])
    bars = Bars([row.importance for row in rows])
    x_label = f"sd of its contribution to {_quantity(model, result)}"
    panel = Panel(x_label, "", [bars], categories=[_title(row, result) for row in rows])
    has_more = len(_that_matter(result.rows)) > COLUMNS_RANKED
    footnote = f"These are the {COLUMNS_RANKED} that matter most." if has_more else _idle_note(rows, result)
    return Chart("What matters", [panel], footnote=footnote)


def effects_chart(model: Model) -> Chart:
    """Curves share one scale, so that a slight effect looks slight."""
    result = effects(model, limit=COLUMNS_DRAWN + 1)
    rows = _that_matter([row for row in result.rows[:COLUMNS_DRAWN] if row.values])
    singles = [np.concatenate([row.effect, row.lower or [], row.upper or []]) for row in rows if not row.second_values]
    heights = np.concatenate([[0], *singles])
    room = HEADROOM * np.ptp(heights) or 1.0
    extent = (heights.min() - room, heights.max() + room)
    panels = []
    for row in rows:
        panels += _maps(row, result) if row.second_values else [_single(row, result, extent)]
    footnotes = [SCALE_HINTS[result.scale]] if result.scale in SCALE_HINTS else []
    if len(result.rows) > COLUMNS_DRAWN and result.rows[-1].importance > 0:
        footnotes.append("Only those that matter most are drawn.")
    if any(row.lower for row in rows):
        footnotes.append(f"Bands and bars are {BAND_LEVEL:.0%} confidence intervals.")
    if any(row.types[0] == "category" and len(row.values) > LEVELS_DRAWN and not row.second_values for row in rows):
        footnotes.append(f"Of many levels, the {LEVELS_DRAWN} with the most extreme effects are drawn.")
    title = f"What each column adds to {_quantity(model, result)}, against the average row"
    return Chart(title, panels[:COLUMNS_DRAWN] or [Panel("", "", [])], footnote=" ".join(footnotes))


def _that_matter(rows: list[Effect]) -> list[Effect]:
    return [row for row in rows if row.importance > 0] or rows[:1]


def _idle_note(rows: list[Effect], result: Effects) -> str:
    return "The other columns have no effect." if len(rows) < len(result.rows) else ""


def _quantity(model: Model, result: Effects) -> str:
    subject = "a class" if result.label is None else f"{model.info.target} = {result.label}"
    match result.scale:
        case "log_odds":
            return f"the log-odds of {subject}"
        case "probability":
            return f"the probability of {subject}"
        case "log":
            return f"the log of {model.info.target}"
    return model.info.target


def _title(row: Effect, result: Effects) -> str:
    return row.column if row.label == result.label else f"{row.column}, on {row.label}"


def _single(row: Effect, result: Effects, extent: tuple[float, float]) -> Panel:
    effect = np.array(row.effect)
    margin = None if row.upper is None else row.upper - effect
    title = _title(row, result)
    if _is_discrete(row.types[0]):
        shown = _extreme_levels(effect)
        levels = Bars(effect[shown], margin=None if margin is None else margin[shown])
        names = [str(row.values[i]) for i in shown]
        return Panel("", "", [Rule("vertical", 0, style="-"), levels], title, x_range=extent, categories=names)
    x = _positions(row.values, row.types[0])
    marks: list[Mark] = [Rule("horizontal", 0, style="-"), Line(x, effect, margin=margin, dots=len(x) <= MOST_DOTS)]
    if row.missing is not None:
        marks.append(Rule("horizontal", row.missing, "where the value is missing", charts.VERMILION, ":"))
    return Panel("", "", marks, title, y_range=extent, x_dates=row.types[0] == "date")


def _extreme_levels(effect: Floats) -> Ints:
    """In descending order of effect."""
    order = np.argsort(-effect, kind="stable")
    half = LEVELS_DRAWN // 2
    return order if len(order) <= LEVELS_DRAWN else np.concatenate([order[:half], order[-half:]])


def _maps(row: Effect, result: Effects) -> list[Panel]:
    """A triple is drawn at two values of its third feature."""
    effect = np.array(row.effect)
    title = _title(row, result)
    if row.third_values is None:
        return [_map(row, effect, title)]
    return [
        _map(row, effect[:, :, i], f"{title}, at {charts.setting_label(row.features[2], row.third_values[i])}")
        for i in sorted({0, len(row.third_values) - 1})
    ]


def _map(row: Effect, effect: Floats, title: str) -> Panel:
    across, down = row.types[:2]
    first = _shown(row.values, across)
    second = _shown(row.second_values or [], down)
    x_values = [row.values[i] for i in first]
    y_values = [(row.second_values or [])[i] for i in second]
    cells = Heatmap(_positions(x_values, across), _positions(y_values, down), effect[first][:, second].T)
    return Panel(
        row.features[0],
        row.features[1],
        [cells],
        title,
        categories=list(map(str, y_values)) if _is_discrete(down) else [],
        x_categories=list(map(str, x_values)) if _is_discrete(across) else [],
        x_dates=across == "date",
        y_dates=down == "date",
    )


def _shown(values: list[Label], kind: ColumnType) -> list[int]:
    return list(range(min(len(values), LEVELS_DRAWN) if _is_discrete(kind) else len(values)))


def _is_discrete(kind: ColumnType) -> bool:
    return kind in ("category", "boolean")


def _positions(values: list[Label], kind: ColumnType) -> Floats:
    if _is_discrete(kind):
        return np.arange(len(values), dtype=float)
    if kind == "date":
        return np.array([(datetime.fromisoformat(str(value)) - EPOCH) / timedelta(days=1) for value in values])
    return np.array(values, dtype=float)
