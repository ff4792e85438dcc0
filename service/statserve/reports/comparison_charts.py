"""A comparison's ranking, of methods or of stored models."""

from math import inf

from statserve.insights.comparison_specs import ModelComparisonResult
from statserve.models.comparison_specs import ComparisonResult, ComparisonRow
from statserve.reports.charts import VERMILION, Bars, Chart, Mark, Panel, Rule, method_label
from statserve.reports.glossary import heading, method_name

MOST_BARS = 24
BASELINE_REACH = 5  # a baseline more than this many times the worst error would squeeze the rest together


def methods_chart(result: ComparisonResult, target: str) -> Chart:
    rows = result.rows[:MOST_BARS]
    errors: list[Mark] = [Bars([row.cv_error for row in rows], margin=[row.se.cv_error for row in rows])]
    baseline = result.baseline or inf
    if baseline < BASELINE_REACH * max(row.cv_error or 0 for row in rows):
        errors.append(Rule("vertical", baseline, "baseline, with no features", VERMILION, ":"))
    differences = Bars([row.difference for row in rows], margin=[row.se.difference for row in rows])
    panels = [
        Panel(f"{heading(rows[0].metric)}, cross-validated", "", errors, categories=list(map(_entry_label, rows))),
        _differences(differences, "above the best, fold by fold"),
    ]
    return Chart(f"Methods on the same {result.folds:,} folds, ± 1 standard error", panels, f"predicting {target}")


def models_chart(result: ModelComparisonResult) -> Chart:
    rows = result.rows[:MOST_BARS]
    errors = Bars([row.error for row in rows], margin=[row.se.error for row in rows])
    differences = Bars([row.difference for row in rows], margin=[row.se.difference for row in rows])
    names = [f"{row.rank}. {row.name or method_name(row.method['kind'])} ({row.ref})" for row in rows]
    panels = [
        Panel(heading(rows[0].metric), "", [errors], categories=names),
        _differences(differences, "above the best, row by row"),
    ]
    return Chart(f"Models on the same {result.n:,} rows, ± 1 standard error", panels, f"predicting {result.target}")


def _entry_label(row: ComparisonRow) -> str:
    """An entry's own features or terms are lists, which are not tuned."""
    method = {
        name: ", ".join(map(str, value)) if isinstance(value, list) else value for name, value in row.method.items()
    }
    return f"{row.rank}. {method_label(method)}{' (tuned)' if row.tuned else ''}"


def _differences(bars: Bars, label: str) -> Panel:
    ranks = [str(rank) for rank in range(1, len(bars.lengths) + 1)]
    return Panel(label, "", [Rule("vertical", 0), bars], categories=ranks)
