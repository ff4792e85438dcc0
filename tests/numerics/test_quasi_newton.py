import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from statserve.numerics.design import DesignMatrix
from statserve.numerics.glm.families import Tweedie, default_family
from statserve.numerics.glm.likelihood import Likelihood, Target
from statserve.numerics.glm.newton import Newton
from statserve.numerics.glm.quasi_newton import QuasiNewton
from statserve.numerics.glm.solvers import penalised_solver
from statserve.numerics.linear.data import Data, Factored
from statserve.numerics.linear.decompositions import Decomposed
from tests.direct import generators


@given(generators, st.sampled_from([0, 2, 4]), st.booleans(), st.sampled_from([0, 6, 500]))
def test_a_path_is_optimal_wherever_newton_takes_it_over(rng, classes, intercept, most_steps):
    n = 60
    Z = rng.normal(size=(n, 8)) * 10.0 ** rng.uniform(-1, 1, 8)
    y = np.arange(n) % classes if classes else rng.poisson(2, n)
    weights = rng.uniform(0.1, 5, n)
    target = Target(default_family(classes) if classes else Tweedie(1), y.astype(float), weights, np.zeros(n))
    likelihood = Likelihood(Factored.of(Z), target, intercept=intercept)
    penalties = np.sort(10 ** rng.uniform(-2, 4, 12)).repeat(rng.integers(1, 3, 12))[::-1].copy()
    kept = int(rng.integers(len(penalties)))
    sizes = np.sqrt(weights @ Z**2 / weights.sum())
    intercepts, B = QuasiNewton(likelihood, sizes, most_steps).solve_path(penalties, penalties[kept])

    linear = intercepts[:, np.newaxis] + Z @ B
    if classes > 2:
        residuals = np.eye(classes)[y] - softmax(linear, axis=2)
    else:
        residuals = y[:, np.newaxis] - (1 / (1 + np.exp(-linear)) if classes else np.exp(linear))
    slopes = (weights * Z.T) @ residuals - penalties[:, np.newaxis, np.newaxis] * B
    gaps = np.abs(slopes / sizes[:, np.newaxis]).max(axis=(1, 2)) / target.total_curvature
    assert len(gaps) == len(penalties)
    assert gaps.max() < 1e-6
    assert gaps[kept] <= 1.01e-8


def test_many_classes_and_columns_need_no_hessian_and_give_scikit_learn_s_fit(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 100)) + rng.normal(size=(500, 1))
    y = (X[:, :8] + rng.gumbel(size=(500, 8))).argmax(axis=1).astype(float)
    Z = Decomposed(Data(DesignMatrix.of(X), y[:, np.newaxis]))
    monkeypatch.delattr(Newton, "_renew")
    solver = penalised_solver(Z, Target(default_family(8), y, np.ones(500), np.zeros(500)), l1_ratio=0)
    B = solver.solve_path(np.array([100.0, 30.0]), 30.0).coefficients[-1]
    reference = LogisticRegression(alpha=30, solver="newton-cholesky", tol=1e-12).fit(Z.rows()[:, :-1], y)
    assert approx(reference.coef_.T, abs=1e-7) == B
