import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from statserve.numerics.design import CategoryBlock, DenseBlock, DesignMatrix
from statserve.numerics.linear.data import Data, Standardized
from statserve.numerics.linear.lasso import RestrictedSquares, largest_correlation, lasso_solver
from statserve.numerics.linear.working_set import WorkingSet
from tests.direct import generators


@given(generators, st.integers(3, 40), st.integers(1, 150), st.sampled_from([0, 0.9, 1 - 1e-8]), st.booleans())
def test_every_solution_is_optimal_even_with_duplicates_and_more_columns_than_rows(rng, n, p, correlation, discrete):
    X = np.sqrt(1 - correlation) * rng.normal(size=(n, p)) + np.sqrt(correlation) * rng.normal(size=(n, 1))
    X = np.sign(X) if discrete else X
    X[:, -1] = X[:, 0]
    scaled = Standardized(Data(DesignMatrix.of(X), (X[:, 0] + rng.normal(size=n))[:, np.newaxis]))
    if not scaled.q:
        return
    solver = lasso_solver(scaled, 1.0)
    penalties = largest_correlation(scaled) * np.geomspace(1, 1e-5, int(rng.integers(2, 30)))
    Z, y = scaled.rows()[:, :-1], scaled.rows()[:, -1]
    for penalty, beta in zip(penalties, solver.solve_path(penalties)[1][:, :, 0], strict=True):
        slope, slack = Z.T @ (y - Z @ beta), 1e-9 * largest_correlation(scaled)
        assert (np.abs(slope) <= penalty + slack).all()
        assert (np.abs(slope - penalty * np.sign(beta))[beta != 0] <= slack).all()


GRIDS = {
    "even": lambda rng: np.linspace(1, 1e-3, 500),
    "uneven": lambda rng: np.sort(rng.random(60) ** 4)[::-1],
    "repeated": lambda rng: np.geomspace(1, 1e-3, 20).repeat(rng.integers(1, 4, 20)),
    "a leap after a tiny step": lambda rng: np.array([0.02, 0.02 - 1e-13, 1e-3, 1e-3 - 1e-15, 1e-9]),
}


@given(generators, st.sampled_from(list(GRIDS)), st.sampled_from([0, 0.99]), st.sampled_from([1, 0.5]))
def test_a_path_is_optimal_however_its_penalties_are_spaced(rng, spacing, correlation, l1_ratio):
    X = np.sqrt(1 - correlation) * rng.normal(size=(60, 25)) + np.sqrt(correlation) * rng.normal(size=(60, 1))
    scaled = Standardized(Data(DesignMatrix.of(X), (X[:, 0] - X[:, 1] + rng.normal(size=60))[:, np.newaxis]))
    penalties = largest_correlation(scaled) * GRIDS[spacing](rng)
    kept = int(rng.integers(len(penalties)))
    Z, y = scaled.rows()[:, :-1], scaled.rows()[:, -1]
    betas = lasso_solver(scaled, l1_ratio).solve_path(penalties, penalties[kept])[1][:, :, 0]
    l1 = l1_ratio * penalties[:, np.newaxis]
    slopes = (y - betas @ Z.T) @ Z - (1 - l1_ratio) * penalties[:, np.newaxis] * betas
    gaps = np.where(betas != 0, np.abs(slopes - l1 * np.sign(betas)), np.abs(slopes) - l1)
    size = np.linalg.norm(Z[:, 0]) * np.linalg.norm(y)
    assert gaps.max() <= (1e-10 if l1_ratio == 1 else 2e-9) * size
    assert gaps[kept].max() <= 2e-12 * size


@given(generators, st.sampled_from([1e-60, 1, 1e60]))
def test_wide_solutions_are_optimal_where_rough_products_cannot_tell_columns_apart_at_any_scale(rng, unit):
    X = rng.normal(size=(30, 200))
    X = unit * np.hstack([X, X * (1 + 1e-8 * rng.normal(size=X.shape))])
    scaled = Standardized(Data(DesignMatrix.of(X), unit * rng.normal(size=(30, 1))), unit_sd=False)
    solver = lasso_solver(scaled, 1.0)
    penalties = largest_correlation(scaled) * np.geomspace(1, 1e-2, 40)
    Z, y = scaled.rows()[:, :-1], scaled.rows()[:, -1]
    slopes = (y - solver.solve_path(penalties)[1][:, :, 0] @ Z.T) @ Z
    assert (np.abs(slopes).max(axis=1) <= penalties + 1e-11 * largest_correlation(scaled)).all()


@given(generators, st.booleans())
def test_wide_solutions_are_optimal_with_weights_categories_and_some_of_the_rows(rng, intercept):
    n, numbers, levels = 40, 30, 25
    codes = (numbers + rng.integers(levels, size=(n, 1))).astype(np.int32)
    category = CategoryBlock(codes, np.array([numbers]), np.array([numbers + levels]), np.zeros(numbers + levels))
    X = DesignMatrix([DenseBlock(rng.normal(size=(n, numbers)), np.arange(numbers)), category], numbers + levels)
    data = Data(X, rng.normal(size=(n, 1)), rng.uniform(0.01, 9, n), np.flatnonzero(rng.random(n) < 0.8))
    scaled = Standardized(data, intercept=intercept)
    penalties = largest_correlation(scaled) * np.geomspace(1, 1e-2, 20)
    Z, y = scaled.rows()[:, :-1], scaled.rows()[:, -1]
    betas = lasso_solver(scaled, 1.0).solve_path(penalties)[1][:, :, 0]
    slopes = (y - betas @ Z.T) @ Z / penalties[:, np.newaxis]
    assert np.abs(slopes).max() <= 1 + 1e-8
    assert np.abs(slopes - np.sign(betas))[betas != 0].max() <= 1e-8


def test_one_small_penalty_on_many_correlated_columns_leaves_most_of_them_out():
    class Counting(RestrictedSquares):
        admitted = 0

        def admit(self, columns):
            self.admitted += columns.shape[1]
            super().admit(columns)

    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3000)) + rng.normal(size=(200, 1))
    scaled = Standardized(Data(DesignMatrix.of(X), X[:, :20].sum(axis=1, keepdims=True) + rng.normal(size=(200, 1))))
    restricted = Counting(scaled, 1.0)
    fits = WorkingSet(scaled, restricted, 1.0).solve_path(np.array([largest_correlation(scaled) / 500]))
    assert np.count_nonzero(fits.coefficients) <= restricted.admitted < X.shape[1] / 3
