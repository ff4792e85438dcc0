"""Standard errors, tests and intervals."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field
from scipy import special

from statserve.numerics.arrays import Floats
from statserve.numerics.data import Standardized
from statserve.numerics.least_squares import QR, solve
from statserve.preprocessing.encoding import Preprocessor
from statserve.preprocessing.stored import Stored
from statserve.values import Label, Value, defined

INTERCEPT = "(intercept)"


class Term(Value):
    term: str
    label: Label | None = Field(None, alias="class", description="Whose score this is, with over two classes.")
    estimate: float | None
    std_error: float | None = None
    statistic: float | None = Field(None, description="t for `ols`, z for `logistic`.")
    p_value: float | None = None
    lower: float | None = Field(None, description="Of the 95% confidence interval.")
    upper: float | None = None
    vif: float | None = None


class Summary(Value):
    """A figure that the method does not define is null. After shrinkage or selection, standard errors would mislead."""

    terms: list[Term] = []
    df_residual: int | None = None
    residual_sd: float | None = None
    r2: float | None = None
    adjusted_r2: float | None = None
    f_statistic: float | None = None
    f_p_value: float | None = None
    deviance: float | None = None
    null_deviance: float | None = None
    aic: float | None = None
    singular_values: list[float] | None = None
    shrinkage: list[float] | None = None


@dataclass(frozen=True)
class Errors:
    """Standard errors ((1 + p) × m, the intercept's first) and variance inflation (p); NaN where undefined."""

    std_errors: Floats
    vif: Floats
    df: float = np.inf


@dataclass(frozen=True)
class Spread:
    """The fitted mean at x has variance sd²·(base + ‖(x − centre)·root‖²)."""

    centre: Stored
    root: Stored
    base: float
    sd: float
    df: int

    def leverage(self, X: Floats) -> Floats:
        whitened = (X - self.centre) @ self.root
        return np.asarray(self.base + np.einsum("ij,ij->i", whitened, whitened))

    def half_width(self, X: Floats, level: float, of_new_row: bool) -> Floats:
        return np.asarray(special.stdtrit(self.df, (1 + level) / 2) * self.sd * np.sqrt(self.leverage(X) + of_new_row))


def whitener(scaled: Standardized, found: QR) -> Floats:
    """W (p × kept) such that the centred X·W has orthonormal columns."""
    on_scaled = np.zeros((1, scaled.q, len(found.R)))
    on_scaled[0, found.kept] = solve(found.R, np.eye(len(found.R)))
    return np.asarray(scaled.in_units(on_scaled, np.zeros(1))[1][0])


def lengths(encoding: Preprocessor, levels: Floats, root: Floats, centre: Floats) -> Floats:
    """Standard errors (1 + p). For white noise e, the fit at `centre` is levels·e and the coefficients root·e."""
    intercept, coefficients = encoding.uncentred(levels - centre @ root, root)
    norms = np.hypot.reduce(np.vstack([intercept, coefficients]), axis=1, initial=0)
    return np.where(norms > 0, norms, np.nan)


def inflation(encoding: Preprocessor, scaled: Standardized, W: Floats) -> Floats:
    """1 / (1 − R²) of each term on the others."""
    data = scaled.data
    if not scaled.intercept or not data.tall:
        return np.full(data.p, np.nan)
    unscaled = lengths(encoding, np.zeros(W.shape[1]), W, scaled.centre[: data.p])[1:]
    return (unscaled * np.sqrt(encoding.uncentred_squares(data.moments.cross[: data.p, : data.p]))) ** 2


def terms(names: list[str], estimates: Floats, labels: list[Label] | None, errors: Errors | None) -> list[Term]:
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
        Term.model_validate({"term": name, "class": label, **dict(zip(figures, map(defined, row), strict=True))})
        for label, rows in zip([*labels] if labels else [None], table, strict=True)
        for name, row in zip(names, rows, strict=True)
    ]
