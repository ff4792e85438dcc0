import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.interpolate import CubicSpline

from statserve.errors import InvalidInput
from statserve.models import archive
from statserve.models.comparing import Comparison
from statserve.models.comparison_specs import ComparisonSpec
from statserve.tables.table import Table
from tests.direct import coefficients, fit, generators, run, scores

OLS = {"kind": "ols"}


def rows(n=120, seed=0):
    rng = np.random.default_rng(seed)
    x, z, hour = rng.exponential(size=n), rng.normal(size=n), rng.choice([0, 8, 17], n)
    g, h = rng.choice(list("abc"), n), rng.choice(list("uv"), n)
    y = np.exp(np.sin(2 * x) + z * (g == "a") / 2 + (hour == 8) + rng.normal(size=n) / 5)
    return pl.DataFrame({"x": x, "z": z, "hour": hour, "g": g, "h": h, "y": y})


@pytest.mark.parametrize(
    ("features", "terms", "formula"),
    [
        (["x", "z"], ["x:z"], "x * z"),
        (["x", "g"], ["x:g"], "x * g"),
        (["z"], ["x:g"], "z + x:g"),
        (["g"], ["g:h"], "g + g:h"),
        (["g", "h"], ["g:h", "h:g"], "g * h"),
        (["x", "hour"], ["category(hour)", "poly(x, 3)"], "C(hour) + x + I(x**2) + I(x**3)"),
        (["x", "g"], ["poly(x, 2)", "poly(x, 2):g"], "(x + I(x**2)) * g"),
        (["z", "h"], ["category(hour)", "category(hour):h:z"], "z + h + C(hour) + C(hour):h:z"),
    ],
)
def test_terms_fit_as_a_formula_does_in_statsmodels(features, terms, formula):
    train, new = rows(), rows(30, seed=1)
    model = archive.load(archive.dump(fit(train, OLS, features=features, terms=terms)))
    peer = smf.ols(f"y ~ {formula}", train.to_pandas()).fit()
    assert scores(model, new) == approx(peer.predict(new.to_pandas()).to_numpy())
    assert model.summary.df_residual == peer.df_resid


@settings(max_examples=25)
@given(generators, st.integers(2, 7), st.sampled_from([1e-6, 1, 1e9]))
def test_a_spline_reproduces_any_natural_cubic_spline_on_its_knots(rng, df, unit):
    x = np.sort(rng.lognormal(size=60)) * unit
    truth = CubicSpline(np.quantile(x, np.linspace(0, 1, df + 1)), rng.normal(size=df + 1), bc_type="natural")
    model = fit({"x": x, "y": truth(x)}, OLS, terms=[f"spline(x, {df})"])
    inside, beyond = (x[1:] + x[:-1]) / 2, x[-1] + unit
    assert len(model.info.coefficients) == df
    assert scores(model, {"x": inside}) == approx(truth(inside), abs=1e-6)
    assert scores(model, {"x": [beyond]}) == approx([truth(x[-1]) + unit * truth(x[-1], 1)], abs=1e-6)


def test_a_spline_has_the_coefficients_of_r_s_ns():
    """coef(lm(y ~ splines::ns(x, 3))), for x <- 1:12 and y <- sqrt(x)."""
    x = np.arange(1.0, 13)
    assert coefficients(fit({"x": x, "y": np.sqrt(x)}, OLS, terms=["spline(x, 3)"])) == approx(
        [1.039922603, 1.488429216, 3.287109486, 1.735877318], rel=1e-7
    )


@pytest.mark.parametrize("method", [OLS, {"kind": "ridge", "lambda": 2}, {"kind": "lasso", "lambda": 1}], ids=str)
@pytest.mark.parametrize("transform", [None, "log"])
def test_every_step_is_learned_inside_each_fold(method, transform):
    table = rows().with_columns(part=np.arange(120) % 3, z=pl.when(pl.col("z") < 1).then("z"))
    spec = {"terms": ["spline(x, 4)", "spline(x, 2):h", "category(hour)", "z:g"], "transform": transform}
    errors = []
    for k in range(3):
        train, held = table.filter(pl.col("part") != k), table.filter(pl.col("part") == k)
        errors += list(held["y"].to_numpy() - scores(fit(train, method, exclude=["part"], **spec), held))
    assert fit(table, method, cv={"column": "part"}, **spec).info.metrics.cv.mse == approx(np.mean(np.square(errors)))


def test_a_log_target_is_smeared_back_to_its_mean():
    train = rows()
    model = fit(train, OLS, features=["x", "z"], transform="log")
    peer = smf.ols("np.log(y) ~ x + z", train.to_pandas()).fit()
    assert coefficients(model) == approx(peer.params.to_numpy())
    assert scores(model, train) == approx(np.exp(peer.fittedvalues.to_numpy()) * np.exp(peer.resid).mean())


def test_a_comparison_varies_the_terms_and_each_row_s_spec_fits_it():
    varied = [OLS, OLS | {"features": ["z"]}, OLS | {"terms": ["spline(x, 4)", "category(hour)"], "transform": "log"}]
    spec = ComparisonSpec.model_validate({"dataset": "ds_0", "target": "y", "methods": varied, "cv": {"folds": 4}})
    ranked = run(Comparison.of(Table(rows()), spec, None))["rows"]
    assert sorted((row["method"] for row in ranked), key=len) == varied
    assert len({row["cv_error"] for row in ranked}) == 3
    for row in ranked:
        assert fit(rows(), **row["spec"]).info.metrics.cv.mse == approx(row["cv_error"])


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("log(x)", "derived"),
        ("spline(x)", "wrong arguments"),
        ("spline(g, 3)", "needs a number"),
        ("spline(x, 0)", "from 1"),
        ("x:x", "itself"),
        ("x::z", "cannot be read"),
        ("x:nope", "no column 'nope'"),
        ("x:y", "target"),
    ],
)
def test_a_faulty_term_is_named(term, words):
    with pytest.raises(InvalidInput, match=words):
        fit(rows(), OLS, terms=[term])


def test_weights_place_knots_and_fill_gaps_as_repeated_rows_do():
    table = rows().with_columns(w=np.arange(120) % 3 + 1, z=pl.when(pl.col("z") < 1).then("z"))
    repeated = table[np.repeat(np.arange(120), table["w"])].drop("w")
    spec = {"method": {"kind": "ridge", "lambda": 2}, "terms": ["spline(x, 4)"]}
    new = table.with_columns(g=pl.lit("new"))
    assert scores(fit(table, weights="w", **spec), new) == approx(scores(fit(repeated, **spec), new))
