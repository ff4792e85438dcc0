"""The additive model's numerics, on arrays."""

import shutil
import subprocess

import numpy as np
import pytest
from pytest import approx
from scipy import special
from scipy.interpolate import RegularGridInterpolator

from statserve.numerics.additive import backfitting
from statserve.numerics.additive.fit import add_interactions, fit_main_effects
from statserve.numerics.additive.priors import Prior
from statserve.numerics.additive.rows import BinnedRows
from statserve.numerics.additive.tables import Axis, Tables, Term
from statserve.numerics.glm.families import Binomial, Gaussian, Multinomial, Tweedie

GAUSSIAN = Gaussian()


def fitted(X, y, family=GAUSSIAN, *, categories=0, pairs=None, weights=None, offset=None):
    """The last `categories` columns hold codes."""
    columns = list(X.T)
    numbers = len(columns) - categories
    rows = BinnedRows(columns[:numbers], columns[numbers:], y.astype(float), family.n_classes, weights)
    fit = fit_main_effects(rows, family, offset)
    add_interactions(fit, rows, pairs)
    return fit


def tables(*arguments, smoothing=1, **options):
    return fitted(*arguments, **options).settled(smoothing).tables()


def linear(model, X):
    return model.linear(np.ascontiguousarray(X, dtype=float))[:, 0].squeeze()


def rms(errors):
    return np.sqrt(np.mean(errors**2))


def feature_sets(model):
    return [set(model.features_of(term)) for term in model.terms]


def gu_and_wahba(X):
    """Four curves, each about its mean on [0, 1]. The last is flat."""
    a, b, c, d = X.T
    bumps = 0.2 * c**11 * (10 * (1 - c)) ** 6 + 10 * (10 * c) ** 3 * (1 - c) ** 10
    return np.column_stack([2 * np.sin(np.pi * a), np.exp(2 * b), bumps, 0 * d])


def curves_at(model, X):
    feature_of_term = np.array([model.features_of(term)[0] for term in model.terms])
    return model.contributions(X, feature_of_term, X.shape[1])[:, :, 0]


def centred(curves):
    return curves - curves.mean(axis=0)


def test_tables_interpolate_as_scipy_does_and_are_flat_beyond_their_knots():
    rng = np.random.default_rng(0)
    knots = [np.sort(rng.normal(size=size)) for size in (5, 2, 8)]
    values = rng.normal(size=(6, 3, 9, 2))
    axes = [Axis(j, each, categorical=False) for j, each in enumerate(knots)]
    model = Tables(np.array([1.0, 2.0]), axes, [Term((0, 1, 2), values)])
    X = rng.normal(size=(200, 3))
    inside = X.clip([each[0] for each in knots], [each[-1] for each in knots])
    assert linear(model, X) - [1, 2] == approx(RegularGridInterpolator(knots, values[:-1, :-1, :-1])(inside))


def test_a_gap_and_an_unknown_level_take_the_last_place():
    axes = [Axis(0, np.array([0.0, 2.0]), categorical=False), Axis(1, np.array([3.0, 7.0]), categorical=True)]
    model = Tables(np.zeros(1), axes, [Term((0, 1), np.arange(9.0).reshape(3, 3, 1))])
    rows = [[np.nan, 3], [0, 7], [2, 5], [1, -2], [np.nan, 9]]
    assert linear(model, np.array(rows)).tolist() == [6, 1, 5, 3.5, 8]


def test_a_variance_settles_where_the_marginal_likelihood_is_largest():
    """For z ~ N(0, τ + 1), that is τ = mean(z²) − 1."""
    z = np.random.default_rng(0).normal(scale=2, size=400)
    prior = Prior(np.tile([1.0, 0.0], (400, 1)), np.array([400]), np.array([0.01]))
    for _ in range(40):
        shrinkage = prior.variances / (prior.variances + 1)
        prior.learn((shrinkage * z) ** 2, shrinkage)
    assert prior.variances == approx(np.mean(z**2) - 1, rel=1e-4)


@pytest.mark.parametrize("levels", [10, 200])
def test_level_effects_are_those_of_a_balanced_random_effects_model(levels):
    rng = np.random.default_rng(0)
    level = np.repeat(np.arange(levels), 8)
    y = rng.normal(size=levels)[level] + 1.5 * rng.normal(size=len(level))
    means = y.reshape(levels, 8).mean(axis=1)
    within = y.reshape(levels, 8).var(axis=1, ddof=1).mean()
    expected = y.mean() + (1 - within / (8 * means.var(ddof=1))) * (means - y.mean())
    model = tables(level[:, None], y, categories=1)
    assert linear(model, np.arange(levels)[:, None]) == approx(expected, abs=0.04 * np.ptp(means))
    assert linear(model, np.array([[-2]])) == approx(y.mean(), abs=0.01)


