"""Standard errors and tests, classical and robust, and the table that shows them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from statserve.methods.summary import INTERCEPT, Summary, TermTest
from statserve.numerics.arrays import Floats
from statserve.numerics.glm.sandwich import Linearisation, sandwich
from statserve.preprocessing.design import Design
from statserve.values import Label, Note, listed

UPPER_QUANTILE = 0.975  # of a 95% interval

# Beyond either, robust errors would cost as much as the fit, so they wait to be asked for. d counts the estimates.
MOST_ROBUST_VALUES = 2_000_000  # n·d
MOST_ROBUST_STEPS = 1_000_000_000  # n·d²
# Robust errors clearly differ from classical ones by this ratio, if chance would do that to any term this seldom.
CLEAR_RATIO = 1.25
CLEAR_CHANCE = 0.005


@dataclass(frozen=True)
class RobustErrors:
    kind: Literal["HC3", "clustered"]
    std_errors: Floats  # (1 + p) × m
    df: float  # of their t statistics
    chances: Floats  # of each being so far from the classical one, were the model's variances right


@dataclass(frozen=True)
class Inference:
    """Standard errors ((1 + p) × m, the intercept's first) and variance inflation (p); NaN where undefined."""

    std_errors: Floats
    vif: Floats
    df: float = np.inf
    robust: RobustErrors | None = None
    term_tests: list[TermTest] | None = None


def wants_robust_errors(train: Design, *, robust: bool | None) -> bool:
    if robust is not None:
        return robust
    d = (train.p + 1) * train.family.outputs
    return train.n * d <= MOST_ROBUST_VALUES and train.n * d**2 <= MOST_ROBUST_STEPS


def robust_errors(train: Design, fits: list[Linearisation], classical: Floats, df: float) -> RobustErrors:
    """From fits whose `reported` estimates, one after another, are the columns of `classical`."""
    groups = None if train.groups is None else np.unique(train.groups, return_inverse=True)[1]
    if groups is not None and groups.max() == 0:
        groups = None
    results = [sandwich(fit, groups) for fit in fits]
    variances = np.concatenate([result.variances for result in results]).reshape(classical.T.shape).T
    scatter_df = np.concatenate([result.df for result in results]).reshape(classical.T.shape).T
    std_errors = np.where(np.isnan(classical), np.nan, np.sqrt(variances))
    # HC3 is larger than it should be by about the mean leverage.
    bias = 1 if groups is not None else train.n / max(train.n - fits[0].root.shape[2], 1)
    with np.errstate(all="ignore"):
        below = special.chdtr(scatter_df, scatter_df * (std_errors / classical) ** 2 / bias)
    chances = 2 * np.minimum(below, 1 - below)
    if groups is None:
        return RobustErrors("HC3", std_errors, df, chances)
    return RobustErrors("clustered", std_errors, int(groups.max()), chances)


def coefficient_table(
    summary: Summary,
    train: Design,
    estimates: Floats,
    inference: Inference | None,
    classes: list[Label] | None,
    *,
    intercept: bool,
) -> tuple[Summary, list[Note]]:
    """The summary with its terms, from estimates ((1 + p) × m), and any note on them."""
    names = [INTERCEPT, *train.columns.names]
    figures = {"estimate": estimates, "standardized": _standardized(train, estimates)}
    additions: dict[str, object] = {"f_p_value": None}
    notes = []
    if inference:
        figures |= _error_figures(estimates, inference)
        additions = {"term_tests": inference.term_tests, "robust_errors": inference.robust and inference.robust.kind}
        notes = _robust_notes(names, inference)
    table = np.stack(list(figures.values()), axis=2).swapaxes(0, 1)
    cells = np.where(np.isfinite(table), table + 0.0, np.array(None)).tolist()
    labels: list[Label | None] = [*classes] if classes and len(classes) > 2 else [None]
    first = 0 if intercept else 1
    terms = [
        dict(zip(figures, row, strict=True), term=name, label=label)
        for label, rows in zip(labels, cells, strict=True)
        for name, row in zip(names[first:], rows[first:], strict=True)
    ]
    additions["terms"] = Summary.model_validate({"terms": terms}).terms  # quicker than making each
    return summary.model_copy(update=additions), notes


def _standardized(train: Design, estimates: Floats) -> Floats:
    p = train.p
    sd = train.sd
    if train.columns.shifts:
        cross = train.data.moments.cross if train.data.tall else train.data.moments_of(train.data.rows).cross
        sd = np.sqrt(train.columns.uncentred_squares(cross[:p, :p]) / train.data.margins.weight)
    unit = train.data.margins.sd[p] if train.family.is_gaussian else 1
    with np.errstate(all="ignore"):
        return np.asarray(estimates * np.append(np.nan, sd / unit)[:, np.newaxis])


def _error_figures(estimates: Floats, inference: Inference) -> dict[str, Floats]:
    with np.errstate(all="ignore"):
        statistics = estimates / inference.std_errors
        margins = special.stdtrit(inference.df, UPPER_QUANTILE) * inference.std_errors
        figures = {
            "std_error": inference.std_errors,
            "statistic": statistics,
            "p_value": 2 * special.stdtr(inference.df, -np.abs(statistics)),
            "lower": estimates - margins,
            "upper": estimates + margins,
            "vif": np.broadcast_to(np.append(np.nan, inference.vif)[:, np.newaxis], estimates.shape),
        }
        if robust := inference.robust:
            figures["robust_std_error"] = robust.std_errors
            figures["robust_p_value"] = 2 * special.stdtr(robust.df, -np.abs(estimates / robust.std_errors))
    return figures


def _robust_notes(names: list[str], inference: Inference) -> list[Note]:
    robust = inference.robust
    if robust is None:
        return []
    with np.errstate(all="ignore"):
        ratios = robust.std_errors / inference.std_errors
        gaps = np.abs(np.log(ratios))
    is_clear = np.isfinite(gaps) & (gaps > np.log(CLEAR_RATIO)) & (robust.chances < CLEAR_CHANCE / ratios.size)
    if not is_clear.any():
        return []
    extreme = ratios[is_clear][gaps[is_clear].argmax()]
    cause = "Rows of one group are not independent" if robust.kind == "clustered" else "The noise is not as assumed"
    message = (
        f"{cause}: robust standard errors are as much as {extreme:.2g} times the classical ones, for"
        f" {listed(names[j] for j in np.flatnonzero(is_clear.any(axis=1)))}. Trust the robust errors and p-values."
    )
    return [Note(code="robust_errors_differ", message=message)]


def tested_terms(train: Design) -> list[tuple[str, slice]]:
    """The name and columns of each term that gets a test as a whole."""
    terms = zip(train.columns.terms, train.columns.slices, strict=True)
    return [(term.name, columns) for term, columns in terms if term.kind == "category" or len(term.names) > 1]
