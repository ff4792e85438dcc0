import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from pytest import approx

from statserve.numerics.design import DesignMatrix
from statserve.numerics.linear.moments import moments, pooled
from tests.direct import codes, coefficients, fit, frame, generators, scores

OLS = {"kind": "ols"}


def exact(X, y, degree=1):
    with mpmath.workdps(150):
        A = mpmath.matrix([[1, *(mpmath.mpf(x) ** d for x in row for d in range(1, degree + 1))] for row in X.tolist()])
        return np.array(mpmath.lu_solve(A.T * A, A.T * mpmath.matrix(y.tolist())).tolist(), dtype=float).ravel()


@settings(max_examples=40)
@given(generators)
def test_units_offsets_and_correlation_cost_no_digits(rng):
    X = rng.normal(size=(30, 1)) + 10 ** rng.uniform(-5, 0) * rng.normal(size=(30, 4))
    y = X.sum(axis=1) + rng.normal(size=30)
    X = (X + 10 ** rng.uniform(0, 5, 4)) * 10 ** rng.uniform(-12, 12, 4)
    assert coefficients(fit(frame(X, y), OLS)) == approx(exact(X, y), rel=1e-10, abs=0)


@pytest.mark.parametrize(("low", "high", "degree"), [(-9, -3, 10), (1990, 2025, 6), (0, 1e6, 8)])
def test_high_powers_keep_nine_digits(low, high, degree):
    rng = np.random.default_rng(0)
    X, y = rng.uniform(low, high, (80, 1)), rng.normal(size=80)
    assert coefficients(fit(frame(X, y), OLS | {"degree": degree})) == approx(exact(X, y, degree), rel=1e-9, abs=0)


@given(generators)
def test_a_combination_written_with_15_digits_is_set_aside(rng):
    X = rng.normal(size=(25, 3)) + rng.choice([0, 1e3], 3)
    combined = np.array([float(f"{value:.15g}") for value in X @ rng.normal(size=3) + 7])
    y = rng.normal(size=25)
    model = fit(frame(np.column_stack([X, combined, np.full(25, 0.1)]), y), OLS)
    assert coefficients(model) == approx([*exact(X, y), 0, 0])
    assert [term.std_error is None for term in model.summary.terms] == [False] * 4 + [True] * 2
    assert {"redundant_columns", "constant_columns"} <= set(codes(model.info.notes))


def test_more_columns_than_rows_interpolates():
    rng = np.random.default_rng(0)
    rows = frame(rng.normal(size=(8, 30)), rng.normal(size=8))
    model = fit(rows, OLS)
    assert scores(model, rows) == approx(rows["y"].to_numpy())
    assert np.count_nonzero(coefficients(model)) == 8


def test_pooled_moments_survive_a_large_offset_and_an_outlier():
    rng = np.random.default_rng(0)
    small = rng.integers(100, size=(900, 2)) / 1024
    X, none = small + 2.0**40, np.empty((900, 0))
    X[0] = 1e20
    parts = [moments(DesignMatrix.of(X), none, rows, gram=True) for rows in np.array_split(np.arange(1, 900), 7)]
    assert pooled(parts).cross == approx(np.cov(small[1:].T) * 898, rel=1e-11)
