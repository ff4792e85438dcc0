import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from statserve.numerics.data import Data, Scaled
from statserve.numerics.lasso import lasso
from tests.direct import generators


@given(generators, st.integers(3, 40), st.integers(1, 150), st.sampled_from([0, 0.9, 1 - 1e-8]), st.booleans())
def test_every_solution_is_optimal_even_with_duplicates_and_more_columns_than_rows(rng, n, p, correlation, discrete):
    X = np.sqrt(1 - correlation) * rng.normal(size=(n, p)) + np.sqrt(correlation) * rng.normal(size=(n, 1))
    X = np.sign(X) if discrete else X
    X[:, -1] = X[:, 0]
    scaled = Scaled(Data(X, (X[:, 0] + rng.normal(size=n))[:, np.newaxis]))
    if not scaled.q:
        return
    solver = lasso(scaled)
    penalties = solver.ceiling * np.geomspace(1, 1e-5, int(rng.integers(2, 30)))
    Z, y = scaled.rows()[:, :-1], scaled.rows()[:, -1]
    for penalty, beta in zip(penalties, solver.path(penalties)[1][:, :, 0], strict=True):
        slope, slack = Z.T @ (y - Z @ beta), 1e-9 * solver.ceiling
        assert (np.abs(slope) <= penalty + slack).all()
        assert (np.abs(slope - penalty * np.sign(beta))[beta != 0] <= slack).all()
