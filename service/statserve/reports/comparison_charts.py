"""A comparison's ranking."""

from typing import Any

import numpy as np

from statserve.reports.charts import VERMILION, Bars, Chart, Mark, Panel, Rule, method_label

MOST_BARS = 24
BASELINE_REACH = 5  # a baseline more than this many times the worst error would squeeze the rest together


def ranking_chart(result: dict[str, Any], target: str) -> Chart:
    rows = result["rows"][:MOST_BARS]
    baseline = result.get("baseline") or np.inf
    names = [f"{row['rank']}. {method_label(row['method'])}{' (tuned)' if row['tuned'] else ''}" for row in rows]
    errors: list[Mark] = [_with_errors(rows, "cv_error")]
    if baseline < BASELINE_REACH * max(row["cv_error"] or 0 for row in rows):
        errors.append(Rule("vertical", baseline, "baseline, with no features", VERMILION, ":"))
    differences: list[Mark] = [Rule("vertical", 0), _with_errors(rows, "difference")]
    panels = [
        Panel(f"cross-validated {rows[0]['metric']}", "", errors, categories=names),
        Panel("above the best, fold by fold", "", differences, categories=[str(row["rank"]) for row in rows]),
    ]
    return Chart(f"Methods on the same {result['folds']:,} folds, ± 1 standard error", panels, f"predicting {target}")


def _with_errors(rows: list[dict[str, Any]], figure: str) -> Bars:
    return Bars([row[figure] for row in rows], margin=[row["se"][figure] for row in rows])
