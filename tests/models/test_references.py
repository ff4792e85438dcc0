"""Each method against scikit-learn or statsmodels, on random problems."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from sklearn import linear_model, metrics, neighbors
from sklearn.preprocessing import StandardScaler
from statsmodels.stats.outliers_influence import variance_inflation_factor

from statserve.errors import InvalidInput
from tests.direct import answer, codes, coefficients, fit, frame, generators, scores

few = settings(max_examples=12)
shapes = st.sampled_from([(40, 4), (15, 40)])


def problem(rng, n, p, classes=0):
    X = rng.normal(size=(n, p)) * rng.uniform(0.5, 2, p) + rng.normal(size=p)
    if not classes:
        return X, X[:, 0] - X[:, 1] + rng.normal(size=n)
    y = (X[:, :2] @ rng.normal(size=(2, classes)) / 3 + rng.gumbel(size=(n, classes))).argmax(axis=1)
    y[: 4 * classes] = np.arange(4 * classes) % classes
    return X, y


def figures(model, name):
    return np.array([getattr(term, name) for term in model.summary.terms], dtype=float)


@few
@given(generators, st.booleans(), st.sampled_from([1, 3]))
def test_ols(rng, intercept, degree):
    X, y = problem(rng, 50, 2)
    model = fit(frame(X, y), {"kind": "ols", "intercept": intercept, "degree": degree})
    A = np.column_stack([np.ones(50)] * intercept + [x**d for x in X.T for d in range(1, degree + 1)])
    reference, summary = sm.OLS(y, A).fit(), model.summary
    ours = [figures(model, name) for name in ("estimate", "std_error", "statistic", "p_value", "lower", "upper")]
    assert ours == approx(
        np.array([reference.params, reference.bse, reference.tvalues, reference.pvalues, *reference.conf_int().T])
    )
    whole = [summary.r2, summary.adjusted_r2, summary.f_statistic, summary.f_p_value, summary.deviance]
    assert whole == approx(
        [reference.rsquared, reference.rsquared_adj, reference.fvalue, reference.f_pvalue, reference.ssr]
    )
    if intercept:
        assert figures(model, "vif")[1:] == approx([variance_inflation_factor(A, j) for j in range(1, A.shape[1])])
    for interval in ("confidence", "prediction"):
        bounds = reference.get_prediction(A).conf_int(obs=interval == "prediction", alpha=0.2)
        reply = answer(model, frame(X), interval=interval, level=0.8)
        assert np.column_stack([reply["lower"], reply["upper"]]) == approx(bounds)


@few
@given(generators, shapes, st.booleans(), st.booleans(), st.floats(0.1, 20))
def test_ridge_and_lasso(rng, shape, standardize, intercept, penalty):
    X, y = problem(rng, *shape)
    scale = X.std(axis=0) if standardize else 1
    for kind, reference in {
        "ridge": linear_model.Ridge(penalty, fit_intercept=intercept),
        "lasso": linear_model.Lasso(penalty / len(X), fit_intercept=intercept, tol=1e-13, max_iter=10**6),
    }.items():
        model = fit(frame(X, y), {"kind": kind, "lambda": penalty, "standardize": standardize, "intercept": intercept})
        reference.fit(X / scale, y)
        assert coefficients(model) == approx([reference.intercept_, *reference.coef_ / scale], abs=1e-7)


@few
@given(generators, shapes, st.sampled_from([2, 3]), st.booleans(), st.floats(0.5, 5))
def test_penalised_logistic(rng, shape, classes, intercept, penalty):
    X, y = problem(rng, *shape, classes)
    Z = X / X.std(axis=0)
    for kind, solver in {"ridge": {"solver": "newton-cholesky"}, "lasso": {"solver": "saga", "l1_ratio": 1}}.items():
        model = fit(frame(X, y), {"kind": kind, "lambda": penalty, "intercept": intercept}, task="classification")
        shift = Z.mean(axis=0) * intercept
        options = {"alpha": penalty, "fit_intercept": intercept, "tol": 1e-10, "max_iter": 10**5, "random_state": 0}
        reference = linear_model.LogisticRegression(**options, **solver).fit(Z - shift, y)
        if reference.coef_.any():  # with no coefficient to watch, saga stops before its intercept has settled
            assert scores(model, frame(X)) == approx(reference.predict_proba(Z - shift), abs=1e-6)


@few
@given(generators, st.sampled_from([2, 4]))
def test_logistic(rng, classes):
    X, y = problem(rng, 200, 3, classes)
    model = fit(frame(X, y), {"kind": "logistic"})
    reference = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0, tol=1e-12)
    for name, expected in {
        "estimate": reference.params,
        "std_error": reference.bse,
        "p_value": reference.pvalues,
    }.items():
        assert figures(model, name)[-expected.size :] == approx(expected.T.ravel(), rel=1e-6)
    assert (model.summary.deviance, model.summary.aic) == approx((-2 * reference.llf, reference.aic))


@few
@given(
    generators, st.sampled_from(["uniform", "distance"]), st.sampled_from(["euclidean", "manhattan"]), st.integers(1, 9)
)
def test_knn(rng, weighting, metric, k):
    (X, y), Q = problem(rng, 60, 3, 3), rng.normal(size=(9, 3))
    model = fit(frame(X, y), {"kind": "knn", "k": k, "weighting": weighting, "metric": metric}, task="classification")
    scaler = StandardScaler().fit(X)
    reference = neighbors.KNeighborsClassifier(k, weights=weighting, metric=metric).fit(scaler.transform(X), y)
    assert scores(model, frame(Q)) == approx(reference.predict_proba(scaler.transform(Q)))


@few
@given(generators, st.sampled_from([2, 3]))
def test_class_metrics(rng, classes):
    X, y = problem(rng, 80, 2, classes)
    model = fit(frame(X, y), {"kind": "knn", "k": 7}, task="classification")
    found, P, chosen = model.info.metrics.train, scores(model, frame(X)), answer(model, frame(X))["predictions"]
    assert found.confusion == metrics.confusion_matrix(y, chosen).tolist()
    area = metrics.roc_auc_score(y, P[:, 1] if classes == 2 else P, multi_class="ovr")
    assert (found.auc, found.brier, found.log_loss) == approx(
        (area, metrics.brier_score_loss(y, P), metrics.log_loss(y, P))
    )


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize(("kind", "forms"), [("ridge", ("df", "bound")), ("lasso", ("bound", "fraction"))])
def test_every_form_of_complexity_gives_the_same_fit(kind, forms, classes):
    X, y = problem(np.random.default_rng(0), 120, 4, classes)
    spec = {"task": "classification"} if classes else {}
    model = fit(frame(X, y), {"kind": kind, "lambda": 2}, **spec)
    for form in forms:
        other = fit(frame(X, y), {"kind": kind, form: model.info.method[form]}, **spec)
        assert all(other.info.method[name] == approx(model.info.method[name], rel=1e-5) for name in ("lambda", *forms))
        assert scores(other, frame(X)) == approx(scores(model, frame(X)), abs=1e-6)


def test_ridge_reports_its_singular_values_and_survives_unscaled_columns():
    X, y = problem(np.random.default_rng(0), 30, 3)
    d = np.linalg.svd(StandardScaler().fit_transform(X), compute_uv=False)
    summary = fit(frame(X, y), {"kind": "ridge", "lambda": 5}).summary
    assert (summary.singular_values, summary.shrinkage) == (approx(d), approx(d**2 / (d**2 + 5)))
    X *= [1e-3, 1, 1e9]
    A = np.vstack([X - X.mean(axis=0), np.eye(3) * 1e-3]) / X.std(axis=0)
    expected = np.linalg.lstsq(A, np.append(y - y.mean(), [0, 0, 0]))[0] / X.std(axis=0)
    model = fit(frame(X, y), {"kind": "ridge", "lambda": 1e-6, "standardize": False})
    assert coefficients(model)[1:] == approx(expected, rel=1e-8, abs=0)


def test_without_an_intercept_no_level_or_class_is_favoured():
    rows = {"c": list("aabb"), "y": [10, 12, 20, 22]}
    assert scores(fit(rows, {"kind": "ols", "intercept": False}), rows) == approx([11, 11, 21, 21])
    assert scores(fit(rows, {"kind": "ridge", "lambda": 2, "standardize": False, "intercept": False}), rows) == approx(
        [5.5, 5.5, 10.5, 10.5]
    )
    model = fit({"x": [1, 2, 3, 4], "y": list("aabb")}, {"kind": "ols", "intercept": False})
    assert scores(model, {"x": [0, 2]})[:, 1] == approx([0.5, (1 + 14 / 30 - 6 / 30) / 2])


def test_separation_is_told_from_quasi_separation():
    noise = np.random.default_rng(0).normal(size=40)
    with pytest.raises(InvalidInput, match=r"separated by 'leak',"):
        fit({"noise": noise, "leak": np.arange(40), "y": np.arange(40) > 17}, {"kind": "logistic"})
    y, rare = np.arange(40) % 2 == 0, np.isin(np.arange(40), [0, 2, 4])
    model = fit({"noise": noise, "rare": rare, "y": y}, {"kind": "logistic"})
    rest = sm.Logit(y[~rare], sm.add_constant(noise[~rare])).fit(disp=0)
    assert figures(model, "std_error") == approx([*rest.bse, np.nan], nan_ok=True)
    assert "quasi_separation" in codes(model.info.notes)


def test_a_tied_vote_goes_to_the_nearer_neighbours_then_to_the_first_class():
    model = fit({"x": [0, 10], "y": ["a", "b"]}, {"kind": "knn", "k": 2})
    assert answer(model, {"x": [1, 9, 5]})["predictions"] == ["a", "b", "a"]