@pytest.mark.parametrize("family", [GAUSSIAN, Binomial(), Tweedie(1.0), Tweedie(1.5)], ids=lambda family: family.name)
def test_backfitting_solves_the_penalised_likelihood_equations(family, monkeypatch):
    monkeypatch.setattr(backfitting, "SETTLED", 1e-20)
    monkeypatch.setattr(backfitting, "MOST_SETTLING_SWEEPS", 3000)
    rng = np.random.default_rng(0)
    X = rng.integers(8, size=(400, 2))
    truth = np.sin(X[:, 0]) + X[:, 0] * (X[:, 1] - 3.5) / 20
    y = rng.poisson(np.exp(truth)) if family.link == "log" else truth + rng.normal(size=400) / 2
    y = (y > 0) * 1.0 if family.has_classes else y
    fit = fitted(X, y, family).settled(1)
    eta = linear(fit.tables(), X)
    if family.link == "log":
        scores = (y - np.exp(eta)) * np.exp(eta) ** (1 - family.power) / y.mean() ** (2 - family.power)
    else:
        scores = y - special.expit(eta) if family.has_classes else (y - eta) / y.std()
    scores /= fit.likelihood.dispersion
    assert len(fit.groups) > 1
    assert scores.sum() == approx(0, abs=1e-6)
    for group in fit.groups:
        layouts = [smooth.layout() for smooth in group.smooths]
        Z = np.concatenate([layout.directions[:, layout.cell_of_row] for layout in layouts])
        assert Z @ scores == approx(group.coefficients[0] / group.prior.variances, abs=1e-5)


def test_an_exact_linear_relation_is_fitted_exactly_among_correlated_features():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(500, 1)) + rng.normal(size=(500, 4)) / 10
    y = X @ [3, -2, 0, 1] + 7
    assert linear(tables(X, y), X) == approx(y, abs=1e-4)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_curves_agree_with_those_of_mgcv_and_are_about_as_near_the_truth(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(2000, 4))
    truth = centred(gu_and_wahba(X))
    y = truth.sum(axis=1) + 2 * rng.normal(size=2000)
    np.savetxt(tmp_path / "rows", np.column_stack([X, y]))
    script = """if (!requireNamespace("mgcv")) quit(status = 3)
        fit <- mgcv::bam(V5 ~ s(V1, k=20) + s(V2, k=20) + s(V3, k=20) + s(V4, k=20),
                         data = read.table("rows"), discrete = TRUE)
        write.table(predict(fit, type = "terms"), "curves", row.names = FALSE, col.names = FALSE)"""
    (tmp_path / "fit.R").write_text(script)
    if subprocess.run(["Rscript", "fit.R"], cwd=tmp_path, capture_output=True).returncode == 3:
        pytest.skip("needs mgcv")
    theirs = np.loadtxt(tmp_path / "curves")
    ours = centred(curves_at(tables(X, y, pairs=0), X))
    assert rms(ours - theirs) < 0.06
    assert rms(ours - truth) < 1.2 * rms(theirs - truth)


def test_bands_cover_the_true_curves():
    covered = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.uniform(size=(600, 4))
        truth = centred(gu_and_wahba(X))
        model = tables(X, truth.sum(axis=1) + 2 * rng.normal(size=600), pairs=0)
        errors = Tables(model.intercepts, model.axes, [Term(term.axes, term.standard_errors) for term in model.terms])
        covered.append(np.abs(centred(curves_at(model, X)) - truth) < 1.96 * curves_at(errors, X))
    assert 0.92 < np.mean(covered) < 0.995


def test_a_pair_and_a_triple_are_found_though_their_features_do_nothing_alone():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, size=(3000, 8))
    truth = 2 * X[:, 1] * X[:, 4] * (1 + X[:, 6])
    y = truth + rng.normal(size=3000) / 2
    model = tables(X, y)
    assert {1, 4} in feature_sets(model)
    assert {1, 4, 6} in feature_sets(model)
    assert rms(linear(model, X) - truth) < 0.12
    assert [each for each in feature_sets(tables(X, y, pairs=1)) if len(each) > 1] == [{1, 4}]
    assert max(map(len, feature_sets(tables(X, y, pairs=0)))) == 1


