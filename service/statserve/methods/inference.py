"""Standard errors, tests and intervals."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from statserve.methods.summary import INTERCEPT, Coefficient, Summary
from statserve.numerics.arrays import Floats
from statserve.numerics.linear.data import Standardized
from statserve.numerics.linear.least_squares import QR, solve
from statserve.preprocessing.design import Columns, Design
from statserve.values import Label, Note, defined


@dataclass(frozen=True)
class Inference:
    """Standard errors ((1 + p) × m, the intercept's first) and variance inflation (p); NaN where undefined."""

    std_errors: Floats
    vif: Floats
    df: float = np.inf


def whitener(scaled: Standardized, found: QR) -> Floats:
    """W (p × kept) such that the centred X·W has orthonormal columns."""
    on_scaled = np.zeros((1, scaled.q, len(found.R)))
    on_scaled[0, found.kept] = solve(found.R, np.eye(len(found.R)))
    return np.asarray(scaled.in_units(on_scaled, np.zeros(1))[1][0])


def lengths(encoding: Columns, levels: Floats, root: Floats, centre: Floats) -> Floats:
    """Standard errors (1 + p). For white noise e, the fit at `centre` is levels·e and the coefficients root·e."""
    intercept, coefficients = encoding.uncentred(levels - centre @ root, root)
    norms = np.hypot.reduce(np.vstack([intercept, coefficients]), axis=1, initial=0)
    return np.where(norms > 0, norms, np.nan)


def inflation(encoding: Columns, scaled: Standardized, W: Floats) -> Floats:
    """1 / (1 − R²) of each term on the others."""
    data = scaled.data
    if not scaled.intercept or not data.tall:
        return np.full(data.p, np.nan)
    unscaled = lengths(encoding, np.zeros(W.shape[1]), W, scaled.centre[: data.p])[1:]
    return (unscaled * np.sqrt(encoding.uncentred_squares(data.moments.cross[: data.p, : data.p]))) ** 2


def coefficient_table(
    summary: Summary,
    train: Design,
    estimates: Floats,
    inference: Inference | None,
    classes: list[Label] | None,
    *,
    intercept: bool,
) -> tuple[Summary, list[Note]]:
    names = [INTERCEPT] * intercept + train.columns.names
    labels = classes if train.family.n_classes > 2 else None
    return summary.model_copy(update={"terms": terms(names, estimates, labels, inference)}), []


def terms(
    names: list[str], estimates: Floats, labels: list[Label] | None, errors: Inference | None
) -> list[Coefficient]:
    """From estimates ((1 + p) × m). Pass `names` without the intercept's for a model that has none."""
    figures = {"estimate": estimates}
    if errors:
        with np.errstate(all="ignore"):
            statistics = estimates / errors.std_errors
            margins = special.stdtrit(errors.df, 0.975) * errors.std_errors
        figures |= {
            "std_error": errors.std_errors,
            "statistic": statistics,
            "p_value": 2 * special.stdtr(errors.df, -np.abs(statistics)),
            "lower": estimates - margins,
            "upper": estimates + margins,
            "vif": np.broadcast_to(np.append(np.nan, errors.vif)[:, np.newaxis], estimates.shape),
        }
    table = np.stack(list(figures.values()), axis=2)[len(estimates) - len(names) :].swapaxes(0, 1).tolist()
    return [
        Coefficient.model_validate({"term": name, "class": label, **dict(zip(figures, map(defined, row), strict=True))})
        for label, rows in zip([*labels] if labels else [None], table, strict=True)
        for name, row in zip(names, rows, strict=True)
    ]
