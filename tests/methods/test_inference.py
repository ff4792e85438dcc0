"""Estimates, standard errors and tests, against statsmodels and against their definitions."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx

from tests.direct import codes, fit, frame, scores
from tests.methods.tables import FORMULA, by_name, column, family_spec, sales

OLS, GLM = {"kind": "ols"}, {"kind": "glm"}
ROWS = sales()
LOG = sm.families.links.Log()
FAMILIES = {
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(LOG),
    "tweedie": sm.families.Tweedie(LOG, var_power=1.5),
    "binomial": sm.families.Binomial(),
}


def peer_glm(family, formula=FORMULA, rows=ROWS, **options):
    table = rows.with_columns(pl.col(family).cast(float)).to_pandas()
    exposure = None if family == "binomial" else table["years"]
    model = smf.glm(f"{family} ~ {formula}", table, family=FAMILIES[family], exposure=exposure, var_weights=table["w"])
    return model.fit(tol=1e-13, **options)


def agree(model, series, name, rel=1e-6):
    ours, theirs = by_name(model, series, name)
    assert ours == approx(theirs, rel=rel)


def test_weighted_least_squares_is_statsmodels():
    model = fit(ROWS, OLS, weights="w", **family_spec("gaussian"))
    table = ROWS.to_pandas()
    peer = smf.wls(f"gaussian ~ {FORMULA}", table, weights=table["w"])
    classical, robust = peer.fit(), peer.fit(cov_type="HC3", use_t=True)
    agree(model, classical.params, "estimate")
    agree(model, classical.bse, "std_error")
    agree(model, robust.bse, "robust_std_error")
    agree(model, robust.pvalues, "robust_p_value")
    summary = model.summary
    assert (summary.r2, summary.f_statistic, summary.aic) == approx(
        (classical.rsquared, classical.fvalue, classical.aic + 2)
    )
    for test in summary.term_tests:
        without = smf.wls("gaussian ~ " + FORMULA.replace(f" + {test.term}", ""), table, weights=table["w"]).fit()
        assert (test.statistic, test.p_value, test.df) == approx(classical.compare_f_test(without))
    assert [test.term for test in summary.term_tests] == ["colour", "shop"]


def test_errors_are_clustered_by_the_groups_of_the_folds():
    model = fit(ROWS, OLS, cv={"column": "group"}, **family_spec("gaussian"))
    peer = smf.ols(f"gaussian ~ {FORMULA}", ROWS.to_pandas())
    peer = peer.fit(cov_type="cluster", cov_kwds={"groups": ROWS["group"].to_numpy()}, use_t=True)
    assert model.summary.robust_errors == "clustered"
    agree(model, peer.bse, "robust_std_error")
    agree(model, peer.pvalues, "robust_p_value")


@pytest.mark.parametrize("family", FAMILIES)
def test_a_weighted_glm_is_statsmodels(family):
    model, peer = fit(ROWS, GLM, weights="w", **family_spec(family)), peer_glm(family)
    agree(model, peer.params, "estimate")
    agree(model, peer.bse, "std_error")
    assert (model.summary.deviance, model.summary.null_deviance) == approx((peer.deviance, peer.null_deviance))
    if family in ("poisson", "binomial"):
        assert model.summary.aic == approx(peer.aic if family == "poisson" else peer.deviance + 2 * 9)
    for test in model.summary.term_tests:
        without = peer_glm(family, FORMULA.replace(f" + {test.term}", ""))
        assert test.statistic == approx((without.deviance - peer.deviance) / peer.scale, rel=1e-5)
        assert test.df == peer.df_model - without.df_model

    # HC3 as R's sandwich package defines it for a glm, from the working weights and residuals.
    X, working = peer.model.exog, peer.model.weights
    bread = np.linalg.pinv(X * np.sqrt(working)[:, None], rcond=1e-15)
    leverage = np.einsum("ij,ji->i", X, bread) * np.sqrt(working)
    robust = np.linalg.norm(bread * (np.sqrt(working) * peer.resid_working.to_numpy() / (1 - leverage)), axis=1)
    agree(model, peer.bse * 0 + robust, "robust_std_error", rel=1e-5)


def test_clustered_poisson_errors_are_statsmodels():
    rows = ROWS.with_columns(w=1.0)
    model = fit(rows, GLM, cv={"column": "group", "folds": 3}, **family_spec("poisson"))
    peer = peer_glm("poisson", rows=rows, cov_type="cluster", cov_kwds={"groups": rows["group"].to_numpy()})
    agree(model, peer.bse, "robust_std_error")


def test_multinomial_robust_errors_are_near_the_jackknife_s():
    rows, spec = sales(150), {"target": "multinomial", "features": ["a", "colour"]}
    model = fit(rows, GLM, **spec)
    X = sm.add_constant(rows.select("a", pl.col("colour") == "green", red=pl.col("colour") == "red").to_numpy())
    y = rows["multinomial"].rank("dense").to_numpy()
    whole = sm.MNLogit(y, X).fit(disp=0)
    left_out = [sm.MNLogit(np.delete(y, i), np.delete(X, i, 0)).fit(disp=0).params for i in range(len(y))]
    jackknife = np.linalg.norm(np.array(left_out) - whole.params, axis=0)
    assert column(model, "std_error")[4:] == approx(whole.bse.T.ravel(), rel=1e-5)
    assert column(model, "robust_std_error")[4:] == approx(jackknife.T.ravel(), rel=0.03)


def test_a_note_says_when_robust_errors_clearly_differ_and_seldom_otherwise():
    rng, noted = np.random.default_rng(0), {1: 0, 5: 0}
    for _ in range(20):
        X = np.column_stack([np.arange(300) < 30, rng.normal(size=300)])
        for spread in noted:
            y = rng.normal(size=300) * np.where(X[:, 0], spread, 1)
            noted[spread] += "robust_errors_differ" in codes(fit(frame(X, y), OLS).info.notes)
    assert noted == {1: 0, 5: 20}


def test_a_level_with_one_row_has_no_robust_error():
    rows = sales(60)
    rows[0, "shop"] = "u"
    terms = fit(rows, OLS, **family_spec("gaussian")).summary.terms
    assert [term.term for term in terms if term.robust_std_error is None] == ["shop[u]"]


def test_large_fits_wait_to_be_asked_for_robust_errors(monkeypatch):
    monkeypatch.setattr("statserve.methods.inference.MOST_ROBUST_VALUES", 100)
    assert fit(ROWS, OLS, **family_spec("gaussian")).summary.robust_errors is None
    assert fit(ROWS, OLS | {"robust": True}, **family_spec("gaussian")).summary.robust_errors == "HC3"


def test_standardised_coefficients_are_those_of_standardised_columns():
    rng = np.random.default_rng(0)
    x = rng.uniform(5, 9, 80)
    y = x**2 + rng.normal(size=80)
    Z = np.column_stack([x, x**2, y])
    Z = (Z - Z.mean(axis=0)) / Z.std(axis=0)
    model = fit({"x": x, "y": y}, OLS | {"degree": 2})
    assert column(model, "standardized")[1:] == approx(np.linalg.lstsq(Z[:, :2], Z[:, 2])[0])


def test_a_category_inside_another_is_tested_for_what_it_adds():
    rows = ROWS.with_columns(colour=pl.col("shop").is_in(["p", "q"]).cast(str).replace({"true": "red", "false": "tan"}))
    model, table = fit(rows, OLS, **family_spec("gaussian")), rows.to_pandas()
    colour, shop = model.summary.term_tests
    full, without = (smf.ols(f"gaussian ~ a + b + {term}", table).fit() for term in ("shop", "colour"))
    assert (colour.df, colour.p_value) == (0, None)
    assert (shop.statistic, shop.p_value, shop.df) == approx(full.compare_f_test(without))


@pytest.mark.parametrize(("method", "family"), [(OLS, "gaussian"), (GLM, "poisson"), (GLM, "binomial")])
def test_a_redundant_column_gets_zero_although_its_square_is_kept(method, family):
    rows = ROWS.with_columns(a=(3 * pl.col("a")).round() + 20, b=(pl.col("b") / 300).round())
    rows = rows.with_columns(total=pl.col("a") + pl.col("b"))
    spec = family_spec(family) | {"features": ["a", "b", "total"]}
    model = fit(rows, method | {"degree": 2}, **spec)
    rows = rows.with_columns(a2=pl.col("a") ** 2, b2=pl.col("b") ** 2, total2=pl.col("total") ** 2)
    plain = fit(rows, method, **spec | {"features": ["a", "a2", "b", "b2", "total", "total2"]})
    assert column(model, "estimate")[5] == 0
    for name in ("estimate", "std_error", "robust_std_error", "vif"):
        assert column(model, name) == approx(column(plain, name), rel=1e-5, nan_ok=True)
    assert scores(model, rows) == approx(scores(plain, rows), rel=1e-6)


@pytest.mark.parametrize("family", ["poisson", "tweedie"])
@pytest.mark.parametrize("unit", [1, 1e4, 1e12])
@pytest.mark.parametrize("level", ["p", "t"])
def test_a_level_with_only_zeros_drifts_and_leaves_the_other_terms_alone(family, unit, level):
    rows = ROWS.with_columns(pl.col(family) * (pl.col("shop") != level), w=1.0)
    model = fit(rows.with_columns(pl.col(family) * unit), GLM, **family_spec(family))
    assert "quasi_separation" in codes(model.info.notes)
    drifting = ["shop[t]"] if level == "t" else ["(intercept)", "shop[q]", "shop[r]", "shop[s]", "shop[t]"]
    assert [term.term for term in model.summary.terms if term.std_error is None] == drifting
    assert model.info.coefficients["a"] == approx(
        peer_glm(family, rows=rows.filter(pl.col("shop") != level)).params["a"]
    )


def test_small_counts_beside_vast_ones_are_fitted_and_not_taken_to_drift():
    model = fit({"kind": list("aaabbb"), "y": [1e9, 2e9, 3e9, 0, 1, 0]}, GLM, family="poisson")
    assert model.info.coefficients["kind[b]"] == approx(np.log(1 / 6e9))
    assert "quasi_separation" not in codes(model.info.notes)


@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_the_units_of_the_target_and_of_the_weights_move_only_the_intercept(family, unit):
    rows = ROWS.with_columns(pl.col(family) * unit, w=pl.col("w") / unit)
    before, after = (fit(each, GLM, weights="w", **family_spec(family)) for each in (ROWS, rows))
    assert after.info.intercept == approx(before.info.intercept + np.log(unit))
    assert after.info.coefficients == approx(before.info.coefficients)


def test_a_combination_is_found_although_centring_its_powers_hides_a_large_offset():
    a, b, y = np.random.default_rng(0).normal(size=(3, 200))
    a, b = (a + 1e4) * 1e-3, b * 1e-3
    model = fit({"a": a, "b": b, "total": a + b, "y": y}, OLS | {"degree": 2})
    assert model.info.coefficients["total"] == 0
    assert model.summary.df_residual == 200 - 6


@pytest.mark.parametrize("family", ["poisson", "tweedie"])
def test_a_zero_that_is_predicted_beyond_the_range_of_floats_changes_nothing(family):
    far = ROWS.head(1).with_columns(pl.col(family) * 0, a=-1e5)
    with_it, without = (fit(rows, GLM, **family_spec(family)) for rows in (pl.concat([ROWS, far]), ROWS))
    assert with_it.info.coefficients == approx(without.info.coefficients, rel=1e-5)
    assert column(with_it, "robust_std_error") == approx(column(without, "robust_std_error"), rel=1e-4)