@pytest.mark.parametrize("n", [300, 2000])
def test_a_truth_without_interactions_is_seldom_given_any(n):
    counts = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.uniform(size=(n, 4))
        model = tables(X, gu_and_wahba(X).sum(axis=1) + 2 * rng.normal(size=n))
        counts.append(sum(len(features) > 1 for features in feature_sets(model)))
    assert np.count_nonzero(counts) <= 1


@pytest.mark.parametrize("categories", [0, 1], ids=["as a number", "as a category"])
def test_each_of_many_levels_gets_its_own_slope(categories):
    rng = np.random.default_rng(0)
    slopes = rng.normal(size=80)
    X = np.column_stack([rng.uniform(-1, 1, 4000), rng.integers(80, size=4000)])
    truth = slopes[X[:, 1].astype(int)] * (1 + X[:, 0])
    model = tables(X[:2000], truth[:2000] + rng.normal(size=2000) / 4, categories=categories)
    assert rms(linear(model, X[2000:]) - truth[2000:]) < 0.15


def test_a_gap_has_an_effect_of_its_own():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    is_gap = rng.random(1000) < 0.2
    model = tables(np.where(is_gap, np.nan, x)[:, None], np.where(is_gap, 5, x) + rng.normal(size=1000) / 5)
    assert linear(model, np.array([[np.nan], [0], [1]])) == approx([5, 0, 1], abs=0.06)


def test_several_classes_get_their_true_probabilities_and_an_absent_one_none():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, size=(4000, 2))
    truth = special.softmax(np.column_stack([X[:, 0] ** 2, np.full(4000, -99), 2 * X[:, 1], np.ones(4000)]), axis=1)
    y = (rng.random((4000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    probabilities = special.softmax(linear(tables(X, y, Multinomial(4)), X), axis=1)
    assert rms(probabilities - truth) < 0.025
    assert probabilities[:, 1].max() < 1e-30


def test_separated_classes_get_finite_log_odds_on_the_right_side():
    x = np.linspace(-1, 1, 200)
    log_odds = linear(tables(x[:, None], x > 0, Binomial()), x[:, None])
    assert np.isfinite(log_odds).all()
    assert (np.sign(log_odds) == np.sign(x))[np.abs(x) > 0.05].all()


def test_counts_are_fitted_as_rates_of_their_exposure():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 3, 4000)
    exposure = 100 * rng.uniform(0.2, 1 + x)
    y = rng.poisson(exposure * np.exp(np.sin(2 * x) - 4))
    model = tables(x[:, None], y, Tweedie(1.0), offset=np.log(exposure))
    assert rms(linear(model, x[:, None]) - np.sin(2 * x) + 4) < 0.06


def test_whole_weights_are_repeated_rows_and_the_scale_of_others_is_ignored():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(size=300) / 2
    counts = rng.integers(1, 4, size=300)
    repeated = tables(X.repeat(counts, axis=0), y.repeat(counts))
    assert linear(tables(X, y, weights=counts * 1.0), X) == approx(linear(repeated, X), abs=1e-7)
    assert linear(tables(X, y, weights=np.full(300, 2500.0)), X) == approx(linear(tables(X, y), X), abs=1e-7)


def test_smoothing_lowers_the_degrees_of_freedom_until_only_the_mean_is_left():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(300, 4))
    y = gu_and_wahba(X).sum(axis=1) + rng.normal(size=300)
    fit = fitted(X, y)
    df = [fit.settled(smoothing).df for smoothing in (0.01, 1, 100, 1e12)]
    assert df == sorted(df, reverse=True)
    assert df[-1] == approx(1, abs=1e-4)
    assert linear(fit.settled(1e12).tables(), X) == approx(y.mean(), abs=1e-4)


@pytest.mark.parametrize("seed", range(40))
def test_awkward_little_tables_give_finite_tables(seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([1, 2, 3, 7, 40])
    X = np.column_stack(
        [
            rng.standard_cauchy(n) * 10.0 ** rng.integers(-100, 100),
            np.where(rng.random(n) < 0.5, np.nan, 1.0),
            np.full(n, np.nan),
            np.where(rng.random(n) < 0.3, np.nan, rng.integers(3, size=n) + 1e15),
            np.arange(n),
            np.arange(n),
        ]
    )
    family = [GAUSSIAN, Binomial(), Multinomial(3), Tweedie(1.0), Tweedie(1.9)][seed % 5]
    y = rng.integers(family.n_classes, size=n) if family.has_classes else rng.lognormal(0, 5, n) * rng.integers(0, 2, n)
    model = tables(X, y, family, categories=1)
    assert all(np.isfinite(term.values).all() for term in model.terms)
    assert all((np.diff(axis.knots) > 0).all() for axis in model.axes)
    assert np.isfinite(linear(model, X)).all()
